//! The backend under a simulated run: `Memory`, or SQLite made to answer at once.
//!
//! A seed replays only if no answer depends on the timing of another thread. So each call is run to
//! its end in its first poll, except a wait for a lease, which has to let the holder go on.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_lite::future::block_on;
use turnkeep::storage::{
    Append, Backend, Chunk, Lease, LeaseRequest, LogInfo, Pending, Position, ReadLog, ReadRows,
    Remove, Rename, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Memory, SessionKey};

/// The most trips to SQLite's thread that a lease on a free key takes.
const LEASE_TRIPS: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Store {
    backend: Arc<dyn Backend>,
    _folder: Option<Arc<tempfile::TempDir>>,
}

impl Store {
    pub(crate) fn in_memory() -> Self {
        Self { backend: Arc::new(Memory::new()), _folder: None }
    }

    /// SQLite for every fourth seed, if the feature is on.
    pub(crate) fn for_seed(seed: u64) -> Self {
        match seed % 4 {
            #[cfg(feature = "sqlite")]
            1 => {
                let folder = tempfile::tempdir().unwrap();
                let backend = turnkeep::Sqlite::open(folder.path().join("state.db")).unwrap();
                Self { backend: Arc::new(backend), _folder: Some(Arc::new(folder)) }
            }
            _ => Self::in_memory(),
        }
    }

    /// Waits for all that is queued, such as the release of a lease that was dropped.
    fn settle(&self) {
        block_on(self.backend.leased(&AgentId::default())).unwrap();
    }

    fn at_once<'a, T: Send + 'a>(
        &'a self,
        call: impl FnOnce() -> Pending<'a, T> + Send + 'a,
    ) -> Pending<'a, T> {
        Box::pin(async move {
            self.settle();
            block_on(call())
        })
    }
}

macro_rules! at_once {
    ($($method:ident($request:ty) -> $output:ty;)*) => {$(
        fn $method<'a>(&'a self, request: $request) -> Pending<'a, $output> {
            self.at_once(move || self.backend.$method(request))
        }
    )*};
}

impl Backend for Store {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        let mut lease = self.backend.lease(request);
        Box::pin(poll_fn(move |context| {
            for _ in 0..=LEASE_TRIPS {
                self.settle();
                if let Poll::Ready(outcome) = lease.as_mut().poll(context) {
                    return Poll::Ready(outcome);
                }
            }
            Poll::Pending
        }))
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.at_once(|| self.backend.agents())
    }

    at_once! {
        leased(&'a AgentId) -> Vec<SessionKey>;
        read_rows(ReadRows<'a>) -> Vec<StoredRow>;
        swap_rows(SwapRows<'a>) -> Vec<Option<RowVersion>>;
        read(ReadLog<'a>) -> Option<Chunk>;
        append(Append<'a>) -> Position;
        sync(&'a Lease) -> ();
        rename(Rename<'a>) -> Position;
        remove(Remove<'a>) -> bool;
        list(&'a AgentId) -> Vec<LogInfo>;
    }
}
