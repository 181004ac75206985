//! Commits a compaction: its entry, the successor transcript if there is to be one, and the row.

use std::sync::atomic::Ordering;

use futures_timer::Delay;
use turnkeep_compaction::internal::{CompactionTask, Summarized, preserved};
use turnkeep_compaction::{
    CompactOptions, CompactionReason, CompactionReport, NewCompaction, Notice, SessionTarget,
};
use turnkeep_context::{CompactOutcome, EngineHost};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{Checkpoint, CheckpointReason, CheckpointSide, Row, SessionId};
use turnkeep_storage::LockLog;
use turnkeep_transcript::{Branch, CommitStatus, Draft, bare_successor, successor};

use super::{Call, LeasedSession, Successor};
use crate::Error;
use crate::sessions::shared::{new_session_id, new_uuid};
use crate::store::Journal;

impl LeasedSession {
    pub(super) async fn summarize_and_commit(
        &mut self,
        call: &Call,
        options: &CompactOptions,
    ) -> Result<CompactOutcome, Error> {
        self.reconcile().await?;
        let (shown, size) = (self.shown(call), self.measure(call));
        let live = &mut self.live.state;
        let task = CompactionTask {
            branch: live.journal.branch().clone(),
            shown,
            options: options.clone(),
            tokens_before: Some(size.context().total()),
            workspace_instructions: self.instructions.clone().unwrap_or_default(),
            model_output_limit: call.request.model().max_output_tokens(),
        };
        let compactor = self.shared.compactor(&call.estimator);
        let deadline = Delay::new(self.shared.config.compaction().timeout());
        let done = match compactor.run(task, &mut live.summaries, deadline).await? {
            Summarized::Done(done) => done,
            Summarized::Vetoed => {
                return Ok(CompactOutcome::Skipped("the hook vetoed it".into()));
            }
            _ => {
                return Ok(CompactOutcome::Skipped("there is nothing to compact".into()));
            }
        };

        // A program that knows nothing of leases may have taken the transcript's lock meanwhile.
        self.live.state.journal.mark_stale();
        self.reconcile().await?;
        let (draft, report) = (done.draft(self.branch())?, done.report());
        if !self.would_shrink(call, &draft) {
            return Ok(CompactOutcome::Skipped("a summary would be no smaller".into()));
        }
        let report = self.commit(draft, report).await?;
        if !preserved(self.branch()).standing_text().is_empty() {
            self.note_carrying().await?;
        }
        Ok(report.into())
    }

    /// The plan weighs what it summarises as it is stored. Some of that is never sent, such as a
    /// reply that broke off, and cuts of what is kept may ease, so only the prompts can be compared.
    fn would_shrink(&mut self, call: &Call, compaction: &Draft) -> bool {
        let (mut branch, now) = (self.branch().clone(), self.shared.now());
        let header = self.shared.header(self.key(), self.row(), &self.session_id, now);
        let staged = branch.stage([compaction.clone()], now, &header);
        if !staged.is_ok_and(|batch| branch.commit(batch) == CommitStatus::Current) {
            return true;
        }
        let before = self.branch().repaired().into_owned();
        self.message_tokens(call, &branch.repaired()) < self.message_tokens(call, &before)
    }

    /// Commits a summary that an engine wrote, which knows nothing of pins.
    pub(super) async fn commit_for_engine(
        &mut self,
        compaction: NewCompaction,
    ) -> Result<CompactionReport, Error> {
        self.reconcile().await?;
        let tokens_before = match self.call.clone() {
            Some(call) => self.measure(&call).context().total(),
            None => self.estimator().messages(self.branch().items()),
        };
        let draft = compaction.into_draft(self.branch(), tokens_before)?;
        let reason = self.compacting_for.unwrap_or(CompactionReason::Threshold);
        let preserved = preserved(self.branch());
        let report =
            self.commit(draft, CompactionReport::new(tokens_before).with_reason(reason)).await?;
        self.restore_pins(preserved).await.map(|()| report)
    }

    pub(super) fn as_target(&self) -> SessionTarget {
        SessionTarget::new(self.session_id.as_str()).with_file(self.log().session_file())
    }

    async fn commit(
        &mut self,
        draft: Draft,
        report: CompactionReport,
    ) -> Result<CompactionReport, Error> {
        self.is_committing.store(true, Ordering::Relaxed);
        let stored = self.store_compaction(draft, report).await;
        self.is_committing.store(false, Ordering::Relaxed);
        stored
    }

