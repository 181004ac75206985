//! The built-in compaction of a session (snapshot, run, commit), and the storing of any summary.

use std::sync::Arc;
use std::time::Duration;

use turnkeep_compaction::internal::{Summarized, preserved};
use turnkeep_compaction::{
    self as compaction, CompactOptions, CompactionReason, CompactionReport, Notice,
};
use turnkeep_context::CompactOutcome;
use turnkeep_context::internal::ModelCall;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{Checkpoint, CheckpointReason, CheckpointSide};
use turnkeep_transcript::Draft;

use super::LeasedSession;
use crate::Error;
use crate::sessions::shared::new_uuid;
use crate::summaries::SummaryRun;
use crate::turn::TurnState;

/// The time for a summariser that has just kept the user waiting in vain. Any fallback follows it.
const LAST_TRY: Duration = Duration::from_secs(1);

impl LeasedSession {
    /// Compacts with the built-in compactor.
    pub(crate) async fn compact(
        &mut self,
        turn: &mut TurnState,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Result<CompactOutcome, Error> {
        let summarized = self.summarize(turn, call, options).await?;
        self.commit(turn, call, summarized).await
    }

    /// Returns the summary for `options`: one that has been written already, or else a new one.
    pub(super) async fn summarize(
        &mut self,
        turn: &mut TurnState,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Result<Summarized, Error> {
        self.reconcile().await?;
        let (cache, facts) = self.planning(call);
        if let Some((summarized, basis)) = turn.supplied_summary.take() {
            let holds = basis == cache.summary_basis(&facts, options.has_author());
            return if holds {
                Ok(summarized)
            } else {
                Err(compaction::Error::HistoryChanged.into())
            };
        }
        match cache.serve_ahead(&facts, &options) {
            Some(ready) => Ok(Summarized::Done(ready)),
            None => {
                let mut run = self.snapshot(turn, call, options);
                if std::mem::take(&mut turn.has_waited_in_vain) {
                    run.settings = run.settings.with_timeout(LAST_TRY);
                }
                Ok(run.run().await?)
            }
        }
    }

    /// Takes the snapshot from which the summary for `options` is written.
    pub(crate) fn snapshot(
        &mut self,
        turn: &TurnState,
        call: &ModelCall,
        options: CompactOptions,
    ) -> SummaryRun {
        let (cache, facts) = self.planning(call);
        SummaryRun {
            task: cache.snapshot(&facts, options, &turn.workspace_instructions),
            session: self.reference(),
            settings: self.shared.config.compaction().clone(),
            estimator: call.estimator().clone(),
            cache: Arc::clone(&self.cached.summaries),
        }
    }

    /// Stores the compactor's summary, if it still covers the history and makes the prompt smaller.
    pub(super) async fn commit(
        &mut self,
        turn: &mut TurnState,
        call: &ModelCall,
        summarized: Summarized,
    ) -> Result<CompactOutcome, Error> {
        let skipped = |reason: &str| Ok(CompactOutcome::Skipped(reason.into()));
        let done = match summarized {
            Summarized::Done(done) => done,
            Summarized::Vetoed => return skipped("the hook vetoed it"),
            Summarized::Nothing => return skipped("there is nothing to compact"),
        };
        // A program that knows nothing of leases may have taken the transcript's lock meanwhile.
        self.cached.journal.mark_stale();
        self.reconcile().await?;
        let (draft, header) = (done.draft(self.branch())?, self.header());
        let (cache, facts) = self.planning(call);
        if !cache.would_shrink(&facts, &draft, &header) {
            return skipped("a summary would be no smaller");
        }
        let report = self.store_compaction(turn, draft, done.report()).await?;
        if !preserved(self.branch()).standing_text().is_empty() {
            self.set_flag(RowFlag::HasPreservedText, true).await?;
        }
        Ok(report.into())
    }

    /// Stores a compaction: its entry, the successor transcript if there is to be one, and the row.
    pub(super) async fn store_compaction(
        &mut self,
        turn: &mut TurnState,
        draft: Draft,
        report: CompactionReport,
    ) -> Result<CompactionReport, Error> {
        let leaf = self.branch().leaf().map(|leaf| leaf.as_str());
        let before = CheckpointSide::new(&self.session_id, None, leaf);
        // The replies that are about to leave the branch are counted while they are at hand.
        self.advance_bill();
        let (entry_id, _) = self.append(draft).await?;
        // The row is about to refer to this entry.
        self.sync().await?;

        let mut report = self.describe_last_compaction(report);
        if self.shared.config.compaction().truncate_after_compaction() {
            // The compaction stands without a successor, and the next one tries again.
            match self.write_successor(turn.call.as_ref(), report.tokens_before()).await {
                Ok(true) => report = report.with_successor(self.as_target()),
                Ok(false) => {}
                Err(error) => {
                    // A move that is half made leaves no branch to go on with.
                    self.reconcile().await?;
                    turn.note_setback(error);
                }
            }
        }
        if let Some(call) = &turn.call {
            report = report.with_tokens_after(self.context_tokens(call));
        }

        let file = self.log().session_file();
        let after = CheckpointSide::new(&self.session_id, Some(&file), Some(entry_id.as_str()));
        let (key, now) = (self.key(), self.shared.now());
        let mut checkpoint =
            Checkpoint::new(&new_uuid(), key, stored_reason(report.reason()), now, before, after)
                .with_tokens(report.tokens_before(), report.tokens_after());
        if let Some(first_kept) = report.first_kept() {
            checkpoint = checkpoint.with_first_kept_entry(first_kept.as_str());
        }
        self.record_in_row(turn, &report, Some(&checkpoint)).await?;
        Ok(report)
    }

    /// Records a compaction that an engine made in a store of its own, and follows it to any successor.
    pub(crate) async fn adopt(
        &mut self,
        turn: &mut TurnState,
        report: &CompactionReport,
    ) -> Result<(), Error> {
        self.cached.prompts.forget_assembly();
        if let Some(target) = report.successor() {
            self.follow_successor(target).await?;
        }
        self.record_in_row(turn, report, None).await
    }

    fn describe_last_compaction(&self, report: CompactionReport) -> CompactionReport {
        let Some(entry) = self.branch().compaction() else { return report };
        let report = report.with_summary(entry.summary().unwrap_or_default());
        let report = entry.details().into_iter().fold(report, CompactionReport::with_details);
        entry.first_kept_entry_id().into_iter().fold(report, CompactionReport::with_first_kept)
    }

    async fn record_in_row(
        &mut self,
        turn: &mut TurnState,
        report: &CompactionReport,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<(), Error> {
        turn.compactions.push(report.clone());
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
