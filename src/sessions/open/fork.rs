//! Starts a thread or a subagent from a copy of its parent's transcript.

use std::time::SystemTime;

use turnkeep_session_store::Row;
use turnkeep_session_store::internal::ParentSize;
use turnkeep_storage::{Lease, Remove};
use turnkeep_transcript::{fork, last_usage};

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::Log;

/// A parent's transcript that is small enough to fork.
pub(crate) struct Parent(Log);

impl Parent {
    pub(crate) async fn if_small_enough(log: Log, row: Row) -> Result<Option<Self>, Error> {
        let Some(end) = log.end().await? else { return Ok(None) };
        let mut size = ParentSize::of(&row);
        if size.needs_transcript() {
            let usage = log.run(last_usage()).await?.and_then(|item| item.message().usage());
            let usage = usage.map_or(0, |usage| usage.prompt().saturating_add(usage.output()));
            size = size.with_transcript(end.len(), usage);
        }
        Ok(size.allows_fork().then_some(Self(log)))
    }

    /// Writes the fork, and points the child's row at it. The caller stores the row afterwards.
    pub(crate) async fn fork_into(
        &self,
        shared: &Shared,
        lease: &Lease,
        row: &mut Row,
        now: SystemTime,
    ) -> Result<(), Error> {
        let id = row.session_id().ok_or_else(|| Error::NoSession { key: lease.key().clone() })?;
        let header =
            shared.header(lease.key(), row, &id, now).with_parent_session(&self.0.session_file());
        let (copied, copy) = self.0.copy(lease, fork(header)).await?;
        let child = copy.keep_as(lease, copied.file_name(), None).await?;
        // An erase removes the parent and then looks for forks, so either it sees this one, or this
        // sees that the parent has gone.
        if self.0.end().await?.is_none() {
            shared
                .backend()
                .remove(Remove::new(lease.agent(), child.name()).with_lease(lease))
                .await?;
            return Ok(());
        }
        row.set_session_file(&child.session_file());
        row.void_context_size();
        Ok(())
    }
}
