//! Runs summary jobs against the host's summariser.

use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::summarizer::Summarizer;
use crate::summarize::offer::CachedPrefix;
use crate::{Error, Narrative, SummaryCache, SummaryError, SummaryJob, SummaryRequest};

/// A summariser that overflows gets requests of half the size, and again, down to this window.
const SMALLEST_RETRY_WINDOW: u64 = 2_048;
const MOST_HALVINGS: usize = 3;

/// A runner of summary jobs: a summariser with its window and output limit.
#[derive(Clone, Copy)]
pub(super) struct Driver<'a> {
    summarizer: &'a dyn Summarizer,
    window: u64,
    output_limit: Option<u64>,
    cached_prefix: Option<&'a CachedPrefix>,
}

impl<'a> Driver<'a> {
    /// Creates a driver. The chat model's limits are the fallback for those the summariser omits.
    pub(super) fn new(
        summarizer: &'a dyn Summarizer,
        window: u64,
        output_limit: Option<u64>,
    ) -> Self {
        Self {
            summarizer,
            window: summarizer.window().unwrap_or(window),
            output_limit: summarizer.max_output_tokens().or(output_limit),
            cached_prefix: None,
        }
    }

    /// Offers the summariser the chat's cached prompt, unless its window shows it to be another model.
    pub(super) fn offering(self, prefix: Option<&'a CachedPrefix>) -> Self {
        Self { cached_prefix: prefix.filter(|_| self.summarizer.window().is_none()), ..self }
    }

    /// Runs a job, retrying with half the window after an overflow. `make_job` gets the window and
    /// the output limit to plan for.
    pub(super) async fn run(
        mut self,
        cache: &mut SummaryCache,
        make_job: impl Fn(u64, Option<u64>) -> Result<SummaryJob, Error>,
    ) -> Result<Narrative, Error> {
        let mut halvings = 0;
        loop {
            match self.run_once(make_job(self.window, self.output_limit)?, cache).await {
                Err(Error::Summarizer(SummaryError::Overflow))
                    if halvings < MOST_HALVINGS && self.window > SMALLEST_RETRY_WINDOW =>
                {
                    halvings += 1;
                    self.cached_prefix = None;
                    self.window = (self.window / 2).max(SMALLEST_RETRY_WINDOW);
                }
                result => return result,
            }
        }
    }

    async fn run_once(
        self,
        mut job: SummaryJob,
        cache: &mut SummaryCache,
    ) -> Result<Narrative, Error> {
        let ask = |request: SummaryRequest| async move {
            let answer = self.summarizer.summarize(&request).await;
            (request, answer)
        };
        let (mut calls, mut waiting) = (FuturesUnordered::new(), job.requests(cache));
        if let Some(prefix) = self.cached_prefix.filter(|_| !waiting.is_empty()) {
            let offer = Arc::new(job.offer(Arc::clone(prefix)));
            calls
                .push(ask(SummaryRequest { offer: Some(Arc::clone(&offer)), ..waiting.remove(0) }));
            // A summariser that takes the offer does so before it first waits. For any other, the
            // remaining requests start at once.
            let answered = match calls.next().now_or_never() {
                None if offer.is_taken() => calls.next().await,
                answered => answered.flatten(),
            };
            if let Some((request, answer)) = answered {
                job.answer(&request, answer, cache)?;
            }
        }
        loop {
            waiting.extend(job.requests(cache));
            if let Some(narrative) = job.narrative() {
                return Ok(narrative);
            }
            calls.extend(waiting.drain(..).map(ask));
            let (request, answer) =
                calls.next().await.expect("an unfinished job has a request out");
            job.answer(&request, answer, cache)?;
        }
    }
}
