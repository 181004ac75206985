use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::Pin;

use turnkeep_session_store::{AgentId, SessionKey};

use crate::naming::check_log_name;
use crate::request::{
    Append, LeaseRequest, ListFolder, Locate, LockLog, ReadLog, ReadRows, Remove, Rename, SwapRows,
};
use crate::{Chunk, Error, Layout, Lease, LogInfo, Position, RowVersion, StoredRow};

/// What a [`Backend`]'s methods return. It runs under any executor and never blocks it.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// Rows, named logs of bytes, and leases, kept apart by agent. A backend knows no policy.
///
/// Two rules hold for every write that names a lease. It fails with [`Error::LeaseLost`] if the
/// lease has passed to another holder. And if its future is dropped, it lands whole or not at all,
/// but never after the next holder has been let in.
///
/// A log that was appended to under a lease is in use until that lease ends. [`list`](Self::list)
/// says that it is locked, and a rename or a removal that names no lease fails as [`Error::Busy`].
/// Every log's name goes through [`check_log_name`].
pub trait Backend: Debug + Send + Sync + 'static {
    /// Waits for the key's lease, first come first served within a process, or fails as
    /// [`Error::Busy`]. Dropping the future gives up its place.
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease>;

    /// Ends a lease as dropping it does, and waits for whatever that sets going.
    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        drop(lease);
        Box::pin(async { Ok(()) })
    }

    /// The keys that any process has leased now.
    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>>;

    /// Keeps programs that know nothing of leases from writing a log while the lease lasts.
    fn lock_log<'a>(&'a self, request: LockLog<'a>) -> Pending<'a, ()> {
        let _ = request;
        Box::pin(async { Ok(()) })
    }

    /// One key's row, or all rows in the order in which they were created.
    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>>;

    /// Makes all the changes, or none if any row is not as expected ([`Error::Conflict`]).
    /// Each is held against the rows as they were before the call, and of two changes to one key
    /// the later wins. Gives the new version for each change, and `None` for a removal.
    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>>;

    /// Part of a log, or `None` if there is no such log. Never waits for a lease.
    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>>;

    /// Adds all the bytes or none, and gives the new end. A log that does not end where expected
    /// is an [`Error::Conflict`], unless just these bytes follow: then the append is a repeat, and
    /// succeeds without writing.
    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position>;

    /// Raises every append and removal made under the lease to [`Durability::Power`](crate::Durability::Power).
    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()>;

    /// Renames a log in one step, and gives its end. The name and the content survive a power cut.
    /// A target that is not as expected is an [`Error::Conflict`].
    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position>;

    /// Removes a log, and says whether it was there.
    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool>;

    /// Every log of the agent, sorted by name: transcripts, archives, sidecars and blobs.
    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>>;

    /// The logs in a folder that [`list`](Self::list) leaves out because other programs may keep
    /// files there too. A backend whose listing is complete has none.
    fn list_folder<'a>(&'a self, request: ListFolder<'a>) -> Pending<'a, Vec<LogInfo>> {
        let _ = request;
        Box::pin(async { Ok(Vec::new()) })
    }

    /// The agents that have a row or a log, sorted.
    fn agents(&self) -> Pending<'_, Vec<AgentId>>;

    /// The name of a row's transcript, which need not exist, or `None` if the row names none.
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
