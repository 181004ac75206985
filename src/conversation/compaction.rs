//! Commits a compaction: its entry, the successor transcript if there is to be one, and the row.

use futures_timer::Delay;
use turnkeep_compaction::{self as compaction, Reason};
use turnkeep_context::{
    CompactOptions, CompactOutcome, CompactResult, CompactionResult, CompactionTask, SessionTarget,
    SummarySource,
};
use turnkeep_session_store::{Checkpoint, CheckpointSide, CompactionReason, Row, SessionId};
use turnkeep_storage::LockLog;
use turnkeep_transcript::{Draft, EntryId, Header, successor};

use super::{Call, Conversation};
use crate::Error;
use crate::shared::{new_session_id, new_uuid};
use crate::stored::{Journal, Log};

/// The row's flag that the next turn is to be reminded of the workspace's rules.
pub(crate) const REMINDER_FIELD: &str = "turnkeepReminderDue";

/// A compaction that was committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompactionReport {
    reason: Reason,
    tokens_before: u64,
    tokens_after: Option<u64>,
    summary: Option<String>,
    source: Option<SummarySource>,
    rules_left_out: usize,
    omitted_messages: usize,
}

impl CompactionReport {
    /// What set it off.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The size of the context before.
    pub fn tokens_before(&self) -> u64 {
        self.tokens_before
    }

    /// The size after, unless an engine compacted and did not say.
    pub fn tokens_after(&self) -> Option<u64> {
        self.tokens_after
    }

    /// The summary, unless an engine keeps it to itself.
    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// Who wrote the summary, which shows any fallback. `None` if an engine did all the work.
    pub fn source(&self) -> Option<&SummarySource> {
        self.source.as_ref()
    }

    /// How many of the user's standing rules had no room in the summary's text.
    pub fn rules_left_out(&self) -> usize {
        self.rules_left_out
    }

    /// How many very large messages the summariser failed on, and so never read.
    pub fn omitted_messages(&self) -> usize {
        self.omitted_messages
    }
}

/// The session that the conversation is moving to.
pub(super) struct Successor {
    session_id: SessionId,
    log: Log,
}

impl Successor {
    pub(super) fn session_id(&self) -> &SessionId {
        &self.session_id
    }
}

impl Conversation {
    pub(super) async fn summarize_and_commit(
        &mut self,
        call: &Call,
        options: &CompactOptions,
    ) -> Result<CompactOutcome, Error> {
        self.settle().await?;
        let (shown, size) = (self.shown(call), self.measure(call));
        let live = &mut self.live.state;
        let mut task = CompactionTask::new(live.journal.branch(), options.order())
            .with_shown(&shown)
            .with_tokens_before(size.context().total());
        if let Some(instructions) = &self.instructions {
            task = task.with_agents_md(instructions);
        }
        if let Some(limit) = call.request.model().max_output_tokens() {
            task = task.with_model_output_limit(limit);
        }
        let compactor = self.shared.compactor(&call.estimator);
        let deadline = Delay::new(self.shared.config.compaction().timeout());
        let done =
            match compactor.compact(options.shape(task), &mut live.summaries, deadline).await? {
                CompactionResult::Done(done) => done,
                CompactionResult::Vetoed => {
                    return Ok(CompactOutcome::Skipped("the hook vetoed it".into()));
                }
                CompactionResult::Nothing => {
                    return Ok(CompactOutcome::Skipped("there is nothing to compact".into()));
                }
            };

        // A program that knows nothing of leases may have taken the transcript's lock meanwhile.
        self.live.state.journal.doubt();
        self.settle().await?;
        let result = self.commit(done.draft(self.branch())?, options.order().reason()).await?;
        if let Some(report) = self.compactions.last_mut() {
            report.source = Some(done.source().clone());
            report.rules_left_out = done.rules_left_out();
            report.omitted_messages = done.omitted_messages();
        }
        Ok(result.into())
    }

    pub(super) fn check_on_branch(&self, first_kept: Option<&EntryId>) -> Result<(), Error> {
        let is_on_branch = |id| self.branch().entries().iter().any(|entry| entry.id() == id);
        if first_kept.is_none_or(is_on_branch) {
            return Ok(());
        }
        Err(compaction::Error::HistoryChanged.into())
    }

