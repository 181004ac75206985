//! Builds a summary job's chains of requests.

use std::ops::Range;

use turnkeep_pruning::Estimator;
use turnkeep_transcript::MessageView;

use super::SummaryJob;
use super::budget::RequestBudget;
use super::chain::{ChainInput, SummaryChain, WithoutLargeMessages};
use crate::carry::preserved::PreservedText;
use crate::content::is_silent_traffic;
use crate::error::Error;
use crate::settings::{CompactionMode, CompactionSettings};
use crate::summarize::audit::{Audit, empty_headings};
use crate::summarize::chunk;
use crate::summarize::instructions::Purpose;
use crate::summarize::quote::{Chunk, Passage, Quote, Speaker, into_chunks, quote_messages};
use crate::trigger::budget::{share, total, with_margin};

/// What a safeguard stage sets aside for its instructions and the summary so far.
const STAGE_OVERHEAD_TOKENS: u64 = 4_096;
const LEAST_MESSAGES_TO_SPLIT: usize = 4;
/// For a history of which no model is shown anything, such as results whose calls are gone.
const NOTHING_TO_SUMMARISE: &str = "The earlier messages held nothing to summarise.";
/// What one line of the audit's list takes besides its text.
const CHECKLIST_LINE_TOKENS: u64 = 20;

/// A builder of summary jobs for one summarising model.
pub(crate) struct JobBuilder<'a> {
    pub(crate) settings: &'a CompactionSettings,
    pub(crate) estimator: &'a Estimator,
    pub(crate) window: u64,
    pub(crate) output_limit: Option<u64>,
    pub(crate) focus: Option<&'a str>,
}

/// The messages that a compaction summarises, with their sizes and the summary's limits.
pub(crate) struct SummaryInput<'a, Message> {
    /// The history, then the prefix of the split turn.
    pub(crate) messages: &'a [Message],
    pub(crate) sizes: &'a [u64],
    pub(crate) prefix_start: usize,
    pub(crate) previous: Option<&'a str>,
    pub(crate) rules: &'a [String],
    /// The size of all that is not summarised.
    pub(crate) staying_tokens: u64,
    /// The length to ask the summariser for.
    pub(crate) target_tokens: u64,
    /// The most that the finished summary may take.
    pub(crate) summary_tokens: u64,
}

impl JobBuilder<'_> {
    /// Creates a job that summarises `messages` in at most `max_tokens`, and finds the rules given
    /// or withdrawn in them.
    pub(crate) fn summarize(
        &self,
        messages: &[impl MessageView],
        max_tokens: u64,
        preserved: &PreservedText,
    ) -> Result<SummaryJob, Error> {
        let sizes: Vec<u64> =
            messages.iter().map(|message| self.estimator.message(message)).collect();
        let material = SummaryInput {
            messages,
            sizes: &sizes,
            prefix_start: messages.len(),
            previous: None,
            rules: preserved.rules(),
            staying_tokens: 0,
            target_tokens: share(max_tokens, 3, 4),
            summary_tokens: max_tokens,
        };
        let mut layout = Layout::new(self, &material)?;
        let history =
            layout.part(Purpose::History, Vec::new(), 0..messages.len(), material.target_tokens);
        Ok(SummaryJob { max_tokens, ..layout.into_job(history, None) })
    }

    /// Creates a job that merges `summaries`, oldest first, into one of at most `max_tokens`.
    pub(crate) fn merge(&self, summaries: &[&str], max_tokens: u64) -> Result<SummaryJob, Error> {
        let leads =
            summaries.iter().map(|summary| ChainInput::Text((*summary).to_owned())).collect();
        Ok(SummaryJob {
            frame: RequestBudget::new(self)?,
            chains: vec![SummaryChain::new(
                Purpose::Merge,
                leads,
                Vec::new(),
                share(max_tokens, 3, 4),
            )],
            history: ChainInput::SummaryChain(0),
            turn_prefix: None,
            rules: Vec::new(),
            target_tokens: share(max_tokens, 3, 4),
            whole: None,
            max_tokens,
            failure: None,
        })
    }

    pub(crate) fn compact(
        &self,
        material: &SummaryInput<'_, impl MessageView>,
    ) -> Result<SummaryJob, Error> {
        let mut layout = Layout::new(self, material)?;
        let is_safeguard = self.settings.mode() == CompactionMode::Safeguard;
        let SummaryInput { messages, prefix_start, previous, target_tokens, .. } = *material;
        let previous_tokens = self.estimator.text(previous.unwrap_or_default());
        let previous_text = || ChainInput::Text(previous.unwrap_or_default().to_owned());

        if is_safeguard && !messages.is_empty() && is_silent_traffic(messages) {
            let text = previous.map_or_else(empty_headings, str::to_owned);
            return Ok(layout.into_job(ChainInput::Text(text), None));
        }
        let has_history = layout.has_text(0..prefix_start);
        let has_prefix = layout.has_text(prefix_start..messages.len());
        if !has_history && !has_prefix && previous.is_none() {
            let text =
                if is_safeguard { empty_headings() } else { NOTHING_TO_SUMMARISE.to_owned() };
            return Ok(layout.into_job(ChainInput::Text(text), None));
        }
        let prefix_target = match (has_prefix, has_history || previous.is_some()) {
            (false, _) => 0,
            (true, true) => target_tokens / 3,
            (true, false) => target_tokens,
        };
        let history_target = target_tokens - prefix_target;
        let history = if !has_history && previous_tokens <= history_target {
            previous_text()
        } else if is_safeguard {
            layout.staged_history(previous_text(), history_target)
        } else {
            layout.part(Purpose::History, vec![previous_text()], 0..prefix_start, history_target)
        };
        let history_strands = layout.chains.len();
        let prefix = has_prefix.then(|| {
            layout.staged(
                Purpose::TurnPrefix,
                Vec::new(),
                prefix_start..messages.len(),
                prefix_target,
            )
        });
        if is_safeguard {
            // With no history to summarise, the split turn's summary is the one with the headings.
            let audited = if history_strands > 0 { history_strands } else { layout.chains.len() };
            layout.demand_headings(audited);
        }
        Ok(layout.into_job(history, prefix))
    }
}

