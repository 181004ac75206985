//! The files backend, with its reads counted, its syncs noted and its renames open to sabotage.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use turnkeep::Files;
use turnkeep::storage::Error;
use turnkeep_testkit::backend::{Call, Intercepted};

use crate::harness::Host;

#[derive(Default)]
pub(crate) struct Watched {
    bytes_read: AtomicU64,
    is_synced: AtomicBool,
    last_append_followed_a_sync: AtomicBool,
    refuses_renames: AtomicBool,
    fails_reading_a_copy: AtomicBool,
}

impl Watched {
    /// Restarts the host on a backend that is watched.
    pub(crate) fn install(host: &mut Host) -> Arc<Self> {
        let watched = Arc::new(Self::default());
        let (calls, reads) = (watched.clone(), watched.clone());
        let files = Files::open(host.state.path()).unwrap();
        let backend = Intercepted::new(files, move |call| calls.before(call));
        host.restart_on(backend.after_read(move |chunk| {
            reads.bytes_read.fetch_add(chunk.bytes().len() as u64, SeqCst);
        }));
        watched
    }

    fn before(&self, call: Call<'_>) -> Result<(), Error> {
        let unavailable = |reason: &str| Err(Error::Unavailable { reason: reason.into() });
        match call {
            Call::Read { log }
                if log.contains("Z_") && self.fails_reading_a_copy.swap(false, SeqCst) =>
            {
                return unavailable("the connection was lost");
            }
            Call::Rename if self.refuses_renames.load(SeqCst) => return unavailable("no renames"),
            Call::Append => {
                self.last_append_followed_a_sync.store(self.is_synced.swap(false, SeqCst), SeqCst)
            }
            Call::Sync => self.is_synced.store(true, SeqCst),
            _ => {}
        }
        Ok(())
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
