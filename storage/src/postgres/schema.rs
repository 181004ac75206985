//! Schema creation, and the check of its version.
//!
//! The version rises only for a change that older releases cannot work with, since they refuse to
//! start on a newer one. What they can ignore is added by [`indexes`](super::indexes).

use super::connections::Connections;
use super::database::answer;
use super::failure::Failure;
use super::indexes;
use super::statement::{Statement, values};
use crate::Error;

const VERSION: i64 = 1;
/// The tables and functions of version 1, which is released and so never changes.
pub(super) const V1: &str = include_str!("v1.sql");

/// Takes the lock that lets one replica change the schema at a time, until its transaction ends.
/// The number is "turnkeep" in ASCII.
const TAKE_TURNS: &str = "
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT pg_advisory_xact_lock(8391739299248563568);
    CREATE TABLE IF NOT EXISTS turnkeep_schema (version bigint PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())";

pub(super) async fn prepare(connections: &Connections) -> Result<(), Failure> {
    // Looking first lets a role that may not create tables use those that exist.
    let mut found = version(connections).await?;
    if found == 0 {
        connections.retry(Statement::Script(creation())).await?;
        found = version(connections).await?;
    }
    if found > VERSION {
        let reason = format!(
            "the tables in Postgres at {} have schema version {found}, and this turnkeep knows only up to {VERSION}; \
             upgrade turnkeep",
            connections.label(),
        );
        return Err(Failure::Failed(Error::Refused { reason }));
    }
    Ok(())
}

/// Returns the script that creates the schema, unless another replica has. It is one message, so a
/// client that stalls holds no lock.
fn creation() -> String {
    format!(
        "{TAKE_TURNS};
        DO $create$ BEGIN
            IF NOT EXISTS (SELECT FROM turnkeep_schema) THEN
                EXECUTE $script$ {V1} {} $script$;
                INSERT INTO turnkeep_schema (version) VALUES ({VERSION});
            END IF;
        END $create$",
        indexes::for_new_tables(),
    )
}

/// Returns the schema's version, or 0 if there is no schema.
async fn version(connections: &Connections) -> Result<i64, Failure> {
    const EXISTS: &str = "SELECT to_regclass('turnkeep_schema') IS NOT NULL";
    const NEWEST: &str = "SELECT coalesce(max(version), 0) FROM turnkeep_schema";
    if !answer(&connections.query(EXISTS, values![]).await?).map_err(Failure::Failed)? {
        return Ok(0);
    }
    answer(&connections.query(NEWEST, values![]).await?).map_err(Failure::Failed)
}
