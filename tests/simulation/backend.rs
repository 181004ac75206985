//! `Memory`, made as slow and as unreliable as a network.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_lite::future::yield_now;
use parking_lot::Mutex;
use turnkeep::storage::{
    Append, Backend, Chunk, Error, Lease, LeaseRequest, LogInfo, Pending, Position, ReadLog,
    ReadRows, Remove, Rename, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Clock, ManualClock, Memory, SessionKey};

use crate::event::Event;
use crate::hazards::Hazards;

/// Every call can be dropped or fail, both before and after it takes effect.
#[derive(Clone, Debug)]
pub(crate) struct Unreliable {
    pub(crate) memory: Memory,
    hazards: Hazards,
    clock: ManualClock,
    disk: Arc<Mutex<Disk>>,
}

/// What a disk would know and `Memory` does not.
#[derive(Debug, Default)]
struct Disk {
    /// By the simulated clock, and never the same for two logs, so that no order rests on names.
    modified: HashMap<String, SystemTime>,
    writes: u64,
    unsynced: HashMap<String, SessionKey>,
    was_released_unsynced: bool,
}

impl Unreliable {
    pub(crate) fn new(hazards: Hazards, clock: ManualClock) -> Self {
        Self { memory: Memory::new(), hazards, clock, disk: Arc::default() }
    }

    /// Whether a lease was ever given back in good order with writes that a power cut would undo.
    pub(crate) fn was_released_unsynced(&self) -> bool {
        self.disk.lock().was_released_unsynced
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
            let mut disk = self.disk.lock();
            disk.was_released_unsynced |= disk.unsynced.values().any(|key| key == lease.key());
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
        self.call("swap_rows", self.memory.swap_rows(request))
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
