//! Runs maintenance over the backend, sparing what the host is using.

use turnkeep_context::SubagentEnd;
use turnkeep_session_store::{AgentId, Pass, RowReason, SessionKey};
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

/// Runs the passes that are due. Those that found something join `reports`, even if a later
/// one fails.
pub(crate) async fn after_turn(
    shared: &Shared,
    agent: &AgentId,
    active: &SessionKey,
    reports: &mut Vec<MaintenanceReport>,
) -> Result<(), Error> {
    let (settings, cron) = (shared.config.maintenance(), shared.config.cron());
    let due =
        shared.schedules.lock().entry(agent.clone()).or_default().due(settings, cron, shared.now());
    let mut keep = |report: MaintenanceReport| {
        if !report.plan().is_empty() {
            reports.push(report);
        }
    };
    if due.cron_retention() {
        let report = maintenance(shared, agent, Some(active)).expire_cron_runs(cron).await?;
        let_go(shared, agent, &report).await;
        keep(report);
    }
    if due.write_pass() {
        let report = maintenance(shared, agent, Some(active)).run(settings, &Pass::write()).await?;
        shared
            .schedules
            .lock()
            .entry(agent.clone())
            .or_default()
            .counted(report.plan().rows_after());
        let_go(shared, agent, &report).await;
        keep(report);
    }
    Ok(())
}

/// Drops what was removed from memory too, and tells the engine which subagents have gone.
pub(crate) async fn let_go(shared: &Shared, agent: &AgentId, report: &MaintenanceReport) {
    if !report.is_applied() {
        return;
    }
    for file in report.plan().files() {
        shared.sessions.take(shared.storage.log(agent, file.name()).id());
    }
    for row in report.plan().rows().iter().filter(|row| row.key().is_subagent()) {
        let reason = match row.reason() {
            RowReason::Erased => SubagentEnd::Deleted,
            _ => SubagentEnd::Swept,
        };
        if let Err(error) = shared.engines.end_subagent(row.key().as_str(), reason).await {
            tracing::warn!(key = %row.key(), %error, "the engine was not told that a subagent has gone");
        }
    }
}
