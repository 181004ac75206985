//! Preserved text, which code and not a model copies from one compaction to the next.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{MessageView, Role, StopReason};

use crate::carry::rules::{apply_changes, weakness};
use crate::content::{broke_off, calls_of, invites_silence, is_silent_token, sender_of, text_of};
use crate::error::Error;
use crate::summarize::narrative::Narrative;
use crate::text::{char_count, fit_ends, largest_fitting};
use crate::trigger::budget::Budget;

const DETAILS_KEY: &str = "turnkeepCarried";
const PINS_HEADING: &str = "## Pinned";
const RULES_HEADING: &str = "## Standing rules";
const REQUEST_HEADING: &str = "## Open request";
/// Only code may write these, so they are taken out of what a model writes.
pub(crate) const RESERVED_HEADINGS: [&str; 3] = [PINS_HEADING, RULES_HEADING, REQUEST_HEADING];
const MOST_REQUESTS: usize = 8;
const LONGEST_REQUEST_CHARS: u64 = 16_000;

/// A change to the pinned text. It is stored as the data of a custom entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PinChange {
    /// Pins a text, so that every later summary holds it word for word.
    Pin(String),
    /// Removes a pin or a standing rule from later summaries.
    Unpin(String),
    /// Restores pins and rules that another writer's summary left out.
    Reinstate(PreservedText),
}

impl PinChange {
    /// The type of the custom entry that stores a pin change.
    pub const CUSTOM_TYPE: &str = "turnkeep.pin";
}

/// Pinned text, the user's standing rules and the open request. They outlast any number of
/// compactions word for word, whatever the summariser writes.
///
/// They stand at the end of the summary's text, and in its `details.turnkeepCarried`. Pins are
/// outside the summary's cap. Rules and the open request share half of it.
///
/// The newest 256 rules are stored, each a whole sentence of at most 2,000 characters. A withdrawal that
/// matches no rule is kept as one, and one member of a group cannot withdraw another's rule. The
/// open request holds the newest 8 messages, of up to 16,000 characters each, and loses its middle
/// if it does not fit.
///
/// ```
/// use turnkeep_compaction::{PreservedText, PinChange};
///
/// let mut preserved = PreservedText::default();
/// preserved.apply(&PinChange::Pin("Ask before sending mail.".into()));
/// assert!(preserved.standing_text().contains("Ask before sending mail."));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PreservedText {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pins: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<String>,
    /// Those of the rules that only cues speak for. They give way to the others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    guessed_rules: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) open_requests: Vec<String>,
}

impl PreservedText {
    /// Reads the preserved text from a compaction's `details`. `None` if another writer made it.
    pub fn from_details(details: &Value) -> Option<Self> {
        Self::deserialize(details.get(DETAILS_KEY)?).ok()
    }

    /// Writes the preserved text into the `details` of a compaction entry.
    pub(crate) fn write_to(&self, details: &mut serde_json::Map<String, Value>) {
        details.insert(DETAILS_KEY.to_owned(), serde_json::json!(self));
    }

    /// Returns the texts that the host pinned, oldest first.
    pub fn pins(&self) -> &[String] {
        &self.pins
    }

    /// Returns the user's standing rules, oldest first. One whose message names its sender begins
    /// with them, as in `Ada (41): Never call me at work.`
    pub fn rules(&self) -> &[String] {
        &self.rules
    }

    /// Applies a pin change. Applying it twice is the same as applying it once.
    pub fn apply(&mut self, change: &PinChange) {
        match change {
            PinChange::Pin(text) if text.trim().is_empty() || self.pins.contains(text) => {}
            PinChange::Pin(text) => self.pins.push(text.clone()),
            PinChange::Unpin(text) => {
                self.pins.retain(|pin| pin != text);
                self.rules.retain(|rule| rule != text);
                self.guessed_rules.retain(|rule| rule != text);
            }
            PinChange::Reinstate(earlier) => {
                put_first(&earlier.pins, &mut self.pins);
                put_first(&earlier.rules, &mut self.rules);
                put_first(&earlier.guessed_rules, &mut self.guessed_rules);
            }
        }
    }

    /// Checks that there is room to pin `text` as well.
    ///
    /// # Errors
    ///
    /// [`Error::PinTooLarge`] if the pins would leave a compacted conversation no room.
    pub fn check_pin(
        &self,
        text: &str,
        budget: Budget,
        estimator: &Estimator,
    ) -> Result<(), Error> {
        let mut with_pin = self.clone();
        with_pin.apply(&PinChange::Pin(text.to_owned()));
        let (tokens, limit) = (estimator.text(&with_pin.pins_text()), budget.pin_tokens());
        if tokens > limit { Err(Error::PinTooLarge { tokens, limit }) } else { Ok(()) }
    }

    /// Applies the rules that the user gave or withdrew in the summarised messages. None that the
    /// host has `ended` since comes back.
    pub(crate) fn learn(&mut self, narrative: &Narrative, ended: &[String]) {
        apply_changes(&narrative.rule_changes, &mut self.rules, &mut self.guessed_rules);
        self.rules.retain(|rule| !ended.contains(rule));
        self.guessed_rules.retain(|rule| !ended.contains(rule));
    }

