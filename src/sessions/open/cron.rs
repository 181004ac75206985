//! The row that each isolated run of a cron job has beside the job's.
//!
//! It keeps the run's transcript and counters after the job's row has moved on.

use turnkeep_session_store::{AgentId, Row, SessionId, SessionKey};
use turnkeep_storage::Lease;

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

/// Returns whether the leased key is a cron job's or run's, and its counterpart is in `row`'s session.
pub(crate) async fn shares_session(
    shared: &Shared,
    lease: &Lease,
    row: &Row,
) -> Result<bool, Error> {
    let Some(session) = row.session_id() else { return Ok(false) };
    for other in lease.key().to_cron_job().into_iter().chain(lease.key().to_cron_run(&session)) {
        let cell = RowCell::read(&shared.storage, lease.agent(), &other).await?;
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
    cell.put(None, row.clone()).await?;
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
    cell.update(None, |stored| Ok(stored.is_some_and(is_this_run).then(|| row.clone()))).await
}
