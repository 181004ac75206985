//! Chains of requests, in which each request folds one chunk into the summary so far.

use turnkeep_transcript::StopReason;
use xxhash_rust::xxh3::Xxh3;

use super::budget::RequestBudget;
use super::cache::{ChainProgress, SummaryCache};
use crate::carry::preserved::RESERVED_HEADINGS;
use crate::carry::rules::{apply_changes, take_changes};
use crate::content::is_silent_token;
use crate::error::{Error, Flaw, SummaryError};
use crate::summarize::audit::Audit;
use crate::summarize::exchange::{SummaryReply, SummaryRequest};
use crate::summarize::instructions::{
    Correction, Instructions, Purpose, RECORD_CLOSING, RECORD_OPENING,
};
use crate::summarize::judge::check_summary;
use crate::summarize::quote::{Chunk, Passage, Quote, Speaker, into_chunks};
use crate::text::fit_summary;
use crate::trigger::budget::share;

const TRIES_PER_REQUEST: u8 = 3;
const MOST_RULE_CHANGES: usize = 256;

/// A summary that a chain starts from.
#[derive(Clone, Debug)]
pub(super) enum ChainInput {
    Text(String),
    /// The result of an earlier chain of the job, by index.
    SummaryChain(usize),
}

/// The stage that a chain has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The chain's inputs may not be written yet.
    Waiting,
    Ready,
    Asked,
    Done,
}

/// A chain's history without its very large messages, as the fallback after a failure.
#[derive(Debug)]
pub(super) struct WithoutLargeMessages {
    pub(super) chunks: Vec<Chunk>,
    pub(super) omitted: usize,
}

/// A sequence of requests, each of which folds one chunk into the summary so far.
#[derive(Debug)]
pub(super) struct SummaryChain {
    pub(super) purpose: Purpose,
    pub(super) wants_headings: bool,
    pub(super) leads: Vec<ChainInput>,
    pub(super) target_tokens: u64,
    pub(super) lighter: Option<WithoutLargeMessages>,
    /// What its last answer must hold, and how many more tries that may take.
    pub(super) audit: Option<(Audit, u64)>,
    pub(super) state: State,
    pub(super) progress: ChainProgress,
    pub(super) omitted: usize,
    history: Vec<Chunk>,
    /// The leads that did not fit beside a chunk, then the history, each with its cache key.
    steps: Vec<(Chunk, u128)>,
    position: usize,
    failures: u8,
    correction: Option<Correction>,
}

impl SummaryChain {
    pub(super) fn new(
        purpose: Purpose,
        leads: Vec<ChainInput>,
        history: Vec<Chunk>,
        target_tokens: u64,
    ) -> Self {
        Self {
            purpose,
            wants_headings: false,
            leads,
            target_tokens,
            lighter: None,
            audit: None,
            state: State::Waiting,
            progress: ChainProgress::default(),
            omitted: 0,
            history,
            steps: Vec::new(),
            position: 0,
            failures: 0,
            correction: None,
        }
    }