    /// Notes which requests go out of view unanswered, when `covered` is summarised and `kept` stays.
    pub(crate) fn track_requests(
        &mut self,
        covered: &[impl MessageView],
        kept: &[impl MessageView],
    ) {
        let preserved = std::mem::take(&mut self.open_requests);
        let mut open = OpenRequests { covered: preserved, ..OpenRequests::default() };
        covered.iter().for_each(|message| open.read(message, true));
        kept.iter().for_each(|message| open.read(message, false));
        let newest = &open.covered[open.covered.len().saturating_sub(MOST_REQUESTS)..];
        let bounded = |text: &String| {
            fit_ends(text, |text| char_count(text) <= LONGEST_REQUEST_CHARS).into_owned()
        };
        self.open_requests = newest.iter().map(bounded).collect();
    }

    /// Returns the pins and all the rules, as a summary shows them. Empty if there are none.
    pub fn standing_text(&self) -> String {
        (self.pins_text() + &self.rules_text(0, |_| 0).0).trim_start().to_owned()
    }

    pub(crate) fn pins_text(&self) -> String {
        section(
            PINS_HEADING,
            "The host keeps these in force:",
            self.pins.iter().map(String::as_str),
        )
    }

    /// Returns the rules and the open request within `limit`, and how many rules did not fit. Each
    /// is sure of half, and may use what the other leaves.
    pub(crate) fn unpinned_text(
        &self,
        limit: u64,
        measure: impl Fn(&str) -> u64,
    ) -> (String, usize) {
        let request_share = measure(&self.request_text(limit / 2, &measure));
        let (rules, left_out) = self.rules_text(limit.saturating_sub(request_share), &measure);
        let request = self.request_text(limit.saturating_sub(measure(&rules)), &measure);
        (rules + &request, left_out)
    }

    /// Returns the rules within `limit`, and how many did not fit. Half a rule could say the
    /// opposite of the whole, so they are left out whole: the weakest guesses, then the longest.
    fn rules_text(&self, limit: u64, measure: impl Fn(&str) -> u64) -> (String, usize) {
        let mut best_first: Vec<usize> = (0..self.rules.len()).collect();
        best_first.sort_by_cached_key(|index| {
            let rule = &self.rules[*index];
            (self.guessed_rules.contains(rule).then(|| weakness(rule)), rule.len())
        });
        let with_best = |count: usize| {
            let mut shown = best_first[..count].to_vec();
            shown.sort_unstable();
            let rules = shown.iter().map(|index| self.rules[*index].as_str());
            section(RULES_HEADING, "The user's own words. Later ones win:", rules)
        };
        let count = largest_fitting(self.rules.len(), |count| measure(&with_best(count)) <= limit);
        (with_best(count), self.rules.len() - count)
    }

    fn request_text(&self, limit: u64, measure: impl Fn(&str) -> u64) -> String {
        if self.open_requests.is_empty() {
            return String::new();
        }
        let lead_in = "The user asked this. Carry on with it, unless later messages settle it:";
        let framed = |text: &str| section(REQUEST_HEADING, lead_in, [text].into_iter());
        let requests = self.open_requests.join("\n- ");
        Some(framed(&fit_ends(&requests, |text| measure(&framed(text)) <= limit)))
            .filter(|text| measure(text) <= limit)
            .unwrap_or_default()
    }
}

fn put_first(earlier: &[String], list: &mut Vec<String>) {
    let known: HashSet<&String> = list.iter().collect();
    let missing: Vec<String> =
        earlier.iter().filter(|text| !known.contains(text)).cloned().collect();
    list.splice(..0, missing);
}

fn section<'a>(heading: &str, lead_in: &str, items: impl Iterator<Item = &'a str>) -> String {
    let list: String = items.flat_map(|item| ["\n- ", item]).collect();
    if list.is_empty() { list } else { format!("\n\n{heading}\n{lead_in}{list}") }
}

/// The user messages since the assistant last finished an answer.
#[derive(Default)]
struct OpenRequests {
    covered: Vec<String>,
    was_aborted: bool,
    /// Set inside a heartbeat or a memory flush, whose end answers nothing that the user asked.
    background: Option<Background>,
}

/// A heartbeat or memory flush prompt that has had no reply yet.
#[derive(Clone, Copy)]
struct Background {
    is_covered: bool,
}

impl OpenRequests {
    fn read(&mut self, message: &impl MessageView, is_covered: bool) {
        match message.role() {
            Role::User => self.read_request(message, is_covered),
            Role::Assistant if broke_off(message) => {
                self.was_aborted = message.stop_reason() == Some(StopReason::Aborted);
            }
            Role::Assistant if calls_of(message).next().is_some() => self.was_aborted = false,
            Role::Assistant => match self.background.take() {
                Some(prompt) if is_silent_token(&text_of(message)) => {
                    self.covered
                        .truncate(self.covered.len().saturating_sub(prompt.is_covered.into()));
                }
                _ => self.covered.clear(),
            },
            _ => {}
        }
    }

    fn read_request(&mut self, message: &impl MessageView, is_covered: bool) {
        let text = text_of(message);
        // Whoever stops a reply and writes again has moved on.
        if std::mem::take(&mut self.was_aborted) {
            self.covered.clear();
        }
        self.background = invites_silence(&text).then_some(Background { is_covered });
        if is_covered && !text.trim().is_empty() {
            self.covered.push(match sender_of(message) {
                // Indented, so that no line of it passes for another member's request.
                Some(sender) => format!("{sender}: {}", text.replace('\n', "\n    ")),
                None => text,
            });
        }
    }
}
