//! Runs maintenance over the backend, sparing what the host is using.

use turnkeep_session_store::{AgentId, Pass, SessionKey};
use turnkeep_storage::{Maintenance, MaintenanceReport};

use crate::Error;
use crate::shared::Shared;

pub(crate) fn maintenance<'a>(
    shared: &'a Shared,
    agent: &'a AgentId,
    active: Option<&SessionKey>,
) -> Maintenance<'a> {
    let in_use: Vec<_> = shared.spared_keys.lock().iter().chain(active).cloned().collect();
    Maintenance::new(shared.backend(), agent, shared.now())
        .with_in_use(in_use)
        .with_lock_settings(shared.config.lock())
}

/// Runs the passes that are due, and reports those that found something.
pub(crate) async fn after_turn(
    shared: &Shared,
    agent: &AgentId,
    active: &SessionKey,
) -> Result<Vec<MaintenanceReport>, Error> {
    let (settings, cron) = (shared.config.maintenance(), shared.config.cron());
    let due =
        shared.schedules.lock().entry(agent.clone()).or_default().due(settings, cron, shared.now());
    let mut reports = Vec::new();
    if due.cron_retention() {
        reports.push(maintenance(shared, agent, Some(active)).expire_cron_runs(cron).await?);
    }
    if due.write_pass() {
        let report = maintenance(shared, agent, Some(active)).run(settings, &Pass::write()).await?;
        shared
            .schedules
            .lock()
            .entry(agent.clone())
            .or_default()
            .counted(report.plan().rows_after());
        reports.push(report);
    }
    reports.retain(|report| !report.plan().is_empty());
    Ok(reports)
}
