//! The trait that every storage backend implements.

use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::Pin;

use turnkeep_session_store::{AgentId, SessionKey};

use crate::naming::check_log_name;
use crate::request::{
    Append, LeaseRequest, ListFolder, Locate, LockLog, ReadLog, ReadRows, Remove, Rename, SwapRows,
};
use crate::{Chunk, Error, Layout, Lease, LogInfo, LogPage, Position, RowVersion, StoredRow};

/// The boxed future that [`Backend`] methods return. It runs under any executor without blocking.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// A storage backend: versioned rows, named byte logs and leases, kept apart by agent.
///
/// A backend knows no policy. Two rules hold for every write that names a lease. It fails with
/// [`Error::LeaseLost`] if the lease has passed to another holder. And if its future is dropped, it
/// lands whole or not at all, but never after the next holder has been let in.
///
/// A log that was appended to under a lease is in use until that lease ends. [`list`](Self::list)
/// reports it as locked, and a rename or a removal that names no lease fails as [`Error::Busy`].
///
/// Test an implementation with `check_conformance` (feature `conformance`). A wrapper must forward
/// the provided methods too, or their defaults bypass the inner backend's own.
///
/// # Rules for an implementation
///
/// - Rows. Give a row a new `RowVersion` whenever it changes. `swap_rows` checks every version,
///   then makes all its changes or none.
/// - Logs. Store bytes exactly; they need not be lines or UTF-8. Give a log a new generation in its
///   `Position` whenever it is created or replaced.
/// - Leases. Put your state in a type that implements `Hold`, return it in `Lease::new`, and get it
///   back with `Lease::hold`. Its `Drop` frees the lease.
/// - Waiting. `lease` queues, and gives up at its deadline, so it needs a timer that works under
///   your executor.
/// - Logs in use. After an append, `list` reports the log as locked until the lease ends, and
///   renaming or removing it under no lease is `Busy`.
/// - Names. Pass each log's name through `check_log_name`.
/// - Paths. The default `layout` suits a backend without files. One that keeps rows in a file
///   returns `Layout::new` of its absolute path, and a wrapper forwards the call.
/// - Large stores. Serve a paged `ReadRows`, `list_page` and `count_rows` from an index, or
///   maintenance reads everything at once.
/// - Fencing. Check the lease in the same atomic step as the write, or keep the lease held until a
///   write whose future was dropped has ended.
/// - Failure. Storage that cannot be reached is `Error::Unavailable`, never an empty result.
/// - Executors. No method may block its caller's thread.
///
/// # Errors
///
/// Besides the errors that it lists, any fallible method may return [`Error::Unavailable`],
/// [`Error::Refused`] or [`Error::Io`] when the storage itself fails. Such a failure is never an
/// empty result. A log's name that [`check_log_name`] rejects is an [`Error::InvalidName`].
///
/// # Example
///
/// A wrapper that counts appended bytes. The methods that only forward are not shown.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering};
/// use turnkeep::storage::{Append, Backend, LeaseRequest, LockSettings, Memory, Pending, Position};
/// use turnkeep::{AgentId, SessionKey};
/// # use turnkeep::storage::*;
/// # macro_rules! forward {
/// #     ($($method:ident($request:ty) -> $output:ty;)*) => {$(
/// #         fn $method<'a>(&'a self, request: $request) -> Pending<'a, $output> {
/// #             self.inner.$method(request)
/// #         }
/// #     )*};
/// # }
///
/// #[derive(Debug, Default)]
/// struct Metered {
///     inner: Memory,
///     bytes: AtomicUsize,
/// }
///
/// impl Backend for Metered {
///     fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
///         Box::pin(async move {
///             let end = self.inner.append(request).await?;
///             self.bytes.fetch_add(request.bytes().len(), Ordering::Relaxed);
///             Ok(end)
///         })
///     }
///     // ...
/// #   forward! {
/// #       lease(LeaseRequest<'a>) -> Lease; leased(&'a AgentId) -> Vec<SessionKey>;
/// #       lock_log(LockLog<'a>) -> (); read_rows(ReadRows<'a>) -> Vec<StoredRow>;
/// #       swap_rows(SwapRows<'a>) -> Vec<Option<RowVersion>>; read(ReadLog<'a>) -> Option<Chunk>;
/// #       sync(&'a Lease) -> (); rename(Rename<'a>) -> Position; remove(Remove<'a>) -> bool;
/// #       list(&'a AgentId) -> Vec<LogInfo>; list_folder(ListFolder<'a>) -> Vec<LogInfo>;
/// #       locate(Locate<'a>) -> Option<String>;
/// #   }
/// #   fn release(&self, lease: Lease) -> Pending<'_, ()> { self.inner.release(lease) }
/// #   fn agents(&self) -> Pending<'_, Vec<AgentId>> { self.inner.agents() }
/// #   fn layout(&self, agent: &AgentId) -> Layout { self.inner.layout(agent) }
/// }
///
/// # futures_lite::future::block_on(async {
/// let backend = Metered::default();
/// let (agent, key) = (AgentId::default(), SessionKey::new("agent:main:main"));
/// let lease = backend.lease(LeaseRequest::new(&agent, &key, LockSettings::default())).await?;
/// backend.append(Append::new(&lease, "s1.jsonl", None, b"one\n")).await?;
/// assert_eq!(backend.bytes.load(Ordering::Relaxed), 4);
/// # Ok::<(), Error>(()) }).unwrap();
/// ```
pub trait Backend: Debug + Send + Sync + 'static {
    /// Acquires the lease on a key, first come first served within a process. Dropping the future
    /// gives up its place in the queue.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if the key is still leased when the request's timeout passes.
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease>;

    /// Ends a lease as dropping it does, and waits for the cleanup. The default only drops it.
    ///
    /// # Errors
    ///
    /// Only if the storage fails. The key may then stay leased for a while.
    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        drop(lease);
        Box::pin(async { Ok(()) })
    }

    /// Returns the agent's keys that any process has leased now.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>>;

    /// Locks a log until the lease ends, against programs that know nothing of leases. The default
    /// does nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if another writer keeps the log locked past the lease's timeout.
    /// [`Error::LeaseLost`] if the lease is no longer held.
    fn lock_log<'a>(&'a self, request: LockLog<'a>) -> Pending<'a, ()> {
        let _ = request;
        Box::pin(async { Ok(()) })
    }

    /// Returns one key's row, or all rows in the order in which they were created, or at least
    /// the rows of a [`RowPage`](crate::RowPage).
    ///
    /// # Errors
    ///
    /// [`Error::DamagedStore`] if the store's file cannot be parsed.
    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>>;

    /// Returns how many rows the agent has, or `None`, the default, if the backend cannot tell
    /// without reading them. It spares maintenance from reading a large store that is under its cap.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn count_rows<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Option<u64>> {
        let _ = agent;
        Box::pin(async { Ok(None) })
    }

    /// Applies all the changes atomically, and returns each one's new version, or `None` for a
    /// removal.
    ///
    /// Each change is checked against the rows as they were before the call, and of two changes to
    /// one key the later wins.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] if any row is not at its expected version. [`Error::Busy`] if the store
    /// stays locked, and [`Error::DamagedStore`] if it cannot be parsed. [`Error::LeaseLost`] if
    /// the lease is no longer held. None of these changes a row.
    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>>;

    /// Reads part of a log, or returns `None` if there is no such log. Never waits for a lease.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] if the log does not extend the request's [`earlier`](ReadLog::earlier)
    /// position.
    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>>;

    /// Appends all the bytes or none, and returns the log's new end.
    ///
    /// A retry is safe: if exactly these bytes follow the expected position, the call succeeds
    /// without writing.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] if the log does not end where expected and the call is no such retry.
    /// [`Error::Busy`] if another writer keeps the log locked. [`Error::LeaseLost`] if the lease is
    /// no longer held.
    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position>;

    /// Makes every append and removal under the lease survive a power cut
    /// ([`Durability::Power`](crate::Durability::Power)).
    ///
    /// # Errors
    ///
    /// [`Error::LeaseLost`] if the lease is no longer held. After any error, the writes may not be
    /// durable.
    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()>;

    /// Does what [`sync`](Self::sync) does for the request's lease, and then what
    /// [`swap_rows`](Self::swap_rows) does. The default calls the two, and a backend that keeps rows
    /// and logs in one file can save a sync.
    ///
    /// # Errors
    ///
    /// Those of the two methods. After any error, the appends may not be durable.
    fn sync_and_swap<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(async move {
            if let Some(lease) = request.lease() {
                self.sync(lease).await?;
            }
            self.swap_rows(request).await
        })
    }

    /// Renames a log atomically, and returns its end. The name and the content survive a power cut.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such log. [`Error::Conflict`] if the target is not as
    /// expected. [`Error::Busy`] if another writer is using either log. [`Error::LeaseLost`] if the
    /// lease is no longer held.
    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position>;

    /// Removes a log, and returns whether it existed.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if another writer is using the log. [`Error::LeaseLost`] if the lease is no
    /// longer held.
    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool>;

    /// Lists the agent's logs, sorted by name: transcripts, archives, sidecars and blobs.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>>;

    /// Lists one page of the agent's logs, sorted by name. A backend without an index may add all
    /// the later pages, as the default does.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn list_page<'a>(&'a self, page: LogPage<'a>) -> Pending<'a, Vec<LogInfo>> {
        Box::pin(async move {
            let mut logs = self.list(page.agent()).await?;
            logs.retain(|log| page.admits(log.name()));
            Ok(logs)
        })
    }

    /// Lists the logs in a folder that [`list`](Self::list) skips because other programs may keep
    /// files there too. The default returns none, which suits a backend whose listing is complete.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn list_folder<'a>(&'a self, request: ListFolder<'a>) -> Pending<'a, Vec<LogInfo>> {
        let _ = request;
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Lists the agents that have a row or a log, sorted.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn agents(&self) -> Pending<'_, Vec<AgentId>>;

    /// Returns the name of a row's transcript, which need not exist, or `None` if the row names
    /// none. The default works it out from the row's text and [`layout`](Self::layout), without
    /// I/O.
    ///
    /// # Errors
    ///
    /// Only if the storage fails.
    fn locate<'a>(&'a self, request: Locate<'a>) -> Pending<'a, Option<String>> {
        let (folder, row) = (self.layout(request.agent()).folder(), request.row());
        let mut names =
            folder.transcript_name(row).into_iter().chain(row.default_transcript_names());
        let name = names.find(|name| check_log_name(name).is_ok());
        Box::pin(async { Ok(name) })
    }

    /// Returns the path of the agent's store and the file names that follow from it, without I/O.
    ///
    /// The default, `agents/<id>/sessions/sessions.json`, suits a backend without files.
    fn layout(&self, agent: &AgentId) -> Layout {
        Layout::new(PathBuf::from_iter(["agents", agent.as_str(), "sessions", "sessions.json"]))
    }
}
