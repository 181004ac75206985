//! A backend on one SQLite file, which the processes of one machine may share.

mod database;
mod failure;
mod holder;
mod leases;
mod logs;
mod rows;
mod schema;
#[cfg(test)]
mod tests;
mod wal;
mod worker;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use turnkeep_session_store::{AgentId, SessionKey};

use self::database::Database;
use self::failure::Attempt;
use self::leases::{Grant, Guard, Leases};
use self::worker::{Flush, Job, WorkerThread};
use crate::naming::check_log_name;
use crate::{
    Append, Backend, Chunk, Durability, Error, Lease, LeaseRequest, LockSettings, LogInfo, LogPage,
    Pending, Position, ReadLog, ReadRows, Remove, Rename, RowPage, RowVersion, StoredRow, SwapRows,
};

/// Skips from one agent to the next in each index, instead of reading every entry.
const AGENTS: &str = "
    WITH RECURSIVE found (agent) AS (
        SELECT '' UNION ALL
        SELECT (SELECT min(next) FROM (
            SELECT min(agent) AS next FROM turnkeep_rows WHERE agent > found.agent UNION ALL
            SELECT min(agent) FROM turnkeep_logs WHERE agent > found.agent))
        FROM found WHERE agent IS NOT NULL)
    SELECT agent FROM found WHERE agent != ''";

/// The SQLite backend, for one machine with any number of users.
///
/// A turn costs the same however many sessions are stored, and turns that finish together share a
/// sync. Any number of processes may share the file, and a lease ends with its process. The work
/// runs on a thread of its own, so any executor will do. Clones share it, so open one and clone it;
/// dropping the last waits for the file to close.
///
/// ```
/// use turnkeep_storage::{Backend, Sqlite};
///
/// let folder = tempfile::tempdir()?;
/// let backend = Sqlite::open(folder.path().join("sessions.db"))?;
/// assert!(futures_lite::future::block_on(backend.agents())?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Files
///
/// | File, all with mode 0600 | Content |
/// | --- | --- |
/// | `sessions.db` | Every agent's rows, logs and leases |
/// | `sessions.db-wal`, `sessions.db-shm` | Recent commits, until the last process closes the database |
/// | `sessions.db-lock`, `sessions.db-holder-<n>` | Locks; leave them out of backups |
///
/// - Processes. Any number can share the file. A lease ends when it is dropped or its process dies,
///   and a waiter in another process tries every 10 ms.
/// - Syncs. A turn in an existing session syncs once, and turns that finish together share that
///   sync. A power cut does not damage the database at either durability.
/// - Backups. Use `sqlite3 sessions.db ".backup copy.db"`, or copy the file while no process has it
///   open. Never open the file by other means inside a process that uses it, since closing it would
///   drop SQLite's locks.
/// - Erasing. When an erase returns, the text and the keys are gone from the file and its WAL. It
///   rebuilds the indexes of rows, and writes wait for that. While another program keeps a read
///   transaction open the WAL cannot be cleared, and the erase fails as `Busy`; repeat it
///   afterwards. Freed space is used again, and the file shrinks only with `VACUUM`.
/// - Failures. A full disk is `Error::Io` with the kind `StorageFull`, and the write changes
///   nothing. Rows and logs have checksums, and a file that is damaged or was emptied gives
///   `Error::DamagedStore`. A newer schema version, or another program's database, is
///   `Error::Refused`. Damage inside an index can hide a row or a log; `turnkeep doctor` finds
///   that. The WAL holds the newest turns, so after a crash keep it with the file.
#[derive(Clone)]
pub struct Sqlite(Arc<Handle>);

/// What the clones of a [`Sqlite`] share.
struct Handle {
    path: Arc<Path>,
    /// An idle connection for listings, which would hold up turns if the worker ran them.
    lister: Arc<Mutex<Option<Database>>>,
    worker: WorkerThread,
    leases: Arc<Leases>,
}