    pub(super) async fn commit(
        &mut self,
        draft: Draft,
        reason: Reason,
    ) -> Result<CompactResult, Error> {
        let mut before = CheckpointSide::new(&self.session_id);
        if let Some(leaf) = self.branch().leaf() {
            before = before.with_entry(leaf.as_str());
        }
        let (entry_id, _) = self.append_entry(draft).await?;
        // The row is about to refer to this entry.
        self.sync().await?;

        let mut result = self.describe_last_compaction();
        if self.shared.config.compaction().truncate_after_compaction()
            && self.write_successor().await?
        {
            let target = SessionTarget::new(self.session_id.as_str());
            result = result.with_successor(target.with_file(self.log().session_file()));
        }
        if let Some(call) = self.call.clone() {
            result = result.with_tokens_after(self.measure(&call).context().total());
        }

        let after = CheckpointSide::new(&self.session_id)
            .with_file(&self.log().session_file())
            .with_entry(entry_id.as_str());
        let (key, now) = (self.key(), self.shared.now());
        let mut checkpoint =
            Checkpoint::new(&new_uuid(), key, stored_reason(reason), now, before, after)
                .with_tokens(result.tokens_before(), result.tokens_after())
                .with_summary(result.summary().unwrap_or_default());
        if let Some(first_kept) = result.first_kept() {
            checkpoint = checkpoint.with_first_kept_entry(first_kept.as_str());
        }
        self.count_compaction(&result, reason, Some(&checkpoint)).await?;
        Ok(result)
    }

    /// Follows a compaction that an engine made in a store of its own.
    pub(crate) async fn adopt(
        &mut self,
        result: &CompactResult,
        reason: Reason,
    ) -> Result<(), Error> {
        if let Some(target) = result.successor()
            && target.session_id() != self.session_id.as_str()
        {
            let session_id = SessionId::parse(target.session_id())?;
            let mut row = Row::default();
            row.set("sessionId", &session_id)?;
            if let Some(file) = target.file() {
                row.set_session_file(file);
            }
            let log = self.shared.storage.locate(self.lease.agent(), self.key(), &row).await?;
            let log = log.ok_or_else(|| Error::NoSession { key: self.key().clone() })?;
            self.successor = Some(Successor { session_id, log });
            self.settle().await?;
        }
        self.count_compaction(result, reason, None).await
    }

    /// Points the row at the successor, then the journal. Either step can be repeated.
    pub(super) async fn move_to_successor(&mut self) -> Result<(), Error> {
        let Some(Successor { session_id, log }) = &self.successor else { return Ok(()) };
        let (session_id, log, replaced) = (session_id.clone(), log.clone(), self.log().clone());
        self.shared.backend().lock_log(LockLog::new(&self.lease, log.name())).await?;
        self.update_row(|row| {
            if row.session_id().as_ref() != Some(&session_id) {
                row.move_to_successor(&session_id, &log.session_file(), replaced.name());
            }
            Ok(())
        })
        .await?;
        self.live.state.journal = Journal::new(log);
        (self.session_id, self.successor) = (session_id, None);
        Ok(())
    }

    async fn write_successor(&mut self) -> Result<bool, Error> {
        let session_id = new_session_id();
        let header = Header::new(session_id.as_str(), &self.shared.workspace, self.shared.now())
            .with_parent_session(&self.log().session_file());
        let (copied, copy) = self.log().copy(&self.lease, successor(header)).await?;
        let Some(copied) = copied else { return Ok(false) };
        let log = copy.keep_as(&self.lease, copied.file_name(), None).await?;
        self.successor = Some(Successor { session_id, log });
        self.settle().await.map(|()| true)
    }

    fn describe_last_compaction(&self) -> CompactResult {
        let Some(entry) = self.branch().compaction() else { return CompactResult::default() };
        let result = CompactResult::new(entry.tokens_before().unwrap_or_default())
            .with_summary(entry.summary().unwrap_or_default());
        let result = entry.details().into_iter().fold(result, CompactResult::with_details);
        entry.first_kept_entry_id().into_iter().fold(result, CompactResult::with_first_kept)
    }

    async fn count_compaction(
        &mut self,
        result: &CompactResult,
        reason: Reason,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<(), Error> {
        self.compactions.push(CompactionReport {
            reason,
            tokens_before: result.tokens_before(),
            tokens_after: result.tokens_after(),
            summary: result.summary().map(str::to_owned),
            source: None,
            rules_left_out: 0,
            omitted_messages: 0,
        });
        let has_sections = !self.shared.config.compaction().post_compaction_sections().is_empty();
        let now = self.shared.now();
        self.update_row(|row| {
            row.record_compaction(stored_reason(reason), result.tokens_after(), now);
            if let Some(checkpoint) = checkpoint {
                row.add_checkpoint(checkpoint);
            }
            if has_sections && reason != Reason::Manual {
                row.set(REMINDER_FIELD, true)?;
            }
            Ok(())
        })
        .await
    }
}

fn stored_reason(reason: Reason) -> CompactionReason {
    match reason {
        Reason::Manual => CompactionReason::Manual,
        Reason::Overflow => CompactionReason::Overflow,
        Reason::Timeout => CompactionReason::Timeout,
        _ => CompactionReason::Threshold,
    }
}
