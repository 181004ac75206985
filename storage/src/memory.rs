//! A backend that keeps everything in the process.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::naming::check_log_name;
use crate::queue::{KeyQueue, Ticket};
use crate::{
    Append, Backend, Chunk, Error, Hold, Lease, LeaseRequest, LogInfo, LogPage, Pending, Position,
    ReadLog, ReadRows, Remove, Rename, RowChange, RowVersion, StoredRow, SwapRows,
};

/// An in-memory backend for tests, and for conversations that need not outlive the process.
///
/// Clones share their contents and their leases, so a test can drop all that it built on one clone and
/// "restart" on another. It starts no thread and sets no timer unless a lease has to be waited for.
///
/// ```
/// use turnkeep_storage::{Backend, Memory};
///
/// let backend = Memory::new();
/// assert!(futures_lite::future::block_on(backend.agents())?.is_empty());
/// # Ok::<(), turnkeep_storage::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Memory {
    shelves: Arc<Mutex<HashMap<AgentId, Shelf>>>,
    queue: KeyQueue,
}

/// One agent's rows and logs.
#[derive(Default)]
struct Shelf {
    rows: HashMap<SessionKey, RowState>,
    logs: BTreeMap<String, Log>,
    /// The last version or generation given out. None is given twice.
    issued: u64,
}

/// A row with its version and its place in store order.
struct RowState {
    row: Row,
    version: RowVersion,
    /// The row's first version, which is its place in store order.
    place: u64,
}

/// One log's bytes and metadata.
struct Log {
    generation: u64,
    bytes: Vec<u8>,
    modified: SystemTime,
    /// The lease that last wrote. The log is in use while that lease lives.
    writer: Weak<Ticket>,
}

impl Hold for Arc<Ticket> {}

impl Memory {
    /// Creates an empty backend.
    pub fn new() -> Self {
        Self::default()
    }

    fn look<T: Default>(&self, agent: &AgentId, look: impl FnOnce(&Shelf) -> T) -> T {
        self.shelves.lock().get(agent).map(look).unwrap_or_default()
    }

    /// Checks the lease and runs `write` with its ticket, which is empty if there is no lease.
    fn write<T>(
        &self,
        agent: &AgentId,
        lease: Option<&Lease>,
        write: impl FnOnce(&mut Shelf, Weak<Ticket>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let writer = lease.map(|lease| self.fence(lease)).transpose()?.unwrap_or_default();
        write(self.shelves.lock().entry(agent.clone()).or_default(), writer)
    }

    fn fence(&self, lease: &Lease) -> Result<Weak<Ticket>, Error> {
        match lease.hold::<Arc<Ticket>>() {
            Some(ticket) if ticket.is_from(&self.queue) => Ok(Arc::downgrade(ticket)),
            _ => Err(Error::LeaseLost { key: lease.key().clone() }),
        }
    }
}

impl Backend for Memory {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        Box::pin(async move {
            let ticket = Arc::new(self.queue.acquire(&request).await?);
            Ok(Lease::new(request.agent().clone(), request.key().clone(), ticket))
        })
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        Box::pin(async move { Ok(self.queue.held(agent)) })
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        Box::pin(async move { Ok(self.look(request.agent(), |shelf| shelf.rows(&request))) })
    }

    fn count_rows<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Option<u64>> {
        Box::pin(async move { Ok(Some(self.look(agent, |shelf| shelf.rows.len() as u64))) })
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(async move {
            self.write(request.agent(), request.lease(), |shelf, _| shelf.swap(request.changes()))
        })
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        Box::pin(async move {
            check_log_name(request.log())?;
            self.look(request.agent(), |shelf| Some(shelf.logs.get(request.log())?.read(&request)))
                .transpose()
        })
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        let lease = request.lease();
        Box::pin(async move {
            self.write(lease.agent(), Some(lease), |shelf, writer| shelf.append(&request, writer))
        })
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        Box::pin(async move { self.fence(lease).map(drop) })
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            self.write(request.agent(), request.lease(), |shelf, writer| {
                shelf.rename(&request, writer)
            })
        })
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        Box::pin(async move {
            self.write(request.agent(), request.lease(), |shelf, writer| {
                shelf.end_if_free(request.log(), &writer)?;
                Ok(shelf.logs.remove(request.log()).is_some())
            })
        })
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.list_page(LogPage::new(agent, "", usize::MAX))
    }

    fn list_page<'a>(&'a self, page: LogPage<'a>) -> Pending<'a, Vec<LogInfo>> {
        let info = |(name, log): (&String, &Log)| {
            LogInfo::new(name, log.end().len(), log.modified).with_locked(log.is_in_use())
        };
        let list = move |shelf: &Shelf| {
            let first = page.prefix().max(page.after().unwrap_or_default()).to_owned();
            let logs =
                shelf.logs.range(first..).filter(|(name, _)| Some(name.as_str()) != page.after());
            logs.take_while(|(name, _)| page.admits(name)).take(page.limit()).map(info).collect()
        };
        Box::pin(async move { Ok(self.look(page.agent(), list)) })
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        Box::pin(async move {
            let shelves = self.shelves.lock();
            let in_use = shelves
                .iter()
                .filter(|(_, shelf)| !shelf.rows.is_empty() || !shelf.logs.is_empty());
            let mut agents: Vec<AgentId> = in_use.map(|(agent, _)| agent.clone()).collect();
            agents.sort();
            Ok(agents)
        })
    }
}

