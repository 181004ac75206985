//! Runs summary jobs against the host's summariser.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::summarizer::Summarizer;
use crate::{Error, Narrative, SummaryCache, SummaryError, SummaryJob};

/// A summariser that overflows gets requests of half the size, and again, down to this window.
const SMALLEST_RETRY_WINDOW: u64 = 2_048;
const MOST_HALVINGS: usize = 3;

/// A runner of summary jobs: a summariser with its window and output limit.
#[derive(Clone, Copy)]
pub(super) struct Driver<'a> {
    summarizer: &'a dyn Summarizer,
    window: u64,
    output_limit: Option<u64>,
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
        }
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
        let mut calls = FuturesUnordered::new();
        loop {
            calls.extend(job.requests(cache).into_iter().map(|request| async move {
                let answer = self.summarizer.summarize(&request).await;
                (request, answer)
            }));
            let Some((request, answer)) = calls.next().await else {
                return Ok(job.narrative().expect("a job with nothing left to ask is finished"));
            };
            job.answer(&request, answer, cache)?;
        }
    }
}
