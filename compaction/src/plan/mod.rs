//! Plans one compaction, from its cut point to its finished summary.

pub(crate) mod appendix;
mod brief;
pub(crate) mod cut;
pub(crate) mod sections;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use turnkeep_transcript::MessageView;

pub use self::brief::Brief;
use self::brief::NARRATIVE_BYTES_KEY;
use crate::carry::preserved::PreservedText;
use crate::error::{Error, Flaw};
use crate::plan::appendix::{Files, List, SAFEGUARD_FILE_LIST_CHARS};
use crate::plan::cut::{Cut, LiveMessages, Slot};
use crate::settings::CompactionMode;
use crate::summarize::job::{JobBuilder, SummaryInput, SummaryJob};
use crate::summarize::narrative::Narrative;
use crate::text::{char_count, fit_ends, fit_summary, head};
use crate::trigger::budget::{share, total};
use crate::trigger::order::{Allowance, WRAPPER_TOKENS};

const SUMMARY_CHARS: u64 = 16_000;
const FOCUS_CHARS: u64 = 800;
/// What to ask for at most, so that the answer stays well inside [`SUMMARY_CHARS`].
const MOST_TARGET_TOKENS: u64 = 2_400;
const LEAST_TARGET_TOKENS: u64 = 48;
/// With less room than this, no request is worth making.
const LEAST_SUMMARY_TOKENS: u64 = 64;

/// The plan of one compaction: which messages it summarises, and which it keeps.
///
/// Get a narrative from its [`job`](Self::job), then [`finish`](Self::finish) it. A plan changes
/// nothing, so one that fails is simply dropped.
#[derive(Debug)]
pub struct Plan<'a, Message> {
    brief: Brief<'a>,
    slots: &'a [Slot<Message>],
    live: LiveMessages<'a, Message>,
    cut: Cut,
    allowance: Allowance,
    preserved: PreservedText,
}

impl<'a, Message: MessageView> Plan<'a, Message> {
    /// Plans a compaction of a branch, given root first. Returns `None` if there is nothing to
    /// compact.
    pub fn new(slots: &'a [Slot<Message>], brief: Brief<'a>) -> Option<Self> {
        let order = brief.order;
        Self::cutting(slots, brief, |live, allowance| live.cut(&order, allowance)).filter(|plan| {
            plan.covered_tokens()
                > WRAPPER_TOKENS + plan.brief.estimator.text(&plan.preserved.pins_text())
        })
    }

    /// Returns the same plan with another cut, given as by [`Self::first_kept`].
    ///
    /// # Errors
    ///
    /// [`Error::BadCut`] if the cut parts a tool call from its result.
    pub fn keeping_from(&self, first_kept: Option<usize>) -> Result<Self, Error> {
        Self::cutting(self.slots, self.brief.clone(), |live, _| live.cut_at(first_kept))
            .ok_or(Error::BadCut)
    }

    fn cutting(
        slots: &'a [Slot<Message>],
        brief: Brief<'a>,
        choose: impl FnOnce(&LiveMessages<'a, Message>, Allowance) -> Option<Cut>,
    ) -> Option<Self> {
        let live = LiveMessages::new(slots);
        let mut preserved = brief.preserved();
        let pinned_tokens = brief.estimator.text(&preserved.pins_text());
        let allowance = brief.order.allowance(pinned_tokens, total(live.sizes.iter().copied()));
        let cut = choose(&live, allowance)?;
        let (covered, kept) = live.messages.split_at(cut.prefix.end);
        preserved.track_requests(covered, kept);
        Some(Self { brief, slots, live, cut, allowance, preserved })
    }

    /// Returns the index of the first slot that stays. `None` for a hard checkpoint, which keeps
    /// nothing.
    pub fn first_kept(&self) -> Option<usize> {
        self.cut.first_kept
    }

    /// Returns the whole turns that are summarised.
    pub fn history(&self) -> &[&'a Message] {
        &self.live.messages[..self.cut.prefix.start]
    }

    /// Returns the beginning of the turn that the cut splits, which is summarised too.
    pub fn turn_prefix(&self) -> &[&'a Message] {
        &self.live.messages[self.cut.prefix.clone()]
    }

    /// Returns the previous summary's body, without the lists and the preserved text.
    pub fn previous_summary(&self) -> Option<&'a str> {
        self.brief.previous_narrative()
    }

    /// Returns the preserved text: the pins, the rules from before now, and the open request.
    pub fn preserved(&self) -> &PreservedText {
        &self.preserved
    }