/// A summary job under construction.
struct Layout<'a, Message> {
    settings: &'a CompactionSettings,
    material: &'a SummaryInput<'a, Message>,
    frame: RequestBudget,
    /// The quoted passages of each message.
    passages: Vec<Vec<Passage>>,
    chains: Vec<SummaryChain>,
}

impl<'a, Message: MessageView> Layout<'a, Message> {
    fn new(
        writer: &JobBuilder<'a>,
        material: &'a SummaryInput<'a, Message>,
    ) -> Result<Self, Error> {
        Ok(Self {
            settings: writer.settings,
            material,
            frame: RequestBudget::new(writer)?,
            passages: quote_messages(material.messages, writer.estimator),
            chains: Vec::new(),
        })
    }

    fn into_job(self, history: ChainInput, turn_prefix: Option<ChainInput>) -> SummaryJob {
        SummaryJob {
            frame: self.frame,
            chains: self.chains,
            history,
            turn_prefix,
            rules: self.material.rules.to_vec(),
            target_tokens: self.material.target_tokens,
            max_tokens: u64::MAX,
            whole: None,
            failure: None,
        }
    }

    fn is_safeguard(&self) -> bool {
        self.settings.mode() == CompactionMode::Safeguard
    }

    fn has_text(&self, range: Range<usize>) -> bool {
        self.passages[range].iter().any(|passages| !passages.is_empty())
    }

    fn tokens(&self, range: Range<usize>) -> u64 {
        total(self.material.sizes[range].iter().copied())
    }

    /// Returns where the newer half begins, if the range can be split at all.
    fn midpoint(&self, range: Range<usize>) -> Option<usize> {
        let SummaryInput { messages, sizes, .. } = self.material;
        let halves = chunk::by_share(&messages[range.clone()], &sizes[range.clone()], 2);
        halves.get(1).map(|newer| range.start + newer.start)
    }

    /// Adds the history's chains. When much stays in view, the older history is summarised first,
    /// and leads into the rest.
    fn staged_history(&mut self, previous: ChainInput, target_tokens: u64) -> ChainInput {
        let mut recent = 0..self.material.prefix_start;
        let limit = (self.frame.window as f64 * self.settings.max_history_share()) as u64;
        if self.material.staying_tokens > with_margin(limit) {
            while self.tokens(recent.clone()) > limit
                && let Some(middle) = self.midpoint(recent.clone())
            {
                recent.start = middle;
            }
        }
        let lead = match recent.start {
            0 => previous,
            end => self.staged(Purpose::History, vec![previous], 0..end, target_tokens),
        };
        self.staged(Purpose::History, vec![lead], recent, target_tokens)
    }

