//! The view of a leased session that a context engine gets for one call.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use turnkeep_compaction::internal::preserved;
use turnkeep_compaction::{
    Budget, CompactOptions, CompactionReason, CompactionReport, NewCompaction, SessionTarget,
    Summarizer,
};
use turnkeep_context::internal::ModelCall;
use turnkeep_context::{
    CompactOutcome, CustomEntry, EngineError, EngineFuture, EngineHost, Maintained, PastBatch,
    PastCursor, Replacements,
};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, EntryId};

use super::LeasedSession;
use crate::Error;
use crate::store::Past;
use crate::summaries::SessionSummarizer;
use crate::turn::TurnState;

/// The [`EngineHost`] of one engine call.
pub(crate) struct EngineView<'a> {
    session: &'a mut LeasedSession,
    turn: &'a mut TurnState,
    /// The reason that is stored with a summary of the engine's. It may compact of its own accord.
    reason: CompactionReason,
    /// Set while a compaction is being stored, which the call's timeout must not cut short.
    is_committing: Option<&'a AtomicBool>,
    /// The engine's walk through the past, and how many batches it has had.
    past: Option<(u64, Past)>,
}

/// A guard that keeps the flag of a commit set until the commit ends or is dropped.
struct Committing<'a>(&'a AtomicBool);

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

impl<'a> EngineView<'a> {
    pub(crate) fn new(session: &'a mut LeasedSession, turn: &'a mut TurnState) -> Self {
        Self { session, turn, reason: CompactionReason::Threshold, is_committing: None, past: None }
    }

    /// Makes this the view of a compaction that was ordered for `reason`.
    pub(crate) fn compacting(
        self,
        reason: CompactionReason,
        is_committing: &'a AtomicBool,
    ) -> Self {
        Self { reason, is_committing: Some(is_committing), ..self }
    }

    fn begin_commit(&self) -> Option<Committing<'a>> {
        self.is_committing.inspect(|flag| flag.store(true, Ordering::Relaxed)).map(Committing)
    }
}

impl EngineHost for EngineView<'_> {
    fn branch(&self) -> &Branch {
        self.session.branch()
    }

    fn successor(&self) -> Option<SessionTarget> {
        (!self.turn.compactions.is_empty()).then(|| self.session.as_target())
    }

    fn estimator(&self) -> &Estimator {
        static BEFORE_ANY_REQUEST: LazyLock<Estimator> = LazyLock::new(Estimator::default);
        let of_call = self.turn.call.as_ref().map(ModelCall::estimator);
        of_call.or(self.session.shared.plugins.estimator.as_ref()).unwrap_or(&BEFORE_ANY_REQUEST)
    }

    fn budget(&self) -> Option<Budget> {
        self.turn.call.as_ref().map(ModelCall::budget)
    }

    fn summarizer(&self) -> Option<Arc<dyn Summarizer>> {
        Some(SessionSummarizer::of(&self.session.reference())?)
    }

    fn append_custom(&mut self, entry: CustomEntry) -> EngineFuture<'_, EntryId> {
        for_engine(async { Ok(self.session.append(entry.into_draft()).await?.0) })
    }

    fn compact_built_in(&mut self, options: CompactOptions) -> EngineFuture<'_, CompactOutcome> {
        for_engine(async move {
            let Some(call) = self.turn.call.clone() else {
                return Ok(CompactOutcome::Skipped("no model has been named yet".into()));
            };
            let summarized = self.session.summarize(self.turn, &call, options).await?;
            let _committing = self.begin_commit();
            self.session.commit(self.turn, &call, summarized).await
        })
    }

    fn commit_compaction(
        &mut self,
        compaction: NewCompaction,
    ) -> EngineFuture<'_, CompactionReport> {
        for_engine(async move {
            let _committing = self.begin_commit();
            self.session.reconcile().await?;
            let tokens_before = match &self.turn.call {
                Some(call) => self.session.context_tokens(call),
                None => self.estimator().messages(self.branch().items()),
            };
            let draft = compaction.into_draft(self.branch(), tokens_before)?;
            let report = CompactionReport::new(tokens_before).with_reason(self.reason);
            // An engine knows nothing of pins, so they are stored again after its summary.
            let preserved = preserved(self.branch());
            let report = self.session.store_compaction(self.turn, draft, report).await?;
            self.session.restore_pins(preserved).await.map(|()| report)
        })
    }

    fn rewrite(&mut self, replacements: Replacements) -> EngineFuture<'_, Maintained> {
        for_engine(self.session.rewrite(replacements))
    }

    fn read_past(&mut self, cursor: PastCursor) -> EngineFuture<'_, PastBatch> {
        for_engine(async move {
            self.session.reconcile().await?;
            // The cursor counts batches. One that is not the next starts the walk again.
            let (wanted, log) = (cursor.position(), self.session.log());
            let under_way = self.past.take().filter(|(batches_read, _)| *batches_read == wanted);
            let (mut batches_read, mut past) = match under_way {
                Some(under_way) => under_way,
                None => (0, Past::new(log, &log.predecessors(&self.session.row).await?).await?),
            };
            while let Some(items) = past.next_batch().await? {
                self.session.lease.progress();
                batches_read += 1;
                if batches_read > wanted {
                    self.past = Some((batches_read, past));
                    return Ok(PastBatch::new(items, Some(PastCursor::new(batches_read))));
                }
            }
            Ok(PastBatch::new(Vec::new(), None))
        })
    }
}

/// Marks our errors as not the engine's own, so that they do not quarantine it.
fn for_engine<'a, T>(
    work: impl Future<Output = Result<T, Error>> + Send + 'a,
) -> EngineFuture<'a, T> {
    Box::pin(async {
        work.await.map_err(|error| match error {
            Error::Compaction(error) => EngineError::summarizer(error),
            error => EngineError::host(error),
        })
    })
}
