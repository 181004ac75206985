//! A storage backend that lets a test observe or fail the calls to another backend.

use std::fmt;

use turnkeep_session_store::{AgentId, SessionKey};
use turnkeep_storage::{
    Append, Backend, Chunk, Error, Layout, Lease, LeaseRequest, ListFolder, Locate, LockLog,
    LogInfo, LogPage, Pending, Position, ReadLog, ReadRows, Remove, Rename, RowVersion, StoredRow,
    SwapRows,
};

/// A call to one of the asynchronous methods of [`Backend`], with the arguments that tests look at.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant is named after its method")]
pub enum Call<'a> {
    Lease,
    Release,
    Leased,
    LockLog,
    ReadRows { key: Option<&'a SessionKey> },
    CountRows,
    SwapRows,
    Read { log: &'a str },
    Append,
    Sync,
    Rename,
    Remove,
    List,
    ListFolder,
    Agents,
    Locate,
}

type BeforeCall = dyn Fn(Call<'_>) -> Result<(), Error> + Send + Sync;

/// Forwards every method to an inner backend, and shows each call to a hook first.
pub struct Intercepted {
    inner: Box<dyn Backend>,
    before_call: Box<BeforeCall>,
    after_read: Box<dyn Fn(&Chunk) + Send + Sync>,
}

impl Intercepted {
    /// Wraps `inner`. If `before_call` returns an error, the call fails and never reaches `inner`.
    pub fn new(
        inner: impl Backend,
        before_call: impl Fn(Call<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self {
            inner: Box::new(inner),
            before_call: Box::new(before_call),
            after_read: Box::new(|_| {}),
        }
    }

    /// Sets a hook that sees each chunk that `read` returns.
    pub fn after_read(self, hook: impl Fn(&Chunk) + Send + Sync + 'static) -> Self {
        Self { after_read: Box::new(hook), ..self }
    }

    fn forward<'a, T: Send + 'a>(
        &'a self,
        call: Call<'_>,
        method: impl FnOnce(&'a dyn Backend) -> Pending<'a, T>,
    ) -> Pending<'a, T> {
        match (self.before_call)(call) {
            Ok(()) => method(&*self.inner),
            Err(error) => Box::pin(async { Err(error) }),
        }
    }
}

impl fmt::Debug for Intercepted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Intercepted").field(&self.inner).finish()
    }
}

// A method that was left to its default would silently bypass the inner backend's own.
#[deny(clippy::missing_trait_methods)]
impl Backend for Intercepted {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        self.forward(Call::Lease, |inner| inner.lease(request))
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        self.forward(Call::Release, |inner| inner.release(lease))
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        self.forward(Call::Leased, |inner| inner.leased(agent))
    }

    fn lock_log<'a>(&'a self, request: LockLog<'a>) -> Pending<'a, ()> {
        self.forward(Call::LockLog, |inner| inner.lock_log(request))
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        let call = Call::ReadRows { key: request.key() };
        self.forward(call, |inner| inner.read_rows(request))
    }

    fn count_rows<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Option<u64>> {
        self.forward(Call::CountRows, |inner| inner.count_rows(agent))
    }

    /// Shows the hook a sync and a swap, and lets it come between the two.
    fn sync_and_swap<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(async move {
            if let Some(lease) = request.lease() {
                self.sync(lease).await?;
            }
            self.swap_rows(request).await
        })
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        self.forward(Call::SwapRows, |inner| inner.swap_rows(request))
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        let call = Call::Read { log: request.log() };
        let read = self.forward(call, |inner| inner.read(request));
        Box::pin(async { Ok(read.await?.inspect(|chunk| (self.after_read)(chunk))) })
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        self.forward(Call::Append, |inner| inner.append(request))
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        self.forward(Call::Sync, |inner| inner.sync(lease))
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        self.forward(Call::Rename, |inner| inner.rename(request))
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        self.forward(Call::Remove, |inner| inner.remove(request))
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.forward(Call::List, |inner| inner.list(agent))
    }

    fn list_page<'a>(&'a self, page: LogPage<'a>) -> Pending<'a, Vec<LogInfo>> {
        self.forward(Call::List, |inner| inner.list_page(page))
    }

    fn list_folder<'a>(&'a self, request: ListFolder<'a>) -> Pending<'a, Vec<LogInfo>> {
        self.forward(Call::ListFolder, |inner| inner.list_folder(request))
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.forward(Call::Agents, |inner| inner.agents())
    }

    fn locate<'a>(&'a self, request: Locate<'a>) -> Pending<'a, Option<String>> {
        self.forward(Call::Locate, |inner| inner.locate(request))
    }

    fn layout(&self, agent: &AgentId) -> Layout {
        self.inner.layout(agent)
    }
}