    /// Adds the chains for a range. In safeguard mode a long range is summarised as two halves at
    /// once, which are then merged.
    fn staged(
        &mut self,
        purpose: Purpose,
        leads: Vec<ChainInput>,
        range: Range<usize>,
        target_tokens: u64,
    ) -> ChainInput {
        let is_long = range.len() >= LEAST_MESSAGES_TO_SPLIT
            && self.tokens(range.clone()) > self.stage_tokens();
        let middle =
            (self.is_safeguard() && is_long).then(|| self.midpoint(range.clone())).flatten();
        let Some(middle) = middle else {
            return self.part(purpose, leads, range, target_tokens);
        };
        let older = self.part(purpose, leads, range.start..middle, target_tokens);
        let newer = self.part(purpose, Vec::new(), middle..range.end, target_tokens);
        self.push(SummaryChain::new(Purpose::Merge, vec![older, newer], Vec::new(), target_tokens))
    }

    /// Returns the size of one stage: 0.4 of the window, and down to 0.15 where single messages are
    /// large.
    fn stage_tokens(&self) -> u64 {
        let count = self.material.messages.len();
        let window = self.frame.window as f64;
        let message_share = 1.2 * self.tokens(0..count) as f64 / count.max(1) as f64 / window;
        let ratio = if message_share <= 0.1 { 0.4 } else { (0.4 - 2.0 * message_share).max(0.15) };
        let tokens = (window * ratio) as u64;
        (tokens - STAGE_OVERHEAD_TOKENS.min(tokens / 2)).max(1)
    }

    fn part(
        &mut self,
        purpose: Purpose,
        leads: Vec<ChainInput>,
        range: Range<usize>,
        target_tokens: u64,
    ) -> ChainInput {
        let chunks = self.chunks(range.clone(), &self.passages[range.clone()]);
        let mut chain = SummaryChain::new(purpose, leads, chunks, target_tokens);
        chain.lighter = self.is_safeguard().then(|| self.lighter(range)).flatten();
        self.push(chain)
    }

    fn push(&mut self, chain: SummaryChain) -> ChainInput {
        self.chains.push(chain);
        ChainInput::SummaryChain(self.chains.len() - 1)
    }

    /// Chunks by the size of what is quoted, which for a long tool result is far less than its own.
    fn chunks(&self, range: Range<usize>, passages: &[Vec<Passage>]) -> Vec<Chunk> {
        let RequestBudget { chunk_tokens, ref estimator, .. } = self.frame;
        let stage = if self.is_safeguard() { self.stage_tokens() } else { u64::MAX };
        let sizes: Vec<u64> =
            passages.iter().map(|own| total(own.iter().map(|passage| passage.tokens))).collect();
        chunk::by_maximum(
            &self.material.messages[range],
            &sizes,
            with_margin(chunk_tokens).min(stage),
        )
        .into_iter()
        .flat_map(|group| into_chunks(passages[group].iter().flatten(), chunk_tokens, estimator))
        .collect()
    }

    fn lighter(&self, range: Range<usize>) -> Option<WithoutLargeMessages> {
        let is_huge = |index: &usize| {
            with_margin(self.material.sizes[*index]) > self.frame.window / 2
                && !self.passages[*index].is_empty()
        };
        let omitted = Some(range.clone().filter(is_huge).count()).filter(|count| *count > 0)?;
        let passages_of = |index: usize| {
            if !is_huge(&index) {
                return self.passages[index].clone();
            }
            let note =
                format!("[a message of about {} tokens is left out]", self.material.sizes[index]);
            vec![Passage::new(vec![Quote::new(Speaker::Host, note)], &self.frame.estimator)]
        };
        let passages: Vec<Vec<Passage>> = range.clone().map(passages_of).collect();
        Some(WithoutLargeMessages { chunks: self.chunks(range, &passages), omitted })
    }

    /// Asks the first `count` chains for the required headings, and audits the last of them.
    fn demand_headings(&mut self, count: usize) {
        let chains = &mut self.chains[..count];
        chains.iter_mut().for_each(|chain| chain.wants_headings = true);
        if let Some(last) = chains.last_mut().filter(|_| self.settings.quality_guard()) {
            let written = last.target_tokens.min(self.frame.output_tokens(last.purpose));
            let shown = (self.frame.aside_tokens / 2).saturating_sub(CHECKLIST_LINE_TOKENS);
            let is_strict = self.settings.identifier_policy().is_strict();
            let limit = shown.min((written / 3).max(self.material.summary_tokens / 8));
            let audit = Audit::new(self.material.messages, is_strict, limit, &self.frame.estimator);
            last.audit = Some((audit, self.settings.quality_retries()));
        }
    }
}
