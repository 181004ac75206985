//! History as a summariser reads it: one JSON object a line.
//!
//! JSON escapes every line break and quotation mark, so no text can end its own line and pass for
//! another speaker.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{MessageView, Role, StopReason};

use crate::content::{Call, broke_off, calls_of, find_results, sender_of, text_of};
use crate::summarize::chunk::pack;
use crate::text::{ends, excerpt, fair_cap, fit_ends, fit_head};
use crate::trigger::budget::total;

const TOOL_RESULT_CHARS: u64 = 2_000;
const TOOL_NAME_CHARS: u64 = 64;
/// A statement that would take more requests than this loses its middle, so that its summary ends in time.
const MOST_PIECES: u64 = 8;
/// Bounds the search for the end of one piece of a long summary.
const MOST_BYTES_PER_TOKEN: u64 = 16;

/// The source of a quoted text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Speaker {
    User,
    Assistant,
    ToolCall,
    ToolResult,
    ToolError,
    Shell,
    Host,
    EarlierSummary,
    StandingRule,
    KeepExact,
    LatestRequest,
}

/// One line of the history that a summariser reads: a text and its source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Quote {
    pub(crate) from: Speaker,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool: Option<String>,
    /// Which of a group's members wrote it, as [`sender_of`] labels them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sender: Option<String>,
    /// Whether it goes on from the piece before, in a message that is too long for one request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) continued: bool,
    pub(crate) text: String,
    /// The text that this is a piece of.
    #[serde(skip)]
    whole: Option<Arc<str>>,
}

impl Quote {
    pub(crate) fn new(from: Speaker, text: impl Into<String>) -> Self {
        Self { from, tool: None, sender: None, continued: false, text: text.into(), whole: None }
    }

    fn of_tool(from: Speaker, tool: Option<&str>, text: impl Into<String>) -> Self {
        Self { tool: tool.map(|name| excerpt(name, TOOL_NAME_CHARS)), ..Self::new(from, text) }
    }

    pub(crate) fn with_text(&self, text: &str) -> Self {
        let (tool, sender, continued) = (self.tool.clone(), self.sender.clone(), self.continued);
        Self { tool, sender, continued, ..Self::new(self.from, text) }
    }

    /// Returns the whole message, which shows whether a sentence of a piece is inside a quotation.
    pub(crate) fn whole_text(&self) -> &str {
        self.whole.as_deref().unwrap_or(&self.text)
    }

    pub(crate) fn line(&self) -> String {
        to_json(self) + "\n"
    }

    pub(crate) fn tokens(&self, estimator: &Estimator) -> u64 {
        estimator.text(&self.line())
    }

    /// Returns the quote with as much of its middle removed as it takes to stay within `limit`.
    pub(crate) fn trimmed(&self, limit: u64, estimator: &Estimator) -> Self {
        self.with_text(&fit_ends(&self.text, |text| {
            self.with_text(text).tokens(estimator) <= limit
        }))
    }

    /// Splits the text into as many quotes of at most `limit` as it takes.
    pub(crate) fn pieces(&self, limit: u64, estimator: &Estimator) -> Vec<Self> {
        let reach =
            usize::try_from(limit.saturating_mul(MOST_BYTES_PER_TOKEN)).unwrap_or(usize::MAX);
        let mut pieces = Vec::new();
        let mut rest = self.text.as_str();
        while !rest.is_empty() {
            let near = &rest[..rest.floor_char_boundary(reach)];
            let fitting = fit_head(near, |text| self.with_text(text).tokens(estimator) <= limit);
            let end = match fitting.rfind('\n') {
                Some(line_end) if fitting.len() < rest.len() && line_end > fitting.len() / 2 => {
                    line_end + 1
                }
                _ => fitting.len().max(rest.ceil_char_boundary(1)),
            };
            pieces.push(self.with_text(&rest[..end]));
            rest = &rest[end..];
        }
        pieces
    }
}

/// Returns JSON on one line, with Unicode's line breaks and chat templates' control tokens escaped
/// too.
pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value)
        .expect("strings and plain structs serialise")
        .replace("<|", "\\u003c|")
        .replace('\u{85}', "\\u0085")
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029")
}

/// Quotes that go into one request together: a statement, or a call with its result.
#[derive(Clone, Debug)]
pub(crate) struct Passage {
    quotes: Vec<Quote>,
    pub(crate) tokens: u64,
}