// The contents are what people said, which must stay out of the host's logs.
impl fmt::Debug for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Memory").finish_non_exhaustive()
    }
}

impl Shelf {
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn rows(&self, request: &ReadRows<'_>) -> Vec<StoredRow> {
        let stored = |(key, slot): (&SessionKey, &RowState)| {
            StoredRow::new(key.clone(), slot.row.clone(), slot.version)
        };
        if let Some(page) = request.page() {
            return page.pick(&self.rows, |(key, slot)| (key, &slot.row)).map(stored).collect();
        }
        let mut slots: Vec<_> = match request.key() {
            Some(key) => self.rows.get_key_value(key).into_iter().collect(),
            None => self.rows.iter().collect(),
        };
        slots.sort_unstable_by_key(|(_, slot)| slot.place);
        slots.into_iter().map(stored).collect()
    }

    fn swap(&mut self, changes: &[RowChange]) -> Result<Vec<Option<RowVersion>>, Error> {
        let is_stale = |change: &&RowChange| {
            self.rows.get(change.key()).map(|slot| slot.version) != change.expected()
        };
        if let Some(change) = changes.iter().find(is_stale) {
            return Err(Error::Conflict { what: format!("the row of {}", change.key()) });
        }
        Ok(changes.iter().map(|change| self.apply(change)).collect())
    }

    fn apply(&mut self, change: &RowChange) -> Option<RowVersion> {
        let old = self.rows.remove(change.key());
        let row = change.row()?.clone();
        let version = RowVersion::new(self.issue());
        let place = old.map_or(version.get(), |slot| slot.place);
        self.rows.insert(change.key().clone(), RowState { row, version, place });
        Some(version)
    }

    fn append(&mut self, request: &Append<'_>, writer: Weak<Ticket>) -> Result<Position, Error> {
        check_log_name(request.log())?;
        let modified = SystemTime::now();
        match (self.logs.get_mut(request.log()), request.expected()) {
            (None, None) => {
                let log = Log {
                    generation: self.issue(),
                    bytes: request.bytes().to_vec(),
                    modified,
                    writer,
                };
                Ok(self.logs.entry(request.log().to_owned()).or_insert(log).end())
            }
            (Some(log), Some(expected)) if log.end() == expected => {
                log.bytes.extend_from_slice(request.bytes());
                (log.modified, log.writer) = (modified, writer);
                Ok(log.end())
            }
            (Some(log), expected) if log.after(expected) == Some(request.bytes()) => Ok(log.end()),
            _ => Err(Error::log_changed(request.log())),
        }
    }

    fn rename(&mut self, request: &Rename<'_>, writer: Weak<Ticket>) -> Result<Position, Error> {
        let missing = || Error::NotFound { name: request.from().to_owned() };
        let end = self.end_if_free(request.from(), &writer)?.ok_or_else(missing)?;
        if self.end_if_free(request.to(), &writer)? != request.replaced() {
            return Err(Error::log_changed(request.to()));
        }
        let log = self.logs.remove(request.from()).ok_or_else(missing)?;
        self.logs.insert(request.to().to_owned(), Log { writer, ..log });
        Ok(end)
    }

    /// Returns the end of a log, if it exists, provided that no lease but `writer` is using it.
    fn end_if_free(&self, name: &str, writer: &Weak<Ticket>) -> Result<Option<Position>, Error> {
        check_log_name(name)?;
        match self.logs.get(name) {
            Some(log) if log.is_in_use() && !log.writer.ptr_eq(writer) => {
                Err(Error::busy(format!("log {name:?}")))
            }
            log => Ok(log.map(Log::end)),
        }
    }
}

impl Log {
    fn end(&self) -> Position {
        Position::new(self.generation, self.bytes.len() as u64)
    }

    fn is_in_use(&self) -> bool {
        self.writer.strong_count() > 0
    }

    /// Returns the bytes appended since `position`, or since the log was made.
    fn after(&self, position: Option<Position>) -> Option<&[u8]> {
        match position {
            Some(position) if self.end().extends(position) => {
                self.bytes.get(position.len() as usize..)
            }
            Some(_) => None,
            None => Some(&self.bytes),
        }
    }

    fn read(&self, request: &ReadLog<'_>) -> Result<Chunk, Error> {
        if request.earlier().is_some_and(|earlier| !self.end().extends(earlier)) {
            return Err(Error::log_changed(request.log()));
        }
        let range = request.span().within(self.end().len());
        Ok(Chunk::new(
            range.start,
            self.bytes[range.start as usize..range.end as usize].to_vec(),
            self.end(),
        ))
    }
}
