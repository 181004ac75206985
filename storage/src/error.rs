//! The error type of backends, maintenance and copying.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use turnkeep_session_store::SessionKey;

/// An error from a storage operation.
///
/// Backends in other crates build these variants too, so their fields are fixed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another writer holds a lease or a lock. Nothing was changed.
    #[error("{what} is in use by another writer (waited {waited:.1?}); try again later")]
    Busy {
        /// The session, log or store that is held.
        what: String,
        /// How long the call waited for it.
        waited: Duration,
    },
    /// A row or a log is not in the state that the caller named. Nothing was changed.
    #[error("{what} was changed by another writer; read it again and retry")]
    Conflict {
        /// The row or log that differs.
        what: String,
    },
    /// The lease has expired, or is not one of this backend's. Nothing was changed.
    #[error("the lease on {key} is no longer held, so nothing was written; begin a new turn")]
    LeaseLost {
        /// The key that was leased.
        key: SessionKey,
    },
    /// The log to be renamed does not exist.
    #[error("there is no log named {name:?}")]
    NotFound {
        /// The missing log.
        name: String,
    },
    /// A log's name leads outside the agent's folder, or to a file that is not a log.
    #[error("{name:?} cannot name a log; use the name of a file inside the sessions folder")]
    InvalidName {
        /// The name that was refused.
        name: String,
    },
    /// The store cannot be parsed. It is left as it is.
    #[error(
        "{}:{line}:{column}: the session store is damaged ({reason}); \
         mend it by hand or run `turnkeep doctor --fix`",
        path.display()
    )]
    DamagedStore {
        /// The store's file.
        path: PathBuf,
        /// The line at which reading stopped, from 1.
        line: u64,
        /// The column at which reading stopped.
        column: u64,
        /// The parser's description of the damage.
        reason: String,
    },
    /// The storage cannot be reached. A write may have landed, and is safe to retry.
    #[error("the storage is unavailable: {reason}")]
    Unavailable {
        /// What went wrong, with no password in it.
        reason: String,
    },
    /// The storage refused for a reason that a retry will not fix, such as a wrong password.
    #[error("{reason}")]
    Refused {
        /// What was refused and the way out, with no password in it.
        reason: String,
    },
    /// An erase left some files or copies behind. Retry it once the cause is fixed.
    #[error("not everything could be erased; mend this and erase again: {}", left.join("; "))]
    NotErased {
        /// Each file or copy that is left, with the reason.
        left: Vec<String>,
    },
    /// The operating system refused a file operation.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder concerned.
        path: PathBuf,
        /// The system's error, shared because writers that wait together fail together.
        cause: Arc<io::Error>,
    },
}

impl Error {
    /// Creates an [`Error::Io`] about `path`.
    pub fn io(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause: Arc::new(cause) }
    }
}
