//! The files backend, with its reads counted, its syncs noted and its renames open to sabotage.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use turnkeep::storage::{
    Append, Backend, Chunk, Error, Lease, LeaseRequest, Locate, LockLog, LogInfo, Pending,
    Position, ReadLog, ReadRows, Remove, Rename, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Files, SessionKey};

use crate::harness::Host;

#[derive(Clone, Debug)]
pub(crate) struct Watched {
    files: Files,
    bytes_read: Arc<AtomicU64>,
    is_synced: Arc<AtomicBool>,
    last_append_followed_a_sync: Arc<AtomicBool>,
    refuses_renames: Arc<AtomicBool>,
    fails_reading_a_copy: Arc<AtomicBool>,
}

impl Watched {
    /// Restarts the host on a backend that is watched.
    pub(crate) fn install(host: &mut Host) -> Self {
        let files = Files::open(host.state.path()).unwrap();
        let watched = Self {
            files,
            bytes_read: Arc::default(),
            is_synced: Arc::default(),
            last_append_followed_a_sync: Arc::default(),
            refuses_renames: Arc::default(),
            fails_reading_a_copy: Arc::default(),
        };
        host.restart_on(watched.clone());
        watched
    }

    pub(crate) fn bytes_read_by<T>(&self, work: impl FnOnce() -> T) -> u64 {
        let before = self.bytes_read.load(SeqCst);
        work();
        self.bytes_read.load(SeqCst) - before
    }

    pub(crate) fn last_append_followed_a_sync(&self) -> bool {
        self.last_append_followed_a_sync.load(SeqCst)
    }

    pub(crate) fn fail_first_read_of_a_copy(&self) {
        self.fails_reading_a_copy.store(true, SeqCst);
    }

    pub(crate) fn refuse_renames(&self) {
        self.refuses_renames.store(true, SeqCst);
    }
}

impl Backend for Watched {
    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        Box::pin(async move {
            if request.log().contains("Z_") && self.fails_reading_a_copy.swap(false, SeqCst) {
                return Err(Error::Unavailable { reason: "the connection was lost".into() });
            }
            let chunk = self.files.read(request).await?;
            let bytes = chunk.as_ref().map_or(0, |chunk| chunk.bytes().len());
            self.bytes_read.fetch_add(bytes as u64, SeqCst);
            Ok(chunk)
        })
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        if self.refuses_renames.load(SeqCst) {
            return Box::pin(async { Err(Error::Unavailable { reason: "no renames".into() }) });
        }
        self.files.rename(request)
    }

    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        self.files.lease(request)
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        self.files.release(lease)
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        self.files.leased(agent)
    }

    fn lock_log<'a>(&'a self, request: LockLog<'a>) -> Pending<'a, ()> {
        self.files.lock_log(request)
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        self.files.read_rows(request)
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        self.files.swap_rows(request)
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        self.last_append_followed_a_sync.store(self.is_synced.swap(false, SeqCst), SeqCst);
        self.files.append(request)
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        self.is_synced.store(true, SeqCst);
        self.files.sync(lease)
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        self.files.remove(request)
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.files.list(agent)
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.files.agents()
    }

    fn locate<'a>(&'a self, request: Locate<'a>) -> Pending<'a, Option<String>> {
        self.files.locate(request)
    }

    fn session_file(&self, agent: &AgentId, log: &str) -> String {
        self.files.session_file(agent, log)
    }

    fn store_path(&self, agent: &AgentId) -> PathBuf {
        self.files.store_path(agent)
    }
}
