//! The ways in which work on the database fails, and the errors that a host sees for them.

use std::io::{self, ErrorKind};
use std::path::Path;

use rusqlite::ErrorCode;

use crate::Error;

/// The result of work on the database.
pub(super) type Attempt<T> = Result<T, Failure>;

/// The reason why work on the database stopped.
#[derive(Debug)]
pub(super) enum Failure {
    /// The work stopped before its first change, so the transaction can go on.
    Refused(Error),
    /// What was read cannot be what was written.
    Damaged(String),
    Sqlite(rusqlite::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl Failure {
    /// Returns whether another connection's lock was in the way.
    pub(super) fn is_busy(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
    }

    /// Converts this into an error about the database at `path`.
    pub(super) fn about(self, path: &Path) -> Error {
        if self.is_busy() {
            return Error::busy(path.display());
        }
        let damaged =
            |reason| Error::DamagedStore { path: path.to_owned(), line: 0, column: 0, reason };
        let (code, cause) = match (self.code(), self) {
            (_, Self::Refused(error)) => return error,
            (_, Self::Damaged(reason)) => return damaged(reason),
            (code, Self::Sqlite(cause)) => (code, cause),
        };
        let kind = match code {
            // No code means a value of the wrong type, and an unknown one a missing table.
            None
            | Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::ConstraintViolation
                | ErrorCode::Unknown,
            ) => return damaged(cause.to_string()),
            Some(ErrorCode::DiskFull) => ErrorKind::StorageFull,
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => ErrorKind::PermissionDenied,
            Some(ErrorCode::OutOfMemory) => ErrorKind::OutOfMemory,
            Some(_) => ErrorKind::Other,
        };
        Error::io(path, io::Error::new(kind, cause.to_string()))
    }

    fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Sqlite(error) => error.sqlite_error_code(),
            _ => None,
        }
    }
}
