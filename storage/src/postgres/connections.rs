//! The connection pool, with retries and timeouts.

use std::error::Error as StdError;
use std::time::Duration;
use std::{io, iter};

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_postgres::Row;
use tokio_postgres::error::DbError;
use tokio_postgres::types::ToSql;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Bound values, owned so that a call can finish after its caller has gone.
pub(super) type Values = Vec<Box<dyn ToSql + Send + Sync>>;

macro_rules! values {
    ($($value:expr),* $(,)?) => {
        vec![$(Box::new($value) as Box<dyn tokio_postgres::types::ToSql + Send + Sync>),*]
    };
}
pub(super) use values;

/// A connection pool that retries transient failures until a timeout.
#[derive(Clone)]
pub(super) struct Connections {
    pool: Pool,
    pub(super) label: String,
    tls_advice: &'static str,
    timeout: Duration,
}

/// The failure of a database call.
pub(super) enum Failure {
    /// One of the schema's functions refused the call, and changed nothing.
    Declined(Refusal),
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

impl Connections {
    /// Creates a pool, which opens no connection until the first call.
    pub(super) fn new(
        address: &Address,
        tls: MakeRustlsConnect,
        size: usize,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let pool = Pool::builder(Manager::new(address.config.clone(), tls)).max_size(size).build();
        let pool = pool.map_err(|error| Error::Refused { reason: describe(&error) })?;
        Ok(Self { pool, label: address.label(), tls_advice: address.tls_advice, timeout })
    }

    /// Runs one prepared statement, which must be safe to repeat.
    pub(super) async fn query(
        &self,
        statement: &'static str,
        values: &Values,
    ) -> Result<Vec<Row>, Failure> {
        self.retry(|| async {
            let mut connection = self.check_out().await?;
            let rows = async {
                let client = connection.client();
                let values: Vec<_> =
                    values.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect();
                client.query(&client.prepare_cached(statement).await?, &values).await
            }
            .await;
            connection.is_sound = rows.as_ref().err().is_none_or(|error| refusal(error).is_some());
            Ok(rows?)
        })
        .await
    }

    /// Checks out a connection, which is closed on drop unless it has been marked sound.
    pub(super) async fn check_out(&self) -> Result<Connection, PoolError> {
        Ok(Connection { object: Some(self.pool.get().await?), is_sound: false })
    }

    /// Retries an attempt with backoff until it is answered, fails permanently or times out.
    pub(super) async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, PoolError>>,
    {
        let mut last_error = None;
        let attempts = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match attempt().await {
                    Err(PoolError::Backend(error)) if is_passing(&error) => {
                        last_error = Some(describe(&error))
                    }
                    outcome => return outcome.map_err(|error| self.lasting(error)),
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        timeout_at(Instant::now() + self.timeout, attempts).await.unwrap_or_else(|_| {
            let cause = last_error.map(|error| format!(" ({error})")).unwrap_or_default();
            let reason = format!(
                "Postgres at {} gave no answer within {:?}{cause}",
                self.label, self.timeout
            );
            Err(Failure::Failed(Error::Unavailable { reason }))
        })
    }

    fn lasting(&self, error: PoolError) -> Failure {
        let cause = match &error {
            PoolError::Backend(error) => match refusal(error) {
                Some(refusal) => return Failure::Declined(refusal),
                None if is_about_tls(error) => describe(error) + self.tls_advice,
                None => describe(error),
            },
            other => describe(other),
        };
        Failure::Failed(Error::Refused {
            reason: format!("cannot use Postgres at {}: {cause}", self.label),
        })
    }
}

impl Failure {
    /// Converts the failure of a statement that is never expected to be declined.
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Declined(_) => {
                Error::Refused { reason: "Postgres declined a statement that it should not".into() }
            }
        }
    }
}

/// A checked-out connection, which goes back to the pool only if it is known to be sound. One that
/// timed out may be dead without knowing it, and would take the next call down too.
pub(super) struct Connection {
    object: Option<Object>,
    is_sound: bool,
}

impl Connection {
    pub(super) fn client(&mut self) -> &mut Object {
        self.object.as_mut().expect("the connection is taken only on drop")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(object) = self.object.take().filter(|_| !self.is_sound) {
            drop(Object::take(object));
        }
    }
}

fn refusal(error: &tokio_postgres::Error) -> Option<Refusal> {
    let error = error.as_db_error()?;
    let detail = error.detail().unwrap_or_default();
    match error.code().code() {
        "TK001" => Some(Refusal::LeaseLost),
        "TK002" => Some(Refusal::Conflict(detail.parse().ok())),
        "TK003" => Some(Refusal::NotFound),
        "TK004" => Some(Refusal::InUse(detail.to_owned())),
        _ => None,
    }
}

/// Detects a TLS failure by its message, since the driver exposes no error kind.
fn is_about_tls(error: &tokio_postgres::Error) -> bool {
    error.to_string().contains("TLS handshake")
}

/// Returns whether the error is transient, so that a retry could succeed.
fn is_passing(error: &tokio_postgres::Error) -> bool {
    match error.code().map(|state| state.code()) {
        // A broken connection, a rolled-back transaction, exhausted resources, a server going down or
        // coming up, a lock timeout, and a primary that has become a standby.
        Some(code) => {
            ["08", "40", "53", "57", "55P03", "25006"].iter().any(|class| code.starts_with(class))
        }
        None => {
            // rustls reports a bad certificate as invalid data.
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            error.is_closed()
                || cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData)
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
