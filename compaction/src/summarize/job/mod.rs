//! The staged summariser: a state machine that hands out requests and takes answers.

mod cache;
mod frame;
mod strand;
#[cfg(test)]
mod tests;
mod writer;

pub use cache::SummaryCache;
pub(crate) use frame::effective_focus;
pub(crate) use writer::Material;
pub use writer::Writer;

use self::frame::Frame;
use self::strand::{Lead, State, Strand};
use crate::error::{Error, SummaryError};
use crate::summarize::exchange::{SummaryReply, SummaryRequest};
use crate::summarize::narrative::Narrative;
use crate::text::fit_summary;

/// The requests that write one summary.
///
/// Take [`requests`](Self::requests), send them in any order or all at once, give each
/// [`answer`](Self::answer) back, and repeat until there is a [`narrative`](Self::narrative). Each
/// request fits the summariser's window. One that fails, or whose answer is blank, cut off or huge,
/// is handed out again, three times in all.
#[derive(Debug)]
pub struct SummaryJob {
    frame: Frame,
    /// A strand's leads come before it.
    strands: Vec<Strand>,
    history: Lead,
    turn_prefix: Option<Lead>,
    rules: Vec<String>,
    max_tokens: u64,
    failure: Option<Error>,
}

impl SummaryJob {
    /// The requests that can be sent now and have not been handed out. None depends on another.
    pub fn requests(&mut self, cache: &SummaryCache) -> Vec<SummaryRequest> {
        let mut requests = Vec::new();
        if self.failure.is_some() {
            return requests;
        }
        for index in 0..self.strands.len() {
            if let Some(leads) = self.leads_to_start(index) {
                self.strands[index].start(&leads, &self.frame, cache);
            }
            let strand = &mut self.strands[index];
            if strand.state == State::Ready {
                requests.push(strand.request(index, &self.frame, &self.rules));
            }
        }
        requests
    }

    /// Takes the outcome of a request. After an error the job is over, and nothing may be stored.
    pub fn answer(
        &mut self,
        request: &SummaryRequest,
        answer: Result<SummaryReply, SummaryError>,
        cache: &mut SummaryCache,
    ) -> Result<(), Error> {
        if self.failure.is_none()
            && let Some(strand) = self.strands.get_mut(request.strand)
            && strand.state == State::Asked
        {
            self.failure = strand.answer(request.strand, answer, &self.frame, cache).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The summary, once every request has been answered well.
    pub fn narrative(&self) -> Option<Narrative> {
        let turn_prefix = match &self.turn_prefix {
            Some(lead) => Some(self.text_of(lead)?),
            None => None,
        };
        let mut narrative = Narrative::new(self.text_of(&self.history)?, turn_prefix);
        for strand in &self.strands {
            narrative.rule_changes.extend_from_slice(&strand.progress.rule_changes);
            narrative.omitted_messages += strand.omitted;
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

    /// Answers every request with `summarize`, one after another.
    pub fn run(
        mut self,
        cache: &mut SummaryCache,
        mut summarize: impl FnMut(&SummaryRequest) -> Result<SummaryReply, SummaryError>,
    ) -> Result<Narrative, Error> {
        // Requests that were handed out and never answered are asked again.
        for strand in self.strands.iter_mut().filter(|strand| strand.state == State::Asked) {
            strand.state = State::Ready;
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
        let strand = Some(&self.strands[index]).filter(|strand| strand.state == State::Waiting)?;
        strand.leads.iter().map(|lead| self.text_of(lead).map(str::to_owned)).collect()
    }

    fn text_of<'a>(&'a self, lead: &'a Lead) -> Option<&'a str> {
        match lead {
            Lead::Text(text) => Some(text),
            Lead::Strand(index) => {
                let strand = &self.strands[*index];
                (strand.state == State::Done).then_some(&strand.progress.summary)
            }
        }
    }
}