    async fn store_compaction(
        &mut self,
        draft: Draft,
        report: CompactionReport,
    ) -> Result<CompactionReport, Error> {
        let mut before = CheckpointSide::new(&self.session_id);
        if let Some(leaf) = self.branch().leaf() {
            before = before.with_entry(leaf.as_str());
        }
        let (entry_id, _) = self.append_entry(draft).await?;
        // The row is about to refer to this entry.
        self.sync().await?;

        let mut report = self.describe_last_compaction(report);
        if self.shared.config.compaction().truncate_after_compaction() {
            // The compaction stands without a successor, and the next one tries again.
            match self.write_successor(report.tokens_before()).await {
                Ok(true) => report = report.with_successor(self.as_target()),
                Ok(false) => {}
                Err(error) => {
                    // A move that is half made leaves no branch to go on with.
                    self.reconcile().await?;
                    self.note_setback(error);
                }
            }
        }
        if let Some(call) = self.call.clone() {
            report = report.with_tokens_after(self.measure(&call).context().total());
        }

        let after = CheckpointSide::new(&self.session_id)
            .with_file(&self.log().session_file())
            .with_entry(entry_id.as_str());
        let (key, now) = (self.key(), self.shared.now());
        let mut checkpoint =
            Checkpoint::new(&new_uuid(), key, stored_reason(report.reason()), now, before, after)
                .with_tokens(report.tokens_before(), report.tokens_after());
        if let Some(first_kept) = report.first_kept() {
            checkpoint = checkpoint.with_first_kept_entry(first_kept.as_str());
        }
        self.count_compaction(&report, Some(&checkpoint)).await?;
        Ok(report)
    }

    /// Follows a compaction that an engine made in a store of its own.
    pub(crate) async fn adopt(&mut self, report: &CompactionReport) -> Result<(), Error> {
        self.assembled = None;
        if let Some(target) = report.successor()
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
            let preserved = preserved(self.branch());
            self.successor = Some(Successor { session_id, log });
            self.reconcile().await?;
            if self::preserved(self.branch()).standing_text() != preserved.standing_text() {
                self.restore_pins(preserved).await?;
            }
        }
        self.count_compaction(report, None).await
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

    async fn write_successor(&mut self, tokens_before: u64) -> Result<bool, Error> {
        let session_id = new_session_id();
        let header = self
            .shared
            .header(self.key(), self.row(), &session_id, self.shared.now())
            .with_parent_session(&self.log().session_file());
        let (mut copied, mut copy) =
            self.log().copy(&self.lease, successor(header.clone())).await?;
        if copied.is_some()
            && self.undoes_compaction(&copy.log().run(Branch::resume()).await?, tokens_before)
        {
            copy.discard(&self.lease).await?;
            (copied, copy) = self.log().copy(&self.lease, bare_successor(header)).await?;
        }
        let Some(copied) = copied else { return Ok(false) };
        let log = copy.keep_as(&self.lease, copied.file_name(), None).await?;
        self.successor = Some(Successor { session_id, log });
        self.reconcile().await.map(|()| true)
    }

    /// A successor brings the last summarised reply and its results back into view.
    fn undoes_compaction(&mut self, successor: &Branch, tokens_before: u64) -> bool {
        let Some(call) = self.call.clone() else { return false };
        let compacted = self.branch().repaired().into_owned();
        let regained = (self.message_tokens(&call, &successor.repaired()))
            .saturating_sub(self.message_tokens(&call, &compacted));
        let after = self.measure(&call).context().total();
        regained > call.budget.regainable(tokens_before, after)
    }

    fn describe_last_compaction(&self, report: CompactionReport) -> CompactionReport {
        let Some(entry) = self.branch().compaction() else { return report };
        let report = report.with_summary(entry.summary().unwrap_or_default());
        let report = entry.details().into_iter().fold(report, CompactionReport::with_details);
        entry.first_kept_entry_id().into_iter().fold(report, CompactionReport::with_first_kept)
    }

    async fn count_compaction(
        &mut self,
        report: &CompactionReport,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<(), Error> {
        self.compactions.push(report.clone());
        let (reason, is_automatic) =
            (stored_reason(report.reason()), report.reason() != CompactionReason::Manual);
        let has_sections = !self.shared.config.compaction().post_compaction_sections().is_empty();
        let now = self.shared.now();
        self.update_row(|row| {
            row.record_compaction(reason, report.tokens_after(), now);
            if let Some(checkpoint) = checkpoint {
                row.add_checkpoint(checkpoint);
            }
            if has_sections && is_automatic {
                row.set_flag(RowFlag::ReminderDue, true);
            }
            Ok(())
        })
        .await?;
        if is_automatic && self.row().verbose_level().is_some_and(|level| level != "off") {
            self.notify(Notice::Verbose {
                count: self.row().compaction_count().unwrap_or_default(),
            });
        }
        Ok(())
    }

    pub(crate) fn notify(&self, notice: Notice) {
        if let Some(listener) = &self.shared.plugins.notice_listener {
            listener(self.key(), notice);
        }
    }
}

fn stored_reason(reason: CompactionReason) -> CheckpointReason {
    match reason {
        CompactionReason::Manual => CheckpointReason::Manual,
        CompactionReason::Overflow => CheckpointReason::Overflow,
        CompactionReason::Timeout => CheckpointReason::Timeout,
        _ => CheckpointReason::Threshold,
    }
}
