//! The driver's private tokio runtime, so that callers can use any executor.

use std::sync::Arc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;
use turnkeep_session_store::SessionKey;
use uuid::Uuid;

use super::PostgresSettings;
use super::address::Address;
use super::connections::Connections;
use super::failure::{Failure, describe};
use super::hosts::Hosts;
use super::statement::Values;
use crate::Error;

/// The runtime and connection pools, shared by the backend's clones, leases and calls in flight.
pub(super) struct Database {
    pub(super) calls: Connections,
    /// A separate connection for renewals, so that a busy pool cannot cost anyone a lease.
    pub(super) renewals: Connections,
    pub(super) settings: PostgresSettings,
    pub(super) tasks: Handle,
    runtime: Option<Runtime>,
}

impl Database {
    /// Creates the pools and the runtime. It reads certificates, so it blocks.
    pub(super) fn new(address: Address, settings: PostgresSettings) -> Result<Self, Error> {
        let hosts = Arc::new(Hosts::new(address)?);
        let calls = Connections::new(hosts, settings.pool_size, settings.timeout);
        let renewals = calls.another(settings.lease_ttl / 4);
        let runtime = Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("turnkeep-postgres")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| Error::Unavailable {
            reason: format!("cannot start the Postgres threads: {error}"),
        })?;
        Ok(Self {
            calls,
            renewals,
            settings,
            tasks: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// Runs work to its end on the driver's runtime, even if the caller stops waiting.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let database = Arc::clone(self);
        let task = self.tasks.spawn(async move {
            let outcome = work.await;
            drop(database);
            outcome
        });
        task.await.unwrap_or_else(|error| {
            Err(Failure::Failed(Error::Unavailable {
                reason: format!("the Postgres driver stopped: {error}"),
            }))
        })
    }

    pub(super) async fn query(
        self: &Arc<Self>,
        statement: &'static str,
        values: Values,
    ) -> Result<Vec<Row>, Error> {
        self.query_keeping(statement, values, ()).await.map_err(Failure::into_error)
    }

    /// Runs one statement, and keeps `kept` alive until it has ended.
    pub(super) async fn query_keeping(
        self: &Arc<Self>,
        statement: &'static str,
        values: Values,
        kept: impl Send + 'static,
    ) -> Result<Vec<Row>, Failure> {
        let database = Arc::clone(self);
        self.run(async move {
            let rows = database.calls.query(statement, values).await;
            drop(kept);
            rows
        })
        .await
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // A plain drop waits for the threads, and panics if this is one of them or of the host's runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, Error> {
    row.try_get(index).map_err(|error| malformed(&describe(&error)))
}

/// Returns the one value that a SQL function returned.
pub(super) fn answer<'a, T: FromSql<'a>>(rows: &'a [Row]) -> Result<T, Error> {
    column(rows.first().ok_or_else(|| malformed("a function gave no answer"))?, 0)
}

pub(super) fn malformed(problem: &str) -> Error {
    let reason = format!(
        "turnkeep's tables in Postgres are not as it left them ({problem}); mend or restore them"
    );
    Error::Refused { reason }
}

pub(super) fn key_bytes(key: &SessionKey) -> Vec<u8> {
    key.as_str().as_bytes().to_vec()
}

pub(super) fn key_at(row: &Row, index: usize) -> Result<SessionKey, Error> {
    str::from_utf8(column(row, index)?)
        .map(SessionKey::new)
        .map_err(|_| malformed("a key is not UTF-8"))
}

/// Returns random bytes for a lease's token or a write's receipt.
pub(super) fn random_id() -> Vec<u8> {
    Uuid::new_v4().as_bytes().to_vec()
}
