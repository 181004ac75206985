//! A [`Store`], made as slow and as unreliable as a network.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_lite::future::{block_on, yield_now};
use parking_lot::Mutex;
use turnkeep::storage::{
    Append, Backend, Chunk, Error, Lease, LeaseRequest, LockSettings, LogInfo, Pending, Position,
    ReadLog, ReadRows, Remove, Rename, RowChange, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Clock, ManualClock, SessionKey};

use crate::event::Event;
use crate::hazards::Hazards;
use crate::store::Store;

/// The key whose lease a pass or an erase holds.
const MAINTENANCE: &str = "turnkeep:maintenance";

/// Every call can be dropped or fail, both before and after it takes effect.
#[derive(Clone, Debug)]
pub(crate) struct Unreliable {
    pub(crate) memory: Store,
    hazards: Hazards,
    clock: ManualClock,
    disk: Arc<Mutex<Disk>>,
}

/// What a disk would know and the store does not.
#[derive(Debug, Default)]
struct Disk {
    /// By the simulated clock, and never the same for two logs, so that no order rests on names.
    modified: HashMap<String, SystemTime>,
    writes: u64,
    unsynced: HashMap<String, SessionKey>,
    was_sync_missed: bool,
}

impl Unreliable {
    pub(crate) fn new(hazards: Hazards, clock: ManualClock) -> Self {
        Self::over(Store::in_memory(), hazards, clock)
    }

    pub(crate) fn over(memory: Store, hazards: Hazards, clock: ManualClock) -> Self {
        Self { memory, hazards, clock, disk: Arc::default() }
    }

    /// Another backend that holds what this one does, down to the times of its logs.
    pub(crate) fn duplicate(&self) -> Self {
        let copy = Self::new(Hazards::default(), self.clock.clone());
        let (from, to, agent) = (&self.memory, &copy.memory, &AgentId::default());
        let work = async {
            let key = SessionKey::new("copy");
            let lease = to.lease(LeaseRequest::new(agent, &key, LockSettings::default())).await?;
            for log in from.list(agent).await? {
                let whole = from.read(ReadLog::last(agent, log.name(), u64::MAX)).await?.unwrap();
                to.append(Append::new(&lease, log.name(), None, whole.bytes())).await?;
            }
            let rows = from.read_rows(ReadRows::all(agent)).await?.into_iter();
            let put = |row: StoredRow| RowChange::put(row.key().clone(), None, row.into_row());
            to.swap_rows(SwapRows::new(agent, &Vec::from_iter(rows.map(put)))).await
        };
        block_on(work).unwrap();
        let Disk { modified, writes, .. } = &*self.disk.lock();
        *copy.disk.lock() = Disk { modified: modified.clone(), writes: *writes, ..Disk::default() };
        copy
    }

    /// Whether a turn ever ended, or a pass removed rows, with writes that a power cut would undo.
    pub(crate) fn was_sync_missed(&self) -> bool {
        self.disk.lock().was_sync_missed
    }

    fn call<'a, T: Send>(
        &'a self,
        name: &'static str,
        work: impl Future<Output = Result<T, Error>> + Send + 'a,
    ) -> Pending<'a, T> {
        Box::pin(async move {
            self.travel(Event::StorageFailed, name).await?;
            let answer = work.await;
            let is_write = matches!(name, "append" | "swap_rows" | "rename" | "remove");
            let event = if is_write { Event::WriteLandedButFailed } else { Event::StorageFailed };
            self.travel(event, name).await.and(answer)
        })
    }

    async fn travel(&self, failure: Event, name: &'static str) -> Result<(), Error> {
        yield_now().await;
        if !self.hazards.chance(self.hazards.weather().storage) {
            return Ok(());
        }
        self.hazards.note_fault(failure, name);
        Err(Error::Unavailable { reason: "the connection was lost".into() })
    }

    fn expect_synced(&self, lease: &Lease) {
        let mut disk = self.disk.lock();
        disk.was_sync_missed |= disk.unsynced.values().any(|key| key == lease.key());
    }

    fn forget_unsynced(&self, key: &SessionKey) {
        self.disk.lock().unsynced.retain(|_, writer| writer != key);
    }
}

impl Backend for Unreliable {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        self.call("lease", async move {
            self.memory.lease(request).await.inspect(|lease| self.forget_unsynced(lease.key()))
        })
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        self.call("release", async move {
            // A pass gives its lease back after a failure too, and then it has removed no row.
            if lease.key().as_str() != MAINTENANCE {
                self.expect_synced(&lease);
            }
            drop(lease);
            Ok(())
        })
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        self.call("leased", self.memory.leased(agent))
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        self.call("read_rows", self.memory.read_rows(request))
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        self.call("swap_rows", async move {
            // The records that take the place of rows must be safe before the rows go.
            let of_pass = request.lease().filter(|lease| lease.key().as_str() == MAINTENANCE);
            of_pass.into_iter().for_each(|lease| self.expect_synced(lease));
            self.memory.swap_rows(request).await
        })
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        self.call("read", self.memory.read(request))
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        self.call("append", async move {
            let (log, lease) = (request.log(), request.lease());
            let end = self.memory.append(request).await?;
            let mut disk = self.disk.lock();
            disk.writes += 1;
            let modified = self.clock.now() + Duration::from_millis(disk.writes);
            disk.modified.insert(log.to_owned(), modified);
            disk.unsynced.insert(log.to_owned(), lease.key().clone());
            Ok(end)
        })
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        self.call("sync", async move {
            self.memory.sync(lease).await.map(|()| self.forget_unsynced(lease.key()))
        })
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        self.call("rename", async move {
            let (from, to) = (request.from(), request.to());
            let end = self.memory.rename(request).await?;
            let mut disk = self.disk.lock();
            let modified = disk.modified.remove(from);
            disk.modified.extend(modified.map(|time| (to.to_owned(), time)));
            disk.unsynced.remove(from);
            Ok(end)
        })
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        self.call("remove", async move {
            let log = request.log();
            self.memory
                .remove(request)
                .await
                .inspect(|_| drop(self.disk.lock().unsynced.remove(log)))
        })
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.call("list", async move {
            let logs = self.memory.list(agent).await?;
            let modified = &self.disk.lock().modified;
            let restamp = |log: &LogInfo| {
                LogInfo::new(log.name(), log.size(), modified[log.name()])
                    .with_locked(log.is_locked())
            };
            Ok(logs.iter().map(restamp).collect())
        })
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.call("agents", self.memory.agents())
    }
}