impl Passage {
    pub(crate) fn new(quotes: Vec<Quote>, estimator: &Estimator) -> Self {
        Self { tokens: total(quotes.iter().map(|quote| quote.tokens(estimator))), quotes }
    }

    /// Returns passages of at most `limit`: the pieces of a statement, or a call and its result, trimmed.
    fn fitted(&self, limit: u64, estimator: &Estimator) -> Vec<Self> {
        match &self.quotes[..] {
            _ if self.tokens <= limit => vec![self.clone()],
            [statement] => {
                let kept = statement.trimmed(limit.saturating_mul(MOST_PIECES), estimator);
                let whole = Some(Arc::from(kept.text.as_str()));
                let pieces = Quote { continued: true, ..kept }.pieces(limit, estimator);
                let passage = |(index, piece)| {
                    let piece = Quote { continued: index > 0, whole: whole.clone(), ..piece };
                    Self::new(vec![piece], estimator)
                };
                pieces.into_iter().enumerate().map(passage).collect()
            }
            _ => vec![self.trimmed(limit, estimator)],
        }
    }

    fn trimmed(&self, limit: u64, estimator: &Estimator) -> Self {
        let sizes: Vec<u64> = self.quotes.iter().map(|quote| quote.tokens(estimator)).collect();
        let cap = fair_cap(&sizes, limit);
        Self::new(
            self.quotes.iter().map(|quote| quote.trimmed(cap, estimator)).collect(),
            estimator,
        )
    }
}

/// The history in one request.
pub(crate) type Chunk = Vec<Quote>;

/// Puts passages into as few chunks of `limit` as will hold them, splitting or trimming any that is too large.
pub(crate) fn into_chunks<'a>(
    passages: impl Iterator<Item = &'a Passage>,
    limit: u64,
    estimator: &Estimator,
) -> Vec<Chunk> {
    let passages: Vec<Passage> =
        passages.flat_map(|passage| passage.fitted(limit, estimator)).collect();
    let groups = pack(passages.iter().map(|passage| passage.tokens), limit);
    let mut passages = passages.into_iter();
    groups
        .into_iter()
        .map(|group| {
            passages.by_ref().take(group.len()).flat_map(|passage| passage.quotes).collect()
        })
        .collect()
}

/// Returns the passages of each message. A result is quoted with its call, so its own list is
/// empty, and one that answers no call is left out.
pub(crate) fn quote_messages(
    messages: &[impl MessageView],
    estimator: &Estimator,
) -> Vec<Vec<Passage>> {
    let quote_message = |(message, results): (_, Vec<Option<usize>>)| {
        let statement = statement(message).map(|quote| vec![quote]);
        let exchanges = calls_of(message).zip(results).map(|(call, result)| {
            let answer = match result {
                Some(index) => result_of(&messages[index], Some(call.name)),
                None => missing_result(call, broke_off(message)),
            };
            vec![Quote::of_tool(Speaker::ToolCall, Some(call.name), call.arguments), answer]
        });
        statement
            .into_iter()
            .chain(exchanges)
            .map(|quotes| Passage::new(quotes, estimator))
            .collect()
    };
    messages.iter().zip(find_results(messages)).map(quote_message).collect()
}

fn statement(message: &impl MessageView) -> Option<Quote> {
    let from = match message.role() {
        Role::User => Speaker::User,
        Role::Assistant => Speaker::Assistant,
        Role::BashExecution => Speaker::Shell,
        Role::Custom => Speaker::Host,
        Role::BranchSummary | Role::CompactionSummary => Speaker::EarlierSummary,
        // A host's own message type may have no call ids at all.
        Role::ToolResult if message.tool_call_id().is_none() => {
            return Some(result_of(message, message.tool_name()));
        }
        _ => return None,
    };
    let mut text = Some(text_of(message)).filter(|text| !text.trim().is_empty())?;
    if message.stop_reason() == Some(StopReason::Aborted) {
        text += " [the reply was stopped here]";
    }
    Some(Quote { sender: sender_of(message), ..Quote::new(from, text) })
}

fn result_of(message: &impl MessageView, tool: Option<&str>) -> Quote {
    let from = if message.is_error() { Speaker::ToolError } else { Speaker::ToolResult };
    let text = text_of(message);
    Quote::of_tool(from, tool, ends(&text, TOOL_RESULT_CHARS))
}

fn missing_result(call: Call<'_>, never_ran: bool) -> Quote {
    let text = if never_ran { "[never ran]" } else { "[no result was recorded]" };
    Quote::of_tool(Speaker::ToolError, Some(call.name), text)
}