    /// Returns the summary's focus, in at most 800 characters.
    pub fn focus(&self) -> Option<&'a str> {
        let focus = self.brief.focus.map(str::trim).filter(|focus| !focus.is_empty());
        let focus = focus.or(self.brief.settings.custom_instructions())?;
        Some(head(focus, FOCUS_CHARS))
    }

    /// Returns the size of the context before the compaction, in tokens.
    pub fn tokens_before(&self) -> u64 {
        self.brief.tokens_before.unwrap_or(self.covered_tokens().saturating_add(self.kept_tokens()))
    }

    /// Returns the body's target length in tokens, which leaves room for what code adds.
    pub fn target_tokens(&self) -> u64 {
        let (preserved, _) =
            self.preserved.unpinned_text(self.carried_limit(), |text| self.weigh(text));
        let carried_tokens = self.brief.estimator.text(&preserved).min(self.summary_limit() / 2);
        share(self.summary_limit() - carried_tokens, 3, 5)
            .min(MOST_TARGET_TOKENS)
            .min(self.covered_tokens() / 2)
            .max(LEAST_TARGET_TOKENS)
    }

    /// Creates the job that writes the body, for a summariser with this window and output limit.
    ///
    /// # Errors
    ///
    /// [`Error::NoGain`] if there is no room for a useful summary, and [`Error::WindowTooSmall`] if
    /// no request fits `window`.
    pub fn job(&self, window: u64, output_limit: Option<u64>) -> Result<SummaryJob, Error> {
        if self.summary_limit() < LEAST_SUMMARY_TOKENS {
            return Err(Error::NoGain);
        }
        let sizes = &self.live.sizes[..self.cut.prefix.end];
        self.job_builder(window, output_limit).compact(&SummaryInput {
            messages: self.covered(),
            sizes,
            prefix_start: self.cut.prefix.start,
            previous: self.previous_summary(),
            rules: self.preserved.rules(),
            staying_tokens: self.tokens_before().saturating_sub(total(sizes.iter().copied())),
            target_tokens: self.target_tokens(),
            summary_tokens: self.summary_limit(),
        })
    }

    /// Builds the summary from a body, adding the lists and the preserved text.
    ///
    /// # Errors
    ///
    /// [`Error::BadSummary`] if the body is blank, and [`Error::NoGain`] unless the context
    /// shrinks.
    pub fn finish(&self, narrative: &Narrative) -> Result<Summary, Error> {
        self.assemble(narrative, true)
    }

    /// Builds the summary from a body that no job wrote. The split turn is quoted after it.
    ///
    /// # Errors
    ///
    /// The same as for [`Self::finish`].
    pub fn finish_with(&self, text: &str) -> Result<Summary, Error> {
        if text.trim().is_empty() {
            return Err(Flaw::Blank.into());
        }
        let lines = appendix::message_lines(self.turn_prefix()).join("\n");
        let limit = self.summary_limit().min(self.covered_tokens()) / 4;
        let quoted = fit_ends(&lines, |text| self.weigh(text) <= limit);
        self.finish(&Narrative::new(text, Some(&*quoted).filter(|_| !lines.is_empty())))
    }

    /// Builds the summary from a complete text, adding only the preserved text.
    ///
    /// # Errors
    ///
    /// The same as for [`Self::finish`].
    pub fn finish_as_is(&self, text: &str) -> Result<Summary, Error> {
        self.assemble(&Narrative::new(text, None), false)
    }

    pub(crate) fn job_builder(&self, window: u64, output_limit: Option<u64>) -> JobBuilder<'a> {
        let Brief { settings, estimator, .. } = self.brief;
        JobBuilder { settings, estimator, window, output_limit, focus: self.focus() }
    }

    fn assemble(&self, narrative: &Narrative, has_appendix: bool) -> Result<Summary, Error> {
        if narrative.text.is_empty() {
            return Err(Flaw::Blank.into());
        }
        let weigh = |text: &str| self.weigh(text);
        let tokens = |text: &str| self.brief.estimator.text(text).saturating_add(WRAPPER_TOKENS);
        let mut preserved = self.preserved.clone();
        preserved.learn(narrative, &self.brief.ended_rules);
        let (unpinned, rules_left_out) = preserved.unpinned_text(self.carried_limit(), weigh);
        let room = self.summary_limit() - weigh(&unpinned).min(self.summary_limit() / 2);
        let ending = preserved.pins_text() + &unpinned;

        let files = Files::new(self.brief.previous_details, self.covered());
        let lists = if has_appendix { self.lists(&files) } else { Vec::new() };
        // The lists are sure of a third of the room, and may have half if the narrative is short.
        let lists_limit = room.saturating_sub(weigh(&narrative.text)).clamp(room / 3, room / 2);
        let lists_weight = weigh(&appendix::render(&lists, lists_limit, weigh));
        let body = fit_summary(&narrative.text, room - lists_weight, weigh);

        // The lists give way before they would undo the gain.
        let gain = self.covered_tokens().saturating_sub(tokens(&format!("{body}{ending}")));
        let within_gain = |text: &str| match self.brief.estimator.text(text) {
            0 => 0,
            tokens => weigh(text).max(share(tokens + 1, lists_limit, gain.saturating_sub(1))),
        };
        let text = format!("{body}{}{ending}", appendix::render(&lists, lists_limit, within_gain));
        let tokens_saved = self.covered_tokens().saturating_sub(tokens(&text));
        if tokens_saved == 0 || body.is_empty() {
            return Err(Error::NoGain);
        }

        let mut details = Map::new();
        files.write_to(&mut details);
        preserved.write_to(&mut details);
        details.insert(NARRATIVE_BYTES_KEY.to_owned(), json!([body.len(), text.len()]));
        Ok(Summary {
            tokens_after: tokens(&text).saturating_add(self.kept_tokens()),
            text,
            details: Value::Object(details),
            rules_left_out,
            omitted_messages: narrative.omitted_messages,
        })
    }

    fn lists(&self, files: &Files) -> Vec<List> {
        let Brief { settings, agents_md, .. } = self.brief;
        if settings.mode() == CompactionMode::Default {
            return files.lists().into();
        }
        let sections = sections::extract(
            settings.post_compaction_sections(),
            agents_md,
            sections::SUMMARY_CHARS,
        );
        let [read, modified] =
            files.lists().map(|list| list.within_chars(SAFEGUARD_FILE_LIST_CHARS));
        vec![
            appendix::recent_turns(self.history(), settings.recent_turns_preserve()),
            appendix::tool_failures(self.covered()),
            read,
            modified,
            appendix::workspace_rules(sections.as_deref()),
        ]
    }

    fn covered(&self) -> &[&'a Message] {
        &self.live.messages[..self.cut.prefix.end]
    }

    /// Returns the size of what the summary replaces, the previous summary included.
    fn covered_tokens(&self) -> u64 {
        let previous =
            self.brief.previous_summary.map(|summary| self.brief.estimator.text(summary));
        let previous = previous.map(|tokens| tokens.saturating_add(WRAPPER_TOKENS));
        total(self.live.sizes[..self.cut.prefix.end].iter().copied().chain(previous))
    }

    fn kept_tokens(&self) -> u64 {
        total(self.live.sizes[self.cut.prefix.end..].iter().copied())
    }

    fn summary_limit(&self) -> u64 {
        self.allowance.summary.min(SUMMARY_CHARS)
    }

    /// Returns the room for preserved text other than pins. Rules and the open request may have
    /// half of the summary. A hard checkpoint has no tail, so there they may have the tail's room
    /// as well.
    fn carried_limit(&self) -> u64 {
        let tail_room = if self.cut.first_kept.is_none() { self.allowance.tail_limit } else { 0 };
        self.summary_limit() / 2 + tail_room.min(self.covered_tokens() / 2)
    }

    /// Measures a text against both caps. What weighs no more than the summary's limit is within
    /// that many tokens, and within the cap on characters.
    fn weigh(&self, text: &str) -> u64 {
        let by_chars =
            char_count(text).saturating_mul(self.summary_limit()).div_ceil(SUMMARY_CHARS);
        self.brief.estimator.text(text).max(by_chars)
    }
}

/// A finished summary, ready to be stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    text: String,
    details: Value,
    tokens_after: u64,
    rules_left_out: usize,
    omitted_messages: usize,
}

impl Summary {
    /// Returns the text that the model sees in place of the history.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the details to store with the summary and pass to the next compaction's [`Brief`].
    pub fn details(&self) -> &Value {
        &self.details
    }

    /// Returns the estimated size of the summary and the kept tail.
    pub fn tokens_after(&self) -> u64 {
        self.tokens_after
    }

    /// Returns how many standing rules had no room in the text. They are still in the details, and
    /// come back when there is room.
    pub fn rules_left_out(&self) -> usize {
        self.rules_left_out
    }

    /// Returns how many very large messages the summariser never read, because it failed on them.
    pub fn omitted_messages(&self) -> usize {
        self.omitted_messages
    }
}
