//! The indexes that serve pages of rows, and their addition to the tables of release 0.1.
//!
//! They are built concurrently, so running replicas go on writing. Pages are right without them.

use std::time::Duration;

use turnkeep_session_store::{AgentId, LockSettings, SessionKey};

use super::Postgres;
use super::connections::Connections;
use super::database::column;
use super::failure::Failure;
use super::statement::{Statement, values};
use crate::{Backend, Error, LeaseRequest};

const ADDITIONS: &str = include_str!("additions.sql");

/// Each index's name and columns. A whole key may be longer than an index entry.
const INDEXES: [(&str, &str); 2] = [
    ("turnkeep_rows_by_recency", "agent, turnkeep_recency(body), substr(key, 1, 512)"),
    ("turnkeep_rows_by_key", "agent, substr(key, 1, 512)"),
];

/// Answers whether the additions are there, which indexes are complete, and which are not. It gives
/// no row if this role cannot build one, or a build is running.
const SURVEY: &str = "
    SELECT to_regprocedure('turnkeep_recency(text)') IS NOT NULL,
        ARRAY(SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid
              WHERE indrelid = own.oid AND indisvalid),
        ARRAY(SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid
              WHERE indrelid = own.oid AND NOT indisvalid)
    FROM pg_class own
    WHERE oid = to_regclass('turnkeep_rows') AND pg_has_role(relowner, 'USAGE')
      AND current_setting('transaction_read_only') = 'off'
      AND NOT EXISTS (
          SELECT FROM pg_stat_progress_create_index WHERE relid = own.oid AND datname = current_database())";

const BUILD_TIMEOUT: Duration = Duration::from_hours(6);

/// Returns the script that adds everything to tables that are still empty.
pub(super) fn for_new_tables() -> String {
    let create = |(name, columns)| format!("CREATE INDEX {name} ON turnkeep_rows ({columns});");
    ADDITIONS.to_owned() + &INDEXES.map(create).concat()
}

/// Starts to add what the tables lack, and waits a while for it. A failure is logged, and the next
/// process to connect tries again.
pub(super) async fn add_missing(backend: &Postgres) {
    let (builder, patience) = (backend.clone(), backend.database.settings.timeout / 3);
    let waiting = backend.database.run(async move {
        let building = tokio::spawn(async move {
            match build(&builder).await {
                // Another replica is at it.
                Ok(()) | Err(Error::Busy { .. }) => {}
                Err(error) => tracing::warn!(%error, "the indexes for listing rows were not built"),
            }
        });
        let _ = tokio::time::timeout(patience, building).await;
        Ok(())
    });
    let _ = waiting.await;
}

async fn build(backend: &Postgres) -> Result<(), Error> {
    let calls = &backend.database.calls;
    if missing_steps(calls).await?.is_empty() {
        return Ok(());
    }
    // Two concurrent builds on one table deadlock, and an advisory lock would not survive a pooler.
    let (agent, key) = (AgentId::new("turnkeep-schema"), SessionKey::new("indexes"));
    let request = LeaseRequest::new(&agent, &key, LockSettings::default()).without_waiting();
    let lease = backend.lease(request).await?;
    let connection = calls.another(BUILD_TIMEOUT);
    for step in missing_steps(calls).await? {
        connection.once(Statement::Script(step)).await.map_err(Failure::into_error)?;
    }
    backend.release(lease).await
}

async fn missing_steps(calls: &Connections) -> Result<Vec<String>, Error> {
    let survey = calls.query(SURVEY, values![]).await.map_err(Failure::into_error)?;
    let Some(survey) = survey.first() else { return Ok(Vec::new()) };
    let (complete, interrupted): (Vec<&str>, Vec<&str>) = (column(survey, 1)?, column(survey, 2)?);
    let mut steps = Vec::new();
    if !column::<bool>(survey, 0)? {
        // Every call queues behind this while it waits for its locks, so it must not wait long.
        steps.push(format!("SET LOCAL lock_timeout = '2s'; {ADDITIONS}"));
    }
    for (name, columns) in INDEXES.iter().filter(|(name, _)| !complete.contains(name)) {
        if interrupted.contains(name) {
            steps.push(format!("DROP INDEX CONCURRENTLY {name}"));
        }
        steps.push(format!("CREATE INDEX CONCURRENTLY {name} ON turnkeep_rows ({columns})"));
    }
    if !steps.is_empty() {
        steps.push("ANALYZE turnkeep_rows".to_owned());
    }
    Ok(steps)
}