    /// Lays out the steps, and skips those that the cache has an answer for.
    pub(super) fn start(&mut self, leads: &[String], frame: &RequestBudget, cache: &SummaryCache) {
        let mut leads = leads.iter().filter(|lead| !lead.is_empty()).peekable();
        let has_more = !self.history.is_empty() || leads.clone().count() > 1;
        let fits = |lead: &&String| as_lead(lead).tokens(&frame.estimator) <= frame.lead_tokens;
        let summary = leads.next_if(|lead| has_more && fits(lead)).cloned().unwrap_or_default();
        let pieces: Vec<Passage> = leads
            .flat_map(|lead| as_lead(lead).pieces(frame.chunk_tokens, &frame.estimator))
            .map(|quote| Passage::new(vec![quote], &frame.estimator))
            .collect();
        let mut chunks = into_chunks(pieces.iter(), frame.chunk_tokens, &frame.estimator);
        chunks.append(&mut self.history);

        self.steps = self.keyed(chunks, &summary, frame);
        let cached = self
            .steps
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, (_, key))| Some((index + 1, cache.get(*key)?.clone())));
        (self.position, self.progress) =
            cached.unwrap_or((0, ChainProgress { summary, ..ChainProgress::default() }));
        self.move_on();
    }

    /// Pairs each chunk with a cache key, which covers all that the chain has read up to there.
    fn keyed(&self, chunks: Vec<Chunk>, lead: &str, frame: &RequestBudget) -> Vec<(Chunk, u128)> {
        let mut hasher = Xxh3::new();
        let setting = (self.purpose, self.wants_headings, &frame.guidance, &frame.model, lead);
        hasher.update(format!("{setting:?}").as_bytes());
        let count = chunks.len();
        let keyed = chunks.into_iter().enumerate().map(|(index, chunk)| {
            chunk.iter().for_each(|quote| hasher.update(quote.line().as_bytes()));
            if index + 1 == count {
                hasher.update(
                    format!("{:?}", self.audit.as_ref().map(|(audit, _)| audit)).as_bytes(),
                );
            }
            (chunk, hasher.digest128())
        });
        keyed.collect()
    }

    fn move_on(&mut self) {
        self.failures = 0;
        self.correction = None;
        self.state = if self.position < self.steps.len() { State::Ready } else { State::Done };
    }

    fn is_last_step(&self) -> bool {
        self.position + 1 == self.steps.len()
    }

    /// Returns the next request. `rules` are the standing rules from before this job.
    pub(super) fn request(
        &mut self,
        index: usize,
        frame: &RequestBudget,
        rules: &[String],
    ) -> SummaryRequest {
        self.state = State::Asked;
        let max_output_tokens = frame.output_tokens(self.purpose);
        let room = if self.is_last_step() {
            max_output_tokens
        } else {
            max_output_tokens.min(frame.lead_tokens)
        };
        let target_tokens = self.target_tokens.min(share(room, 3, 4));
        let instructions = Instructions {
            purpose: self.purpose,
            wants_headings: self.wants_headings,
            guidance: &frame.guidance,
            target_tokens,
            correction: self.correction,
        };
        SummaryRequest {
            system: instructions.text(),
            user: self.record(frame, rules),
            max_output_tokens,
            model: frame.model.clone(),
            target_tokens,
            wants_headings: self.wants_headings,
            chain: index,
            session: None,
            offer: None,
        }
    }

    fn record(&self, frame: &RequestBudget, rules: &[String]) -> String {
        let estimator = &frame.estimator;
        let audit = self.audit.iter().filter(|_| self.is_last_step());
        let checklist: String =
            audit.flat_map(|(audit, _)| audit.quotes()).map(|quote| quote.line()).collect();

        let mut record = RECORD_OPENING.to_owned();
        let mut rules = rules.to_vec();
        apply_changes(&self.progress.rule_changes, &mut rules, &mut Vec::new());
        let mut left = frame.aside_tokens.saturating_sub(estimator.text(&checklist));
        for rule in rules {
            let line = Quote::new(Speaker::StandingRule, rule).line();
            if let Some(rest) = left.checked_sub(estimator.text(&line)) {
                left = rest;
                record += &line;
            }
        }
        if !self.progress.summary.is_empty() {
            let measure = |text: &str| as_lead(text).tokens(estimator);
            record +=
                &as_lead(&fit_summary(&self.progress.summary, frame.lead_tokens, measure)).line();
        }
        record.extend(self.steps[self.position].0.iter().map(Quote::line));
        record + &checklist + RECORD_CLOSING
    }

    /// Takes the answer to the request that is out. An error ends the job.
    pub(super) fn answer(
        &mut self,
        index: usize,
        answer: Result<SummaryReply, SummaryError>,
        frame: &RequestBudget,
        cache: &mut SummaryCache,
    ) -> Result<(), Error> {
        self.state = State::Ready;
        let text = match answer
            .map_err(Error::from)
            .and_then(|reply| usable_text(&reply, frame, self.purpose))
        {
            Ok(text) => text,
            Err(error) => return self.retry(error),
        };
        let (chunk, key) = &self.steps[self.position];
        let earlier = as_lead(&self.progress.summary);
        if let Err(flaw) = check_summary(&text, std::iter::once(&earlier).chain(chunk)) {
            return self.retry(flaw.into());
        }
        let (summary, changes) = take_changes(&text, chunk);
        if self.is_last_step()
            && let Some((audit, tries_left)) = &mut self.audit
            && let Err(flaw) = audit.check(&summary)
        {
            self.correction = Correction::of(&flaw);
            *tries_left = tries_left.checked_sub(1).ok_or(flaw)?;
            return Ok(());
        }
        self.progress.summary = summary;
        let rule_changes = &mut self.progress.rule_changes;
        rule_changes.extend(changes);
        rule_changes.drain(..rule_changes.len().saturating_sub(MOST_RULE_CHANGES));
        cache.put(*key, index, self.progress.clone());
        self.position += 1;
        self.move_on();
        Ok(())
    }

    /// Returns all that the chain has been given to read so far.
    pub(super) fn quotes(&self) -> impl Iterator<Item = Quote> {
        let chunks = self.steps.iter().map(|(chunk, _)| chunk).chain(&self.history);
        std::iter::once(as_lead(&self.progress.summary)).chain(chunks.flatten().cloned())
    }

    fn retry(&mut self, error: Error) -> Result<(), Error> {
        self.failures = match &error {
            Error::Summarizer(SummaryError::Cancelled | SummaryError::Timeout) => {
                return Err(error);
            }
            // The same request would overflow again.
            Error::Summarizer(SummaryError::Overflow) => TRIES_PER_REQUEST,
            _ => self.failures + 1,
        };
        if let Error::BadSummary(flaw) = &error {
            self.correction = Correction::of(flaw).or(self.correction);
        }
        if self.failures >= TRIES_PER_REQUEST {
            let WithoutLargeMessages { chunks, omitted } = self.lighter.take().ok_or(error)?;
            (self.history, self.omitted, self.state) = (chunks, omitted, State::Waiting);
        }
        Ok(())
    }
}

/// Returns an answer's text without the headings that only code may write, unless it is plainly broken.
pub(super) fn usable_text(
    reply: &SummaryReply,
    frame: &RequestBudget,
    purpose: Purpose,
) -> Result<String, Error> {
    // The model counted its limit in its own tokens, so the estimate is given a wide berth.
    let most_tokens = frame.output_tokens(purpose).saturating_mul(2);
    let text = reply.text();
    match reply.stop_reason() {
        StopReason::Aborted => Err(SummaryError::Cancelled.into()),
        StopReason::Error => Err(SummaryError::failed("its reply ended in an error").into()),
        StopReason::Length | StopReason::ToolUse | StopReason::Paused => Err(Flaw::CutOff.into()),
        _ if is_silent_token(text) => Err(Flaw::Blank.into()),
        _ if text.contains(RECORD_OPENING) => Err(Flaw::Echo.into()),
        _ if frame.estimator.text(text) > most_tokens => Err(Flaw::Huge.into()),
        _ => {
            let lines = text.lines().filter(|line| !RESERVED_HEADINGS.contains(&line.trim()));
            Ok(lines.collect::<Vec<_>>().join("\n"))
        }
    }
}

fn as_lead(summary: &str) -> Quote {
    Quote::new(Speaker::EarlierSummary, summary)
}
