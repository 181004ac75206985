//! Runs one compaction: the hook, then the provider, the summariser and the extractive fallback.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::{Either, select};
use serde_json::{Map, Value};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Entry, Item};

use super::author::SummarySpan;
use super::driver::Driver;
use super::extension::{CompactionHook, CompactionProvider, HookVerdict, PendingCompaction};
use super::finished::{Coverage, FinishedCompaction, Summarized, SummarySource};
use super::summarizer::{Extractive, Summarizer};
use super::task::CompactionTask;
use super::written::NewCompaction;
use crate::{
    CompactionReason, CompactionSettings, Error, Plan, Summary, SummaryCache, SummaryError,
};

/// The keys of the details that a summary's author may override, since it knows its own tools.
const FILE_LISTS: [&str; 2] = ["readFiles", "modifiedFiles"];

/// The runner of built-in compaction. It asks the hook, then the selected provider, then the
/// summariser, and last, if there is none or the settings allow, picks excerpts. It stores nothing.
pub struct Compactor {
    /// The compaction settings.
    pub settings: CompactionSettings,
    /// The estimator for the chat model.
    pub estimator: Estimator,
    /// The host's summariser.
    pub summarizer: Option<Arc<dyn Summarizer>>,
    /// The providers, for the settings to select by id.
    pub providers: BTreeMap<String, Arc<dyn CompactionProvider>>,
    /// The hook that is asked first.
    pub hook: Option<Arc<dyn CompactionHook>>,
}

impl Compactor {
    /// Writes a summary for the task's branch.
    ///
    /// When `deadline` completes, whatever is under way is dropped and the compaction times out.
    /// `cache` keeps the finished requests of an attempt that fails, for the next one. Dropping the
    /// future cancels the compaction.
    pub async fn run(
        &self,
        task: CompactionTask,
        cache: &mut SummaryCache,
        deadline: impl Future<Output = ()>,
    ) -> Result<Summarized, Error> {
        let previous_details = task.branch.compaction().and_then(Entry::details);
        let brief = task.brief(&self.settings, &self.estimator, previous_details.as_ref());
        let slots = task.slots(&self.estimator);
        let Some(plan) = Plan::new(&slots, brief) else {
            return Ok(Summarized::Nothing);
        };

        let run = Run { compactor: self, task: &task, plan: &plan };
        run.log_start();
        let result = match run.try_sources_in_order(cache, pin!(deadline)).await {
            Err(Error::NoGain) => Ok(Summarized::Nothing),
            result => result,
        };
        run.log_end(&result);
        if matches!(result, Ok(Summarized::Done(_))) {
            cache.clear();
        }
        result
    }
}

impl fmt::Debug for Compactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Compactor")
            .field("settings", &self.settings)
            .field("providers", &self.providers.keys())
            .finish_non_exhaustive()
    }
}

/// One compaction that has something to summarise.
struct Run<'a> {
    compactor: &'a Compactor,
    task: &'a CompactionTask,
    plan: &'a Plan<'a, Item>,
}

