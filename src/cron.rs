//! The row that each isolated run of a cron job has beside the job's.
//!
//! It keeps the run's transcript and counters after the job's row has moved on.

use turnkeep_session_store::{AgentId, Row, SessionId, SessionKey};

use crate::Error;
use crate::shared::Shared;
use crate::stored::RowCell;

/// `None` unless `key` is a cron job's.
fn run_key(agent: &AgentId, key: &SessionKey, run: &SessionId) -> Option<SessionKey> {
    key.rest().strip_prefix("cron:").map(|job| SessionKey::cron_run(agent, job, run))
}

/// Whether `key` is a job's or a run's, and the other of the two is in the same session as `row`.
pub(crate) async fn shares_session(
    shared: &Shared,
    agent: &AgentId,
    key: &SessionKey,
    row: &Row,
) -> Result<bool, Error> {
    let Some(session) = row.session_id() else { return Ok(false) };
    let job = key.rest().strip_prefix("cron:").and_then(|rest| rest.rsplit_once(":run:"));
    let job_key = job.map(|(job, _)| SessionKey::cron(agent, job));
    for other in job_key.into_iter().chain(run_key(agent, key, &session)) {
        let cell = RowCell::read(&shared.storage, agent, &other).await?;
        if cell.get().and_then(Row::session_id).as_ref() == Some(&session) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives a run that is beginning its row.
pub(crate) async fn list_run(
    shared: &Shared,
    agent: &AgentId,
    job_key: &SessionKey,
    run: &SessionId,
    row: &Row,
) -> Result<(), Error> {
    let Some(key) = run_key(agent, job_key, run) else { return Ok(()) };
    let mut cell = RowCell::read(&shared.storage, agent, &key).await?;
    cell.put(&shared.storage, None, row.clone()).await?;
    shared.note_row_added(agent);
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
    let Some(key) = run_key(agent, job_key, run) else { return Ok(()) };
    let is_this_run = |stored: &Row| stored.session_id().as_ref() == Some(run);
    let mut cell = RowCell::read(&shared.storage, agent, &key).await?;
    cell.update(&shared.storage, None, |stored| {
        Ok(stored.is_some_and(is_this_run).then(|| row.clone()))
    })
    .await
}
