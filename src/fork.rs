//! Starts a thread or a subagent from a copy of its parent's transcript.

use std::time::SystemTime;

use turnkeep_session_store::{ParentSize, Row};
use turnkeep_storage::Lease;
use turnkeep_transcript::{Header, fork, last_usage};

use crate::Error;
use crate::shared::Shared;
use crate::stored::Log;

/// A transcript that may be forked.
pub(crate) struct Parent(Log);

impl Parent {
    pub(crate) async fn if_small_enough(log: Log, row: Row) -> Result<Option<Self>, Error> {
        let Some(end) = log.end().await? else { return Ok(None) };
        let mut size = ParentSize::of(&row);
        if size.needs_transcript() {
            let usage = log.run(last_usage()).await?.and_then(|item| item.message().usage());
            let usage = usage.map_or(0, |usage| usage.prompt().saturating_add(usage.output()));
            size = size.with_transcript_bytes(end.len()).with_last_usage(usage);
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
        let header = Header::new(id.as_str(), &shared.workspace, now)
            .with_parent_session(&self.0.session_file());
        let (copied, copy) = self.0.copy(lease, fork(header)).await?;
        row.set_session_file(&copy.keep_as(lease, copied.file_name(), None).await?.session_file());
        row.void_context_size();
        Ok(())
    }
}
