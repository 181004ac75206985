//! Writes summaries from a snapshot, inside a turn or with no lease held.
//!
//! A [`SummaryRun`] borrows nothing. A turn that needs its result awaits it, and otherwise the host
//! runs it in the background ([`ahead`]). Either way a reset or an erase ends it ([`voiding`]).

pub(crate) mod ahead;
mod habit;
mod summarizer;
pub(crate) mod voiding;

use std::sync::Arc;

use futures_lite::future;
use futures_timer::Delay;
use tracing::Instrument;
use turnkeep_compaction::internal::{CompactionTask, Compactor, Summarized};
use turnkeep_compaction::{self as compaction, CompactionSettings, SummaryCache, SummaryError};
use turnkeep_pruning::Estimator;

use crate::session::SessionRef;
use crate::trace;

pub(crate) use habit::BackgroundHabit;
pub(crate) use summarizer::SessionSummarizer;

/// One run of the built-in compactor on a snapshot. It neither reads nor writes the transcript.
pub(crate) struct SummaryRun {
    pub(crate) session: SessionRef,
    pub(crate) task: CompactionTask,
    pub(crate) settings: CompactionSettings,
    pub(crate) estimator: Estimator,
    /// The session's finished requests. A run that finds another using them goes without.
    pub(crate) cache: Arc<async_lock::Mutex<SummaryCache>>,
}

impl SummaryRun {
    /// Writes the summary, unless its time runs out or its session ends first.
    pub(crate) async fn run(self) -> Result<Summarized, compaction::Error> {
        let Self { session, task, settings, estimator, cache } = self;
        let (plugins, summarizer) = (&session.shared.plugins, SessionSummarizer::of(&session));
        let deadline = Delay::new(settings.timeout());
        let compactor = Compactor {
            settings,
            estimator,
            summarizer: summarizer.clone().map(|summarizer| summarizer as _),
            providers: plugins.compaction_providers.iter().cloned().collect(),
            hook: plugins.compaction_hook.clone(),
        };
        let (mut cache, mut spare) = (cache.try_lock(), SummaryCache::default());
        let summary = compactor.run(task, cache.as_deref_mut().unwrap_or(&mut spare), deadline);
        let voided = async {
            voiding::until_ended(&session).await;
            Err(SummaryError::Cancelled.into())
        };
        let span = trace::summarize(&session.id);
        let summarized = future::or(summary, voided).instrument(span.clone()).await;
        summarizer.iter().for_each(|each| trace::usage(&span, each.usage().into_iter().sum()));
        Ok(match (summarized?, summarizer) {
            (Summarized::Done(done), Some(summarizer)) => {
                Summarized::Done(done.with_usage(&summarizer.usage()))
            }
            (summarized, _) => summarized,
        })
    }
}
