//! The failures of database calls, and which of them are worth a retry.

use std::error::Error as StdError;
use std::{io, iter};

use tokio_postgres::error::{DbError, Severity, SqlState};

use crate::Error;

/// Words by which PgBouncer reports an outage. It gives every error of its own the SQLSTATE 08P01,
/// a wrong password too, and passes on the server's refusals of a login under that state.
const POOLER_OUTAGES: [&str; 14] = [
    "no more connections",
    "too many",
    "connection slots",
    "timeout",
    "cannot connect",
    "connect failed",
    "lookup failed",
    "try again",
    "conn crashed",
    "shutting down",
    "the database system is",
    "does not allow connections",
    "is disabled",
    "no memory",
];

const POOLER_OPTIONS_ADVICE: &str = "; a pooler such as PgBouncer does not pass `options` on, so \
    take it out of the URL and use ALTER ROLE ... SET search_path in its place";

/// The failure of a database call.
pub(super) enum Failure {
    /// One of the schema's functions refused the call, and changed nothing.
    Declined(Refusal),
    /// The statement calls a function that the database lacks.
    NoSuchFunction(Error),
    Failed(Error),
}

/// The reason why one of the schema's functions refused a call.
pub(super) enum Refusal {
    LeaseLost,
    /// A row or a log was not as expected. For a swap, holds the index of the change at fault.
    Conflict(Option<usize>),
    NotFound,
    InUse(String),
}

/// The failure of one attempt at a call.
pub(super) enum Fault {
    Declined(Refusal),
    NoSuchFunction(String),
    /// A retry could succeed.
    Passing(String),
    Lasting(String),
    TimedOut,
}

impl Failure {
    /// Converts the failure of a statement that is never expected to be declined.
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Failed(error) | Self::NoSuchFunction(error) => error,
            Self::Declined(_) => {
                Error::Refused { reason: "Postgres declined a statement that it should not".into() }
            }
        }
    }
}

impl Fault {
    /// Classifies an error in opening a connection.
    pub(super) fn of_login(error: &tokio_postgres::Error, tls_advice: &str) -> Self {
        let cause = describe(error);
        if is_passing(error) {
            Self::Passing(cause)
        } else if is_about_tls(error) {
            Self::Lasting(cause + tls_advice)
        } else if cause.contains("unsupported startup parameter") && cause.contains("options") {
            Self::Lasting(cause + POOLER_OPTIONS_ADVICE)
        } else {
            Self::Lasting(cause)
        }
    }

    /// Classifies an error on an open connection.
    pub(super) fn of_statement(error: &tokio_postgres::Error) -> Self {
        let server = error.as_db_error();
        let detail = server.and_then(DbError::detail).unwrap_or_default();
        match error.code().map(SqlState::code) {
            Some("TK001") => Self::Declined(Refusal::LeaseLost),
            Some("TK002") => Self::Declined(Refusal::Conflict(detail.parse().ok())),
            Some("TK003") => Self::Declined(Refusal::NotFound),
            Some("TK004") => Self::Declined(Refusal::InUse(detail.to_owned())),
            Some("42883") => Self::NoSuchFunction(describe(error)),
            // A pooler has hung up. If its reason lasts, the next login gives it too.
            Some("08P01") if server.is_some_and(is_fatal) => Self::Passing(describe(error)),
            _ if is_passing(error) => Self::Passing(describe(error)),
            _ => Self::Lasting(describe(error)),
        }
    }
}

/// Returns whether the connection that gave this error can take another statement.
pub(super) fn leaves_connection_sound(error: &tokio_postgres::Error) -> bool {
    // After a failover, the way to a server that takes writes is a new connection.
    let calls_for_another = |code: &str| code == "25006" || code.starts_with("08");
    error.as_db_error().is_some_and(|it| !is_fatal(it) && !calls_for_another(it.code().code()))
}

fn is_fatal(error: &DbError) -> bool {
    // PgBouncer sends only the field that Postgres translates.
    let severity = error.parsed_severity();
    severity.map_or(error.severity() != "ERROR", |severity| severity != Severity::Error)
}

/// Detects a TLS failure by its message, since the driver exposes no error kind.
fn is_about_tls(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS handshake")
}

/// Returns whether the error is transient, so that a retry could succeed.
fn is_passing(error: &tokio_postgres::Error) -> bool {
    match error.as_db_error().map(|server| (server.code().code(), server.message())) {
        Some(("08P01", message)) => {
            // The name of a user, a database or a parameter could hold any of the words.
            let names_one = ["no such", "unsupported", "authentication failed", "does not exist"];
            !names_one.iter().any(|words| message.contains(words))
                && POOLER_OUTAGES.iter().any(|words| message.contains(words))
        }
        // A broken connection, a rolled-back transaction, exhausted resources, a server going down or
        // coming up, a lock timeout, and a primary that has become a standby.
        Some((code, _)) => {
            ["08", "40", "53", "57", "55P03", "25006"].iter().any(|class| code.starts_with(class))
        }
        None => {
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            // rustls reports a bad certificate as invalid data, and a bad name as invalid input.
            let is_lasting = |cause: &io::Error| match cause.kind() {
                io::ErrorKind::InvalidData => true,
                kind => kind == io::ErrorKind::InvalidInput && is_about_tls(error),
            };
            error.is_closed() || cause.is_some_and(|cause| !is_lasting(cause))
        }
    }
}

/// Formats the error with its causes. The server's detail is left out, because it can quote a row.
pub(super) fn describe(error: &(dyn StdError + 'static)) -> String {
    let causes = || iter::successors(Some(error), |&error| error.source());
    match causes().find_map(|cause| cause.downcast_ref::<DbError>()) {
        Some(server) => format!("{} (SQLSTATE {})", server.message(), server.code().code()),
        None => causes().map(ToString::to_string).collect::<Vec<_>>().join(": "),
    }
}