impl Sqlite {
    /// Opens the database at `path`, creating it and its folder if they are missing. Only its owner
    /// can read a file that this creates.
    ///
    /// This call blocks for a few syncs. The file must be on a local disk.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if the file is another program's database, or has the schema of a newer
    /// turnkeep. [`Error::DamagedStore`] if it is no database, or has been cut short.
    /// [`Error::Io`] if it cannot be created or written.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, connection) = schema::open(path.as_ref())?;
        let path = Arc::<Path>::from(path);
        let worker = WorkerThread::start(Database { connection, path: Arc::clone(&path) })?;
        Ok(Self(Arc::new(Handle { path, lister: Arc::default(), worker, leases: Arc::default() })))
    }

    /// Returns the path of the database's file, with links resolved.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Runs a short read on the worker, whose cache has the pages that turns use.
    async fn look_up<T: Send + 'static>(
        &self,
        read: impl Fn(&Database) -> Attempt<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.0.worker.jobs.run(Job::read(default_timeout()), move |db, _| read(db)).await
    }

    /// Runs a read that may be long, on a connection of its own.
    async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Database) -> Attempt<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (path, lister) = (Arc::clone(&self.0.path), Arc::clone(&self.0.lister));
        let scan = move || {
            let idle = lister.lock().take();
            let connect = || schema::connect(&path).map(|connection| Database { connection, path });
            let db = idle.map_or_else(connect, Ok)?;
            let found = db.transaction("BEGIN", || read(&db))?;
            lister.lock().get_or_insert(db);
            Attempt::Ok(found)
        };
        crate::files::pool::run(move || Ok(scan())).await?.map_err(|it| it.about(&self.0.path))
    }

    /// Runs a write, in the transaction that checks its lease.
    async fn write<T: Send + 'static>(
        &self,
        agent: &AgentId,
        lease: Option<&Lease>,
        write: impl Fn(&Database, &AgentId, Option<&Grant>) -> Attempt<(T, Flush)> + Send + 'static,
    ) -> Result<T, Error> {
        let grant = lease.map(|lease| self.0.leases.grant(lease, agent)).transpose()?;
        let job = Job::write(grant.as_ref().map_or_else(default_timeout, |grant| grant.timeout));
        let agent = agent.clone();
        let written = self.0.worker.jobs.run(job, move |db, flush| {
            grant.iter().try_for_each(|grant| grant.check(db))?;
            let value;
            (value, *flush) = write(db, &agent, grant.as_deref())?;
            Ok(value)
        });
        written.await
    }

    async fn swap(
        &self,
        request: SwapRows<'_>,
        syncs_lease: bool,
    ) -> Result<Vec<Option<RowVersion>>, Error> {
        let changes: Vec<_> = request.changes().iter().map(rows::Change::new).collect();
        let removes = changes.iter().any(rows::Change::is_removal);
        let flush = match request.is_provisional() {
            true => Flush::Nothing,
            false => flush_for(request.durability()),
        };
        let swap = move |db: &Database, agent: &AgentId, grant: Option<&Grant>| {
            let versions = rows::swap(db, agent, &changes)?;
            grant.filter(|_| removes).inspect(|grant| grant.note_deletion());
            Ok(match grant.filter(|_| syncs_lease) {
                Some(grant) => (versions, grant.full_flush()),
                None => (versions, if removes { Flush::TryScrub } else { flush }),
            })
        };
        self.write(request.agent(), request.lease(), swap).await
    }
}

