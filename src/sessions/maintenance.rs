//! Runs maintenance over the backend, sparing what the host is using.

use parking_lot::MutexGuard;
use turnkeep_context::SubagentEnd;
use turnkeep_session_store::{AgentId, Pass, RowReason, SessionKey};
use turnkeep_storage::{self as storage, Maintenance, MaintenanceReport};

use crate::sessions::shared::Shared;
use crate::{Error, Sessions};

impl Sessions {
    /// Runs a pass of maintenance over an agent's sessions. Those with a turn under way are spared.
    ///
    /// Finished turns do the routine part by themselves. [`Pass::cleanup`] also archives files that
    /// no row refers to, and refuses if the store is missing or has just been salvaged. A file that cannot be removed is among the report's
    /// [`setbacks`](MaintenanceReport::setbacks).
    pub async fn clean_up(&self, agent: &AgentId, pass: &Pass) -> Result<MaintenanceReport, Error> {
        let settings = self.config().maintenance();
        let report = maintenance(&self.shared, agent).run(settings, pass).await?;
        evict_removed(&self.shared, agent, &report).await;
        Ok(report)
    }

    /// What [`clean_up`](Self::clean_up) would remove now. Nothing is changed.
    pub async fn plan_clean_up(
        &self,
        agent: &AgentId,
        pass: &Pass,
    ) -> Result<MaintenanceReport, Error> {
        let dry_run = maintenance(&self.shared, agent).with_dry_run(true);
        Ok(dry_run.run(self.config().maintenance(), pass).await?)
    }

    /// Keeps this process's maintenance away from a session, or lets it back.
    pub fn set_spared(&self, key: &SessionKey, is_spared: bool) {
        let (mut spared, route) = (self.shared.spared_keys.lock(), self.route_key(key));
        for key in [route.key()].into_iter().chain(route.separate_key()) {
            match is_spared {
                true => spared.insert(key.clone()),
                false => spared.remove(key),
            };
        }
    }
}

pub(crate) fn maintenance<'a>(shared: &'a Shared, agent: &'a AgentId) -> Maintenance<'a> {
    Maintenance::new(shared.backend(), agent, shared.now())
        .with_in_use(shared.spared_keys.lock().iter().cloned())
        .with_lock_settings(shared.config.lock())
}

/// Runs the passes that are due, or leaves them to a later turn if another pass is under way. Those
/// that found something join `reports`, even if a later one fails.
pub(crate) async fn after_turn(
    shared: &Shared,
    agent: &AgentId,
    active: &SessionKey,
    reports: &mut Vec<MaintenanceReport>,
) -> Result<(), Error> {
    let (settings, cron) = (shared.config.maintenance(), shared.config.cron());
    let schedule =
        || MutexGuard::map(shared.schedules.lock(), |all| all.entry(agent.clone()).or_default());
    let due = schedule().due(settings, cron, shared.now());
    let passes = async {
        let maintenance = || maintenance(shared, agent).after_turn_of(active.clone());
        let mut keep = async |report: MaintenanceReport| {
            evict_removed(shared, agent, &report).await;
            if !report.plan().is_empty() {
                reports.push(report);
            }
        };
        if due.cron_retention() {
            keep(maintenance().expire_cron_runs(cron, settings.mode()).await?).await;
        }
        if due.write_pass() {
            let report = maintenance().run(settings, &Pass::write()).await?;
            schedule().passed(report.plan());
            keep(report).await;
        }
        Ok(())
    };
    match passes.await {
        Err(storage::Error::Busy { .. }) => schedule().postpone(due),
        outcome => outcome?,
    }
    Ok(())
}

/// Drops what was removed from memory too, and tells the engine which subagents have gone.
pub(crate) async fn evict_removed(shared: &Shared, agent: &AgentId, report: &MaintenanceReport) {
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
