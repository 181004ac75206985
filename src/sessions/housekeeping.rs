//! Removing what is old, and mending what is damaged.

use turnkeep_session_store::{AgentId, ArchiveReason, Pass, SessionKey, archive_name};
use turnkeep_storage::{LockLog, MaintenanceReport};
use turnkeep_transcript::{repair, restore_header};

use crate::shared::new_session_id;
use crate::stored::RowCell;
use crate::upkeep::{evict_removed, maintenance};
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

    /// Replaces the session's transcript with one that has a header and none of the damage that
    /// reading works around, and keeps the original as a `bak` archive. Says whether there was
    /// anything to mend. No turn needs this.
    pub async fn repair(&self, key: &SessionKey) -> Result<bool, Error> {
        let found = self.look_up(key).await?;
        self.repair_listed(found.agent(), found.key()).await
    }

    /// [`repair`](Self::repair) for a row as [`rows`](Self::rows) lists it, whose key may be in an
    /// old form or name another agent.
    pub async fn repair_listed(&self, agent: &AgentId, key: &SessionKey) -> Result<bool, Error> {
        let lease = self.shared.lease(agent, key).await?;
        let row = RowCell::read(&self.shared.storage, agent, key).await?;
        let row = row.existing()?;
        let located = self.shared.storage.locate(lease.agent(), lease.key(), row).await?;
        let Some(log) = located else { return Ok(false) };
        self.shared.backend().lock_log(LockLog::new(&lease, log.name())).await?;
        let (now, original_end) = (self.shared.now(), log.end().await?);

        let header =
            self.shared.header(key, row, &row.session_id().unwrap_or_else(new_session_id), now);
        let (lacked_header, with_header) = log.copy(&lease, restore_header(header)).await?;
        let source = if lacked_header { with_header.log() } else { &log };
        let (repaired, mended) = source.copy(&lease, repair()).await?;
        let replacement = match (repaired, lacked_header) {
            (None, false) => None,
            (None, true) => Some(with_header),
            (Some(_), _) => with_header.discard(&lease).await.map(|()| Some(mended))?,
        };
        let is_changed = replacement.is_some();
        if let Some(replacement) = replacement {
            let backup = log.duplicate(&lease).await?;
            backup
                .keep_as(&lease, &archive_name(log.name(), ArchiveReason::Backup, now), None)
                .await?;
            replacement.keep_as(&lease, log.name(), original_end).await?;
        }
        self.shared.backend().release(lease).await?;
        Ok(is_changed)
    }
}