impl Backend for Sqlite {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        Box::pin(self.0.leases.acquire(&self.0.worker.jobs, request))
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        match lease.hold::<Guard>().and_then(Guard::release) {
            Some(released) => Box::pin(released),
            None => Box::pin(async { Ok(()) }),
        }
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        let agent = agent.clone();
        Box::pin(self.look_up(move |db| {
            let mut keys = Vec::from_iter(holder::living_leases(db, &agent)?.into_values());
            keys.sort_unstable();
            Ok(keys)
        }))
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        let agent = request.agent().clone();
        if let Some(key) = request.key().cloned() {
            return Box::pin(self.look_up(move |db| rows::one(db, &agent, &key)));
        }
        let Some(page) = request.page() else {
            return Box::pin(self.scan(move |db| rows::all(db, &agent)));
        };
        let (prefix, limit) = (page.prefix().to_owned(), page.limit());
        let after = page.after().map(|(recency, key)| (recency, key.clone()));
        Box::pin(self.scan(move |db| {
            let first = RowPage::new(&prefix, limit);
            let page = after.as_ref().map_or(first, |(at, key)| first.starting_after(*at, key));
            rows::page(db, &agent, page)
        }))
    }

    fn count_rows<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Option<u64>> {
        let agent = agent.clone();
        Box::pin(self.scan(move |db| rows::count(db, &agent).map(Some)))
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(self.swap(request, false))
    }

    /// Needs one sync, since the WAL keeps the appends and the swap in their order.
    fn sync_and_swap<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(self.swap(request, true))
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        Box::pin(async move {
            let (agent, name) = (request.agent().clone(), name(request.log())?);
            let (span, earlier) = (request.span(), request.earlier());
            self.look_up(move |db| logs::read(db, &agent, &name, span, earlier)).await
        })
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            let (lease, name) = (request.lease(), name(request.log())?);
            let (expected, bytes) = (request.expected(), request.bytes().to_vec());
            let flush = flush_for(request.durability());
            let append = move |db: &Database, agent: &AgentId, grant: Option<&Grant>| {
                let writer = grant.map_or(0, |grant| grant.token);
                Ok((logs::append(db, agent, &name, expected, &bytes, writer)?, flush))
            };
            self.write(lease.agent(), Some(lease), append).await
        })
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        Box::pin(self.write(lease.agent(), Some(lease), |_, _, grant| {
            Ok(((), grant.map_or(Flush::Sync, Grant::full_flush)))
        }))
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            let (names, replaced) =
                ([name(request.from())?, name(request.to())?], request.replaced());
            let rename = move |db: &Database, agent: &AgentId, grant: Option<&Grant>| {
                let end = logs::rename(db, agent, &names, replaced, grant.map(|it| it.token))?;
                grant.filter(|_| replaced.is_some()).inspect(|grant| grant.note_deletion());
                Ok((end, if replaced.is_some() { Flush::TryScrub } else { Flush::Sync }))
            };
            self.write(request.agent(), request.lease(), rename).await
        })
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        Box::pin(async move {
            let name = name(request.log())?;
            let remove = move |db: &Database, agent: &AgentId, grant: Option<&Grant>| {
                let existed = logs::remove(db, agent, &name, grant.map(|it| it.token))?;
                // Even if it had gone: whoever removed it may have died before clearing the WAL.
                grant.inspect(|grant| grant.note_erasure());
                Ok((existed, if existed { Flush::TryScrub } else { Flush::Nothing }))
            };
            self.write(request.agent(), request.lease(), remove).await
        })
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.list_page(LogPage::new(agent, "", usize::MAX))
    }

    fn list_page<'a>(&'a self, page: LogPage<'a>) -> Pending<'a, Vec<LogInfo>> {
        let (agent, prefix, limit) = (page.agent().clone(), page.prefix().to_owned(), page.limit());
        let after = page.after().map(String::from);
        Box::pin(self.scan(move |db| {
            let first = LogPage::new(&agent, &prefix, limit);
            logs::list(db, after.as_ref().map_or(first, |name| first.starting_after(name)))
        }))
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        let agent = |found: &rusqlite::Row<'_>| Ok(AgentId::new(&found.get::<_, String>(0)?));
        Box::pin(self.look_up(move |db| db.all(AGENTS, [], agent)))
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Sqlite").field(&self.0.path).finish()
    }
}

fn name(log: &str) -> Result<String, Error> {
    check_log_name(log).map(|()| log.to_owned())
}

fn flush_for(durability: Durability) -> Flush {
    if durability < Durability::Power { Flush::Nothing } else { Flush::Sync }
}

fn default_timeout() -> Option<Duration> {
    LockSettings::default().acquire_timeout()
}
