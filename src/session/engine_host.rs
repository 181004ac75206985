//! A conversation, as a context engine reaches it.

use std::sync::{Arc, LazyLock};

use turnkeep_compaction::{
    Budget, CompactOptions, CompactionReport, NewCompaction, SessionTarget, Summarizer,
};
use turnkeep_context::{
    CompactOutcome, CustomEntry, EngineError, EngineFuture, EngineHost, Maintained, PastBatch,
    PastCursor, Replacements,
};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, EntryId};

use super::LeasedSession;
use crate::Error;
use crate::store::Past;

impl EngineHost for LeasedSession {
    fn branch(&self) -> &Branch {
        self.branch()
    }

    fn successor(&self) -> Option<SessionTarget> {
        (!self.compactions.is_empty()).then(|| self.as_target())
    }

    fn estimator(&self) -> &Estimator {
        static BEFORE_ANY_REQUEST: LazyLock<Estimator> = LazyLock::new(Estimator::default);
        let of_call = self.call.as_ref().map(|call| &call.estimator);
        of_call.or(self.shared.plugins.estimator.as_ref()).unwrap_or(&BEFORE_ANY_REQUEST)
    }

    fn budget(&self) -> Option<Budget> {
        self.call.as_ref().map(|call| call.budget)
    }

    fn summarizer(&self) -> Option<Arc<dyn Summarizer>> {
        self.shared.plugins.summarizer.clone()
    }

    fn append_custom(&mut self, entry: CustomEntry) -> EngineFuture<'_, EntryId> {
        for_engine(async { Ok(self.append_entry(entry.into_draft()).await?.0) })
    }

    fn compact_built_in(&mut self, options: CompactOptions) -> EngineFuture<'_, CompactOutcome> {
        for_engine(async move {
            let Some(call) = self.call.clone() else {
                return Ok(CompactOutcome::Skipped("no model has been named yet".into()));
            };
            self.summarize_and_commit(&call, &options).await
        })
    }

    fn commit_compaction(
        &mut self,
        compaction: NewCompaction,
    ) -> EngineFuture<'_, CompactionReport> {
        for_engine(self.commit_for_engine(compaction))
    }

    fn rewrite(&mut self, replacements: Replacements) -> EngineFuture<'_, Maintained> {
        for_engine(self.rewrite(replacements))
    }

    fn read_past(&mut self, cursor: PastCursor) -> EngineFuture<'_, PastBatch> {
        for_engine(async move {
            self.reconcile().await?;
            // The cursor counts batches. One that is not the next starts the walk again.
            let wanted = cursor.position();
            let under_way = self.past.take().filter(|(batches_read, _)| *batches_read == wanted);
            let (mut batches_read, mut past) = match under_way {
                Some(under_way) => under_way,
                None => {
                    (0, Past::new(self.log(), &self.log().predecessors(self.row()).await?).await?)
                }
            };
            while let Some(items) = past.next_batch().await? {
                self.lease.progress();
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