impl Run<'_> {
    async fn try_sources_in_order(
        &self,
        cache: &mut SummaryCache,
        mut deadline: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Summarized, Error> {
        if let Some(hook) = &self.compactor.hook {
            match before(deadline.as_mut(), hook.before_compact(self.pending())).await? {
                HookVerdict::Proceed => {}
                HookVerdict::Veto => return Ok(Summarized::Vetoed),
                HookVerdict::Supply(supplied) => return self.accept(supplied),
            }
        }
        match before(deadline, self.ask_models(cache)).await.flatten() {
            Err(error) if self.falls_back_after(&error) => {
                // Excerpts must not be taken for the model's answers next time.
                let (summary, details) =
                    self.write(&Extractive, &mut SummaryCache::default()).await?;
                Ok(self.done(summary, details, SummarySource::Extractive(error)))
            }
            result => result,
        }
    }

    fn accept(&self, supplied: NewCompaction) -> Result<Summarized, Error> {
        let plan = self.plan.keeping_from(supplied.first_kept_index(&self.task.branch)?)?;
        let summary = plan.finish_as_is(&supplied.summary)?;
        let details = supplied.details.as_ref().and_then(Value::as_object).cloned();
        Ok(Run { plan: &plan, ..*self }.done(
            summary,
            details.unwrap_or_default(),
            SummarySource::Hook,
        ))
    }

    fn falls_back_after(&self, error: &Error) -> bool {
        (self.compactor.settings.extractive_fallback() || *error == Error::NoSummarizer)
            && !matches!(error, Error::NoGain | Error::Summarizer(SummaryError::Cancelled))
    }

    async fn ask_models(&self, cache: &mut SummaryCache) -> Result<Summarized, Error> {
        let mut source = SummarySource::Summarizer;
        if let Some(id) = self.compactor.settings.provider() {
            if let Some(summary) = self.ask_provider(id).await? {
                return Ok(self.done(summary, Map::new(), SummarySource::Provider));
            }
            tracing::warn!(
                provider = id,
                "compaction provider gave no summary; using the summariser"
            );
            source = SummarySource::SummarizerAfterProvider;
        }
        let summarizer = self.compactor.summarizer.as_deref().ok_or(Error::NoSummarizer)?;
        let (summary, details) = self.write(summarizer, cache).await?;
        Ok(self.done(summary, details, source))
    }

    async fn ask_provider(&self, id: &str) -> Result<Option<Summary>, Error> {
        let Some(provider) = self.compactor.providers.get(id) else {
            return Ok(None);
        };
        match provider.summarize(self.pending()).await {
            Ok(text) => Ok(self.plan.finish_with(&text).ok()),
            Err(error @ (SummaryError::Cancelled | SummaryError::Timeout)) => Err(error.into()),
            Err(_) => Ok(None),
        }
    }

    /// Writes the summary, and returns it with what its author adds to the details.
    async fn write(
        &self,
        summarizer: &dyn Summarizer,
        cache: &mut SummaryCache,
    ) -> Result<(Summary, Map<String, Value>), Error> {
        let Self { task, plan, .. } = *self;
        let driver = Driver::new(
            summarizer,
            task.options.order().budget().window(),
            task.model_output_limit,
        );
        let Some(author) = &task.options.author else {
            let is_chat_model = self.compactor.settings.model().is_none();
            let driver = driver.offering(task.cached_prefix.as_ref().filter(|_| is_chat_model));
            let narrative = driver.run(cache, |window, limit| plan.job(window, limit)).await?;
            return Ok((plan.finish(&narrative)?, Map::new()));
        };
        let mut span = SummarySpan {
            plan,
            messages: [plan.history(), plan.turn_prefix()].concat().into_iter().cloned().collect(),
            previous: task.branch.compaction(),
            estimator: &self.compactor.estimator,
            driver,
            cache,
            narrative: None,
        };
        let authored = author.write(&mut span).await?;
        let summary = match span.narrative {
            Some(narrative) => plan.finish(&narrative.with_text(&authored.body))?,
            None => plan.finish_as_is(&authored.body)?,
        };
        Ok((summary, authored.details))
    }

    fn pending(&self) -> PendingCompaction<'_> {
        PendingCompaction {
            plan: self.plan,
            branch: &self.task.branch,
            reason: self.task.options.order().reason(),
            identifier_policy: self.compactor.settings.identifier_policy(),
        }
    }

    fn done(
        &self,
        summary: Summary,
        mut details: Map<String, Value>,
        source: SummarySource,
    ) -> Summarized {
        for (key, value) in summary.details().as_object().into_iter().flatten() {
            if !(FILE_LISTS.contains(&key.as_str()) && details.contains_key(key)) {
                details.insert(key.clone(), value.clone());
            }
        }
        Summarized::Done(FinishedCompaction {
            summary,
            details: details.into(),
            source,
            usage: None,
            reason: self.task.options.order().reason(),
            tokens_before: self.plan.tokens_before(),
            coverage: Coverage::new(&self.task.branch, self.plan.first_kept()),
            seen: (self.task.cached_prefix.is_some())
                .then(|| Coverage::of(&self.task.branch, self.task.branch.entries())),
        })
    }

    fn log_start(&self) {
        let tokens_before = self.plan.tokens_before();
        match self.task.options.order().reason() {
            CompactionReason::Manual => tracing::info!(tokens_before, "manual compaction start"),
            reason => tracing::info!(%reason, tokens_before, "embedded run auto-compaction start"),
        }
    }

    /// Logs the outcome. A host's error text may quote the conversation, so it is not logged.
    fn log_end(&self, result: &Result<Summarized, Error>) {
        match (result, self.task.options.order().reason()) {
            (Ok(Summarized::Done(done)), reason) => {
                let tokens_after = done.summary.tokens_after();
                let is_extractive = matches!(done.source, SummarySource::Extractive(_));
                if reason == CompactionReason::Manual {
                    tracing::info!(tokens_after, is_extractive, "manual compaction complete");
                } else {
                    tracing::info!(%reason, tokens_after, is_extractive, "embedded run auto-compaction complete");
                }
            }
            (Ok(_), reason) => tracing::info!(%reason, "compaction changed nothing"),
            (Err(Error::Summarizer(SummaryError::Failed(_))), reason) => {
                tracing::warn!(%reason, error = "the summariser failed", "compaction failed");
            }
            (Err(error), reason) => tracing::warn!(%reason, %error, "compaction failed"),
        }
    }
}

async fn before<T>(
    deadline: Pin<&mut impl Future<Output = ()>>,
    work: impl Future<Output = T>,
) -> Result<T, Error> {
    match select(pin!(work), deadline).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right(_) => Err(SummaryError::Timeout.into()),
    }
}
