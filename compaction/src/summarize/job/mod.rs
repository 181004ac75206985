//! The staged summariser: a state machine that hands out requests and takes answers.

mod budget;
mod builder;
mod cache;
mod chain;
#[cfg(test)]
mod tests;
mod whole;

pub(crate) use builder::{JobBuilder, SummaryInput};
pub use cache::SummaryCache;

use turnkeep_transcript::StopReason;

use self::budget::RequestBudget;
use self::chain::{ChainInput, State, SummaryChain};
use crate::error::{Error, SummaryError};
use crate::summarize::exchange::{SummaryReply, SummaryRequest};
use crate::summarize::narrative::Narrative;
use crate::text::fit_summary;

/// A state machine that produces the requests for one summary and takes their answers.
///
/// Take [`requests`](Self::requests), send them in any order or all at once, give each
/// [`answer`](Self::answer) back, and repeat until there is a [`narrative`](Self::narrative). Each
/// request fits the summariser's window. One that fails, or whose answer is blank, cut off or huge,
/// is handed out again, three times in all.
#[derive(Debug)]
pub struct SummaryJob {
    frame: RequestBudget,
    /// A chain's inputs come before it.
    chains: Vec<SummaryChain>,
    history: ChainInput,
    turn_prefix: Option<ChainInput>,
    rules: Vec<String>,
    target_tokens: u64,
    max_tokens: u64,
    /// The answer to an offer, which stands for those of all the chains.
    whole: Option<Narrative>,
    failure: Option<Error>,
}

impl SummaryJob {
    /// Returns the requests that can be sent now and have not been handed out. None depends on
    /// another.
    pub fn requests(&mut self, cache: &SummaryCache) -> Vec<SummaryRequest> {
        let mut requests = Vec::new();
        if self.failure.is_some() || self.whole.is_some() {
            return requests;
        }
        for index in 0..self.chains.len() {
            if let Some(leads) = self.leads_to_start(index) {
                self.chains[index].start(&leads, &self.frame, cache);
            }
            let chain = &mut self.chains[index];
            if chain.state == State::Ready {
                requests.push(chain.request(index, &self.frame, &self.rules));
            }
        }
        requests
    }

    /// Records the outcome of a request.
    ///
    /// # Errors
    ///
    /// [`Error::Summarizer`] or [`Error::BadSummary`] once a request has no retry left. The job is
    /// then over, and nothing may be stored.
    pub fn answer(
        &mut self,
        request: &SummaryRequest,
        answer: Result<SummaryReply, SummaryError>,
        cache: &mut SummaryCache,
    ) -> Result<(), Error> {
        let index = request.chain;
        let is_asked = self.chains.get(index).is_some_and(|chain| chain.state == State::Asked);
        match answer {
            _ if self.failure.is_some() || !is_asked => {}
            // If it cannot be used, the requests that quote the history are made after all.
            Ok(reply) if reply.is_whole && reply.stop_reason() != StopReason::Aborted => {
                self.whole = self.read_whole(&reply).ok();
                self.chains[index].state = State::Ready;
            }
            answer => {
                self.failure = self.chains[index].answer(index, answer, &self.frame, cache).err();
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Returns the summary's body, once every request has a usable answer.
    pub fn narrative(&self) -> Option<Narrative> {
        if self.whole.is_some() {
            return self.whole.clone();
        }
        let turn_prefix = match &self.turn_prefix {
            Some(lead) => Some(self.text_of(lead)?),
            None => None,
        };
        let mut narrative = Narrative::new(self.text_of(&self.history)?, turn_prefix);
        for chain in &self.chains {
            narrative.rule_changes.extend_from_slice(&chain.progress.rule_changes);
            narrative.omitted_messages += chain.omitted;
        }
        if narrative.omitted_messages > 0 {
            let count = narrative.omitted_messages;
            narrative.text +=
                &format!("\n\n[Very large messages left out of this summary: {count}]");
        }
        narrative.text =
            fit_summary(&narrative.text, self.max_tokens, |text| self.frame.estimator.text(text));
        Some(narrative)
    }

    /// Runs the job to its end, answering one request after another with `summarize`.
    ///
    /// # Errors
    ///
    /// The same as for [`Self::answer`].
    pub fn run(
        mut self,
        cache: &mut SummaryCache,
        mut summarize: impl FnMut(&SummaryRequest) -> Result<SummaryReply, SummaryError>,
    ) -> Result<Narrative, Error> {
        // Requests that were handed out and never answered are asked again.
        for chain in self.chains.iter_mut().filter(|chain| chain.state == State::Asked) {
            chain.state = State::Ready;
        }
        loop {
            self.failure.clone().map_or(Ok(()), Err)?;
            for request in self.requests(cache) {
                self.answer(&request, summarize(&request), cache)?;
            }
            if let Some(narrative) = self.narrative() {
                return Ok(narrative);
            }
        }
    }

    fn leads_to_start(&self, index: usize) -> Option<Vec<String>> {
        let chain = Some(&self.chains[index]).filter(|chain| chain.state == State::Waiting)?;
        chain.leads.iter().map(|lead| self.text_of(lead).map(str::to_owned)).collect()
    }

    fn text_of<'a>(&'a self, lead: &'a ChainInput) -> Option<&'a str> {
        match lead {
            ChainInput::Text(text) => Some(text),
            ChainInput::SummaryChain(index) => {
                let chain = &self.chains[*index];
                (chain.state == State::Done).then_some(&chain.progress.summary)
            }
        }
    }
}
