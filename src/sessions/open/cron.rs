//! The row that each isolated run of a cron job has beside the job's.
//!
//! It keeps the run's transcript and counters after the job's row has moved on.

use turnkeep_session_store::{AgentId, Row, SessionId, SessionKey};

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

/// Returns whether `key` is a cron job's or run's, and its counterpart is in `row`'s session.
pub(crate) async fn shares_session(
    shared: &Shared,
    agent: &AgentId,
    key: &SessionKey,
    row: &Row,
) -> Result<bool, Error> {
    let Some(session) = row.session_id() else { return Ok(false) };
    for other in key.to_cron_job().into_iter().chain(key.to_cron_run(&session)) {
        let cell = RowCell::read(&shared.storage, agent, &other).await?;
        if cell.get().and_then(Row::session_id).as_ref() == Some(&session) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Creates the row of a run that is beginning.
pub(crate) async fn list_run(
    shared: &Shared,
    agent: &AgentId,
    job_key: &SessionKey,
    run: &SessionId,
    row: &Row,
) -> Result<(), Error> {
    let Some(key) = job_key.to_cron_run(run) else { return Ok(()) };
    let mut cell = RowCell::read(&shared.storage, agent, &key).await?;
    cell.put(&shared.storage, None, row.clone()).await?;
    shared.note_row_added(agent, &key, row);
    Ok(())
}

/// Brings a run's row up to date with the job's, unless there is none or it has been reset since.
pub(crate) async fn update_run(
    shared: &Shared,
    agent: &AgentId,
    job_key: &SessionKey,
    run: &SessionId,
    row: &Row,
) -> Result<(), Error> {
    let Some(key) = job_key.to_cron_run(run) else { return Ok(()) };
    let is_this_run = |stored: &Row| stored.session_id().as_ref() == Some(run);
    let mut cell = RowCell::read(&shared.storage, agent, &key).await?;
    cell.update(&shared.storage, None, |stored| {
        Ok(stored.is_some_and(is_this_run).then(|| row.clone()))
    })
    .await
}
