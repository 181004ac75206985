//! Runs maintenance over the backend, sparing what the host is using.

use parking_lot::MutexGuard;
use turnkeep_context::SubagentEnd;
use turnkeep_session_store::{AgentId, Pass, RowReason, SessionKey};
use turnkeep_storage::{self as storage, Maintenance, MaintenanceReport};

use crate::sessions::shared::Shared;
use crate::{Error, Sessions, trace};

impl Sessions {
    /// Runs a maintenance pass over an agent's sessions, skipping those with a turn under way.
    ///
    /// Finished turns do the routine part by themselves. [`Pass::cleanup`] also archives files that
    /// no row refers to. A file that cannot be removed is among the report's
    /// [`setbacks`](MaintenanceReport::setbacks).
    ///
    /// # Errors
    ///
    /// [`Error::Storage`]. Retry later if it is `Busy` with another pass, or `Unavailable`. A
    /// cleanup is `Refused` if the store is missing or was salvaged within a day, and the message
    /// says what to do.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use std::time::Duration;
    /// use turnkeep::{AgentId, SessionKey, session_store::Pass};
    ///
    /// let agent = AgentId::default();
    /// let hook = SessionKey::hook(&agent, "deploys");
    /// sessions.begin_key(&hook).await?.finish().await?;
    /// clock.advance(Duration::from_secs(31 * 24 * 60 * 60));
    ///
    /// sessions.clean_up(&agent, &Pass::cleanup()).await?;
    /// assert!(sessions.row(&hook).await?.is_none());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn clean_up(&self, agent: &AgentId, pass: &Pass) -> Result<MaintenanceReport, Error> {
        let settings = self.config().maintenance();
        let report = traced(agent, maintenance(&self.shared, agent).run(settings, pass)).await?;
        evict_removed(&self.shared, agent, &report).await;
        Ok(report)
    }

    /// Returns what [`clean_up`](Self::clean_up) would remove now, as a dry run that changes
    /// nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails or a cleanup is `Refused`, as for
    /// [`clean_up`](Self::clean_up).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use std::time::Duration;
    /// use turnkeep::{AgentId, SessionKey, session_store::Pass};
    ///
    /// let agent = AgentId::default();
    /// let hook = SessionKey::hook(&agent, "deploys");
    /// sessions.begin_key(&hook).await?.finish().await?;
    /// clock.advance(Duration::from_secs(31 * 24 * 60 * 60));
    ///
    /// let report = sessions.plan_clean_up(&agent, &Pass::cleanup()).await?;
    /// assert_eq!(report.plan().rows()[0].key(), &hook);
    /// assert!(sessions.row(&hook).await?.is_some());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn plan_clean_up(
        &self,
        agent: &AgentId,
        pass: &Pass,
    ) -> Result<MaintenanceReport, Error> {
        let dry_run = maintenance(&self.shared, agent).with_dry_run(true);
        Ok(dry_run.run(self.config().maintenance(), pass).await?)
    }

    /// Sets whether a session is exempt from this process's maintenance.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use std::time::Duration;
    /// use turnkeep::{AgentId, SessionKey, session_store::Pass};
    ///
    /// let agent = AgentId::default();
    /// let hook = SessionKey::hook(&agent, "deploys");
    /// sessions.begin_key(&hook).await?.finish().await?;
    /// clock.advance(Duration::from_secs(31 * 24 * 60 * 60));
    ///
    /// sessions.set_spared(&hook, true);
    /// sessions.clean_up(&agent, &Pass::cleanup()).await?;
    /// assert!(sessions.row(&hook).await?.is_some());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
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
        if due.cron_retention {
            let report =
                traced(agent, maintenance().expire_cron_runs(cron, settings.mode())).await?;
            schedule().expired_cron_runs(report.plan());
            keep(report).await;
        }
        if due.write_pass {
            let report = traced(agent, maintenance().run(settings, &Pass::write())).await?;
            schedule().passed(report.plan());
            keep(report).await;
        }
        Ok(())
    };
    match passes.await {
        Err(Error::Storage(storage::Error::Busy { .. })) => schedule().postpone(due),
        outcome => outcome?,
    }
    Ok(())
}

/// Evicts removed transcripts from the cache, and tells the engine which subagents have gone.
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
            tracing::warn!(error.type = Error::from(error).kind(), "the engine was not told that a subagent has gone");
        }
    }
}

async fn traced(
    agent: &AgentId,
    pass: impl Future<Output = Result<MaintenanceReport, storage::Error>>,
) -> Result<MaintenanceReport, Error> {
    trace::traced(trace::maintenance(agent), async { Ok(pass.await?) }, trace::maintained).await
}
