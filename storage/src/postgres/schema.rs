//! Schema creation and migration.

use deadpool_postgres::{GenericClient, PoolError};

use super::connections::{Connections, Failure};
use crate::Error;

/// The migrations: the one at index n takes the schema from version n to version n + 1. A released
/// step never changes.
const STEPS: [&str; 1] = [include_str!("v1.sql")];

/// Takes the lock that lets one replica migrate at a time. If it stalls, the server ends its
/// session and lets the next one in. The number is "turnkeep" in ASCII.
const TAKE_TURNS: &str = "
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT pg_advisory_xact_lock(8391739299248563568);
    CREATE TABLE IF NOT EXISTS turnkeep_schema (version bigint PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())";

pub(super) async fn prepare(connections: &Connections) -> Result<(), Failure> {
    let version = connections.retry(|| migrate(connections)).await?;
    if version > STEPS.len() {
        let reason = format!(
            "the tables in Postgres at {} have schema version {version}, and this turnkeep knows only up to {}; \
             upgrade turnkeep",
            connections.label,
            STEPS.len()
        );
        return Err(Failure::Failed(Error::Refused { reason }));
    }
    Ok(())
}

/// Applies the missing migrations, and returns the version that it found.
async fn migrate(connections: &Connections) -> Result<usize, PoolError> {
    let mut connection = connections.check_out().await?;
    let client = connection.client();
    // Looking first lets a role that may not create tables use those that exist.
    if client
        .query_one("SELECT to_regclass('turnkeep_schema') IS NOT NULL", &[])
        .await?
        .try_get(0)?
    {
        let found = version(client).await?;
        if found >= STEPS.len() {
            return Ok(found);
        }
    }
    let transaction = client.transaction().await?;
    transaction.batch_execute(TAKE_TURNS).await?;
    let found = version(&transaction).await?;
    for (step, reached) in STEPS.iter().zip(1_i64..).skip(found) {
        transaction.batch_execute(step).await?;
        transaction
            .execute("INSERT INTO turnkeep_schema (version) VALUES ($1)", &[&reached])
            .await?;
    }
    transaction.commit().await?;
    Ok(found)
}

async fn version(client: &impl GenericClient) -> Result<usize, tokio_postgres::Error> {
    let version: i64 = client
        .query_one("SELECT coalesce(max(version), 0) FROM turnkeep_schema", &[])
        .await?
        .try_get(0)?;
    Ok(usize::try_from(version).unwrap_or(usize::MAX))
}
