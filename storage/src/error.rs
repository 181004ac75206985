//! The error type of backends, maintenance and copying.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use turnkeep_session_store::SessionKey;

/// An error from a storage operation.
///
/// Backends in other crates build these variants too, so their fields are fixed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// Another writer holds a lease or a lock. Nothing was changed.
    Busy {
        /// The session, log or store that is held.
        what: String,
        /// How long the call waited for it.
        waited: Duration,
    },
    /// A row or a log is not in the state that the caller named. Nothing was changed.
    Conflict {
        /// The row or log that differs.
        what: String,
    },
    /// The lease has expired, or is not one of this backend's. Nothing was changed.
    LeaseLost {
        /// The key that was leased.
        key: SessionKey,
    },
    /// The log to be renamed does not exist.
    NotFound {
        /// The missing log.
        name: String,
    },
    /// A log's name leads outside the agent's folder, or to a file that is not a log.
    InvalidName {
        /// The name that was refused.
        name: String,
    },
    /// The store or the database cannot be read. It is left as it is.
    DamagedStore {
        /// The store's file.
        path: PathBuf,
        /// The line at which reading stopped, from 1, or 0 in a database.
        line: u64,
        /// The column at which reading stopped.
        column: u64,
        /// The parser's description of the damage.
        reason: String,
    },
    /// The storage cannot be reached. A write may have landed, and is safe to retry.
    Unavailable {
        /// What went wrong, with no password in it.
        reason: String,
    },
    /// The storage refused for a reason that a retry will not fix, such as a wrong password.
    Refused {
        /// What was refused and the way out, with no password in it.
        reason: String,
    },
    /// An erase left some files or copies behind. Retry it once the cause is fixed.
    NotErased {
        /// Each file or copy that is left, with the reason.
        left: Vec<String>,
    },
    /// The operating system refused a file operation.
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

    /// Returns a name for the kind of error that is safe to log. The message may hold a key, which
    /// names a person.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Busy { .. } => "busy",
            Self::Conflict { .. } => "conflict",
            Self::LeaseLost { .. } => "lease_lost",
            Self::NotFound { .. } => "not_found",
            Self::InvalidName { .. } => "invalid_name",
            Self::DamagedStore { .. } => "damaged_store",
            Self::Unavailable { .. } => "unavailable",
            Self::Refused { .. } => "refused",
            Self::NotErased { .. } => "not_erased",
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::StorageFull => "disk_full",
            Self::Io { .. } => "io",
        }
    }

    pub(crate) fn log_changed(log: &str) -> Self {
        Self::Conflict { what: format!("log {log:?}") }
    }

    pub(crate) fn busy(what: impl ToString) -> Self {
        Self::Busy { what: what.to_string(), waited: Duration::ZERO }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy { what, waited } => {
                write!(
                    out,
                    "{what} is in use by another writer (waited {waited:.1?}); try again later"
                )
            }
            Self::Conflict { what } => {
                write!(out, "{what} was changed by another writer; read it again and retry")
            }
            Self::LeaseLost { key } => write!(
                out,
                "the lease on {key} is no longer held, so nothing was written; begin a new turn"
            ),
            Self::NotFound { name } => write!(out, "there is no log named {name:?}"),
            Self::InvalidName { name } => write!(
                out,
                "{name:?} cannot name a log; use the name of a file inside the sessions folder"
            ),
            Self::DamagedStore { path, line: 0, reason, .. } => write!(
                out,
                "{}: the database is damaged ({reason}); restore it from a backup",
                path.display()
            ),
            Self::DamagedStore { path, line, column, reason } => write!(
                out,
                "{}:{line}:{column}: the session store is damaged ({reason}); \
                 mend it by hand or run `turnkeep doctor --fix`",
                path.display()
            ),
            Self::Unavailable { reason } => write!(out, "the storage is unavailable: {reason}"),
            Self::Refused { reason } => out.write_str(reason),
            Self::NotErased { left } => write!(
                out,
                "not everything could be erased; mend this and erase again: {}",
                left.join("; ")
            ),
            Self::Io { path, cause } => write!(out, "{}: {cause}", path.display()),
        }
    }
}

// A derived source would be the `Arc`, which a caller cannot downcast to an `io::Error`.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { cause, .. } => Some(&**cause),
            _ => None,
        }
    }
}
