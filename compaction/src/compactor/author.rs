//! Lets an engine write a summary's body, and leaves all the rest to the compactor.

use std::fmt;
use std::pin::Pin;

use serde_json::{Map, Value};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Entry, Item};

use super::driver::Driver;
use crate::{Error, Narrative, Plan, SummaryCache};

/// The future that [`SummaryAuthor::write`] returns.
pub type AuthorFuture<'a> = Pin<Box<dyn Future<Output = Result<Authored, Error>> + Send + 'a>>;

/// An engine's writer of a summary's body, in place of the built-in job. The cut, the hook, the
/// preserved text, the deadline and the commit stay those of built-in compaction.
///
/// After a failure it may be called again, with the extractive summariser behind the span.
///
/// ```
/// use turnkeep::context::{AuthorFuture, Authored, SummaryAuthor, SummarySpan};
///
/// /// Summarises the new messages alone, then merges that with the previous summary.
/// #[derive(Debug)]
/// struct Layered;
///
/// impl SummaryAuthor for Layered {
///     fn write<'a>(&'a self, span: &'a mut SummarySpan<'_>) -> AuthorFuture<'a> {
///         Box::pin(async move {
///             let limit = span.max_tokens();
///             let mut body = span.summarize(limit).await?;
///             if let Some(previous) = span.previous_body() {
///                 body = span.merge(&[previous, &body], limit).await?;
///             }
///             Ok(Authored::new(body))
///         })
///     }
/// }
/// ```
pub trait SummaryAuthor: fmt::Debug + Send + Sync {
    /// Writes a body of at most [`SummarySpan::max_tokens`], to replace the previous one.
    ///
    /// # Errors
    ///
    /// Any error fails the compaction, unless the settings allow the extractive fallback. Pass on
    /// those of [`SummarySpan::summarize`] and [`SummarySpan::merge`].
    fn write<'a>(&'a self, span: &'a mut SummarySpan<'_>) -> AuthorFuture<'a>;
}

/// The result of a [`SummaryAuthor`]: a summary's body, and what to add to its details.
#[derive(Debug)]
pub struct Authored {
    pub(super) body: String,
    pub(super) details: Map<String, Value>,
}

impl Authored {
    /// Creates a body with no details.
    pub fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), details: Map::new() }
    }

    /// Stores `value` under `key` in the compaction's details.
    #[must_use]
    pub fn with_detail(mut self, key: &str, value: Value) -> Self {
        self.details.insert(key.to_owned(), value);
        self
    }
}

/// The messages that a compaction takes out of view, and the means to summarise them.
pub struct SummarySpan<'a> {
    pub(super) plan: &'a Plan<'a, Item>,
    pub(super) messages: Vec<Item>,
    pub(super) previous: Option<&'a Entry>,
    pub(super) estimator: &'a Estimator,
    pub(super) driver: Driver<'a>,
    pub(super) cache: &'a mut SummaryCache,
    /// The last summary of the span, which knows the rules that were given in it.
    pub(super) narrative: Option<Narrative>,
}

impl<'a> SummarySpan<'a> {
    /// Returns the messages to summarise, with their entry ids.
    pub fn messages(&self) -> &[Item] {
        &self.messages
    }

    /// Returns the compaction entry whose summary is now in view.
    pub fn previous(&self) -> Option<&'a Entry> {
        self.previous
    }

    /// Returns the previous summary's body, without the lists and the preserved text.
    pub fn previous_body(&self) -> Option<&'a str> {
        self.plan.previous_summary()
    }

    /// Returns the token limit for the body.
    pub fn max_tokens(&self) -> u64 {
        self.plan.target_tokens()
    }

    /// Returns the estimator that the body is measured with.
    pub fn estimator(&self) -> &'a Estimator {
        self.estimator
    }

    /// Summarises the span alone, without the previous summary.
    ///
    /// # Errors
    ///
    /// [`Error::Summarizer`] or [`Error::BadSummary`] if the summariser gives no usable answer, and
    /// [`Error::WindowTooSmall`] if no request fits its window.
    pub async fn summarize(&mut self, max_tokens: u64) -> Result<String, Error> {
        let Self { plan, ref messages, .. } = *self;
        let make_job = |window, limit| {
            plan.job_builder(window, limit).summarize(messages, max_tokens, plan.preserved())
        };
        let narrative = self.driver.run(self.cache, make_job).await?;
        Ok(self.narrative.insert(narrative).text().to_owned())
    }

    /// Merges summaries, given oldest first, into one.
    ///
    /// # Errors
    ///
    /// The same as for [`Self::summarize`].
    pub async fn merge(&mut self, summaries: &[&str], max_tokens: u64) -> Result<String, Error> {
        let make_job =
            |window, limit| self.plan.job_builder(window, limit).merge(summaries, max_tokens);
        Ok(self.driver.run(self.cache, make_job).await?.text().to_owned())
    }
}

impl fmt::Debug for SummarySpan<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("SummarySpan");
        fields.field("messages", &self.messages.len()).finish_non_exhaustive()
    }
}
