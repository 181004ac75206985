//! Lets one of our engines write a summary's body, and leaves all the rest to the compactor.

use std::fmt;
use std::pin::Pin;

use serde_json::{Map, Value};
use turnkeep_compaction::{CompactionSettings, Error, Narrative, Plan, SummaryCache, Writer};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Entry, Item};

use super::driver::Driver;

pub(crate) type AuthorFuture<'a> =
    Pin<Box<dyn Future<Output = Result<Authored, Error>> + Send + 'a>>;

/// Takes the place of the built-in summary job. After a failure it may be called again, with the
/// extractive summariser behind the span.
pub(crate) trait SummaryAuthor: fmt::Debug + Send + Sync {
    fn write<'a>(&'a self, span: &'a mut SummarySpan<'_>) -> AuthorFuture<'a>;
}

/// A summary's body, and what to add to its details.
#[derive(Debug)]
pub(crate) struct Authored {
    pub(super) body: String,
    pub(super) details: Map<String, Value>,
}

impl Authored {
    pub(crate) fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), details: Map::new() }
    }

    pub(crate) fn with_detail(mut self, key: &str, value: Value) -> Self {
        self.details.insert(key.to_owned(), value);
        self
    }
}

/// The messages that a compaction takes out of view, and the means to summarise them.
pub(crate) struct SummarySpan<'a> {
    pub(super) plan: &'a Plan<'a, Item>,
    pub(super) messages: Vec<Item>,
    pub(super) previous: Option<&'a Entry>,
    pub(super) settings: &'a CompactionSettings,
    pub(super) estimator: &'a Estimator,
    pub(super) driver: Driver<'a>,
    pub(super) cache: &'a mut SummaryCache,
    /// The last summary of the span, which knows the rules that were given in it.
    pub(super) narrative: Option<Narrative>,
}

impl<'a> SummarySpan<'a> {
    pub(crate) fn messages(&self) -> &[Item] {
        &self.messages
    }

    /// The compaction whose summary is now in view.
    pub(crate) fn previous(&self) -> Option<&'a Entry> {
        self.previous
    }

    /// Its summary, less what code added.
    pub(crate) fn previous_body(&self) -> Option<&'a str> {
        self.plan.previous_summary()
    }

    /// The room for the body.
    pub(crate) fn max_tokens(&self) -> u64 {
        self.plan.target_tokens()
    }

    pub(crate) fn estimator(&self) -> &'a Estimator {
        self.estimator
    }

    /// Summarises the span alone, without the previous summary.
    pub(crate) async fn summarize(&mut self, max_tokens: u64) -> Result<String, Error> {
        let (writer, messages, carried) = (self.writer(), &self.messages, self.plan.carried());
        let make_job =
            |window, limit| writer(window, limit).summarize(messages, max_tokens, carried);
        let narrative = self.driver.run(self.cache, make_job).await?;
        Ok(self.narrative.insert(narrative).text().to_owned())
    }

    /// Merges summaries, given oldest first.
    pub(crate) async fn merge(
        &mut self,
        summaries: &[&str],
        max_tokens: u64,
    ) -> Result<String, Error> {
        let writer = self.writer();
        let make_job = |window, limit| writer(window, limit).merge(summaries, max_tokens);
        Ok(self.driver.run(self.cache, make_job).await?.text().to_owned())
    }

    fn writer(&self) -> impl Fn(u64, Option<u64>) -> Writer<'a> + use<'a> {
        let (settings, estimator, focus) = (self.settings, self.estimator, self.plan.focus());
        move |window, output_limit| {
            Writer::new(settings, estimator, window)
                .with_output_limit(output_limit.unwrap_or(u64::MAX))
                .with_focus(focus.unwrap_or_default())
        }
    }
}
