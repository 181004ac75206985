//! The errors of compaction and of summarisers.

use std::fmt;

/// An error that stopped a compaction, or a turn that needed one. The session is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The context window is too small to compact in, whatever the settings.
    #[error("a window of {window} tokens is too small to compact in; use one of 2048 or more")]
    #[non_exhaustive]
    WindowTooSmall {
        /// The chat model's window, or the summariser's.
        window: u64,
    },
    /// The prompt is too large, and nothing more can be taken out of it.
    #[error("context overflow: {0}; {advice}", advice = .0.advice())]
    ContextOverflow(Sizes),
    /// The prompt is too large, and the request to summarise it overflowed too.
    #[error("compaction failure: the summariser overflowed too, and {0}; {advice}", advice = .0.advice())]
    CompactionFailure(Sizes),
    /// The summariser gave no answer.
    #[error("no summary was written: {0}; the conversation is unchanged, so try again")]
    Summarizer(#[from] SummaryError),
    /// The host has set no summariser. This is the reason that a report gives for a summary of excerpts.
    #[error("there is no summariser; give one to the builder")]
    NoSummarizer,
    /// The summariser's answers could not be used.
    #[error("no summary was written: {0}; try again, or choose another compaction model")]
    BadSummary(#[from] Flaw),
    /// The summary would take as much room as what it replaces.
    #[error("a summary would not make the conversation smaller, so it is left as it is")]
    NoGain,
    /// The summarised history was replaced while the summary was being written.
    #[error("the conversation changed while it was being summarised; compact again")]
    HistoryChanged,
    /// A hook or an engine chose a tail that cannot be kept.
    #[error(
        "the first kept entry is not on the branch, or parts a tool call from its result; choose another"
    )]
    BadCut,
    /// The context engine could not compact, for this reason.
    #[error("the context engine could not compact: {0}")]
    EngineFailed(String),
    /// The pinned texts would leave a compacted conversation no room.
    #[error(
        "pinned text would take {tokens} tokens and may take {limit}; shorten it or unpin some"
    )]
    #[non_exhaustive]
    PinTooLarge {
        /// The size of all pins, the new one included.
        tokens: u64,
        /// The most that pins may take in this window.
        limit: u64,
    },
}

/// An error from a call to a summariser.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SummaryError {
    /// The call failed, and may be retried.
    #[error("the summariser failed ({0})")]
    Failed(String),
    /// The request was too large for the model.
    #[error("the request was too large for the summariser")]
    Overflow,
    /// The call timed out, and is not retried.
    #[error("the summariser timed out")]
    Timeout,
    /// The host cancelled the compaction, or reset or erased its session. Nothing else is tried.
    #[error("the compaction was cancelled")]
    Cancelled,
}

impl SummaryError {
    /// Creates a [`Self::Failed`] from any error, as in `.map_err(SummaryError::failed)`.
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// The defect for which a summariser's answer was rejected.
///
/// The check uses no model. It knows refusals in over 25 languages, and the pronouns of a reply to
/// the chat in 12. An answer that has a summary's sections, or that reports ("The user asked…"),
/// need share no word with the history. So a long refusal in an unknown language can pass, and so
/// can a chat message that reads as a statement about the history.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The answer had no text.
    #[error("the summariser's answer was blank")]
    Blank,
    /// The answer was truncated at the output limit.
    #[error("the summariser's answer was cut off")]
    CutOff,
    /// The answer was far longer than the output limit allows.
    #[error("the summariser's answer was far over its output limit")]
    Huge,
    /// The answer repeated the request.
    #[error("the summariser repeated its request")]
    Echo,
    /// The answer declined the task.
    #[error("the summariser refused to summarise")]
    Refusal,
    /// The answer was a further message of the conversation.
    #[error("the summariser continued the conversation")]
    Continuation,
    /// The answer had nothing to do with the history.
    #[error("the summariser's answer was not about the conversation")]
    Unrelated,
    /// The answer failed the audit of safeguard mode.
    #[error(
        "the summary failed its audit (missing: {headings} headings, {identifiers} identifiers, {keywords} words of the latest request)"
    )]
    #[non_exhaustive]
    Audit {
        /// The number of required headings that the answer lacks.
        headings: usize,
        /// The number of recent identifiers that the answer lacks.
        identifiers: usize,
        /// The number of further words of the latest user message that the answer needs.
        keywords: usize,
    },
}

/// The size of each part of a prompt that could not be sent, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub(crate) window: u64,
    pub(crate) overhead: u64,
    pub(crate) messages: u64,
    pub(crate) output_limit: u64,
    pub(crate) observed: Option<u64>,
    pub(crate) compaction_failed: bool,
}

impl Sizes {
    /// Returns the model's window.
    pub fn window(self) -> u64 {
        self.window
    }

    /// Returns the size of the system prompt and the tool schemas.
    pub fn overhead(self) -> u64 {
        self.overhead
    }

    /// Returns the size of the conversation, its summary included.
    pub fn messages(self) -> u64 {
        self.messages
    }

    /// Returns the output limit that the request asked for.
    pub fn output_limit(self) -> u64 {
        self.output_limit
    }

    /// Returns the provider's own count, if it refused the prompt and gave one.
    pub fn observed(self) -> Option<u64> {
        self.observed
    }

    fn advice(self) -> &'static str {
        if self.overhead.saturating_add(self.output_limit) >= self.window {
            "shorten the system prompt, offer fewer tools, lower the output limit or use a larger model"
        } else if self.compaction_failed {
            "compaction failed, so check the summariser and retry, run /compact, or start afresh with /new"
        } else {
            "retry, run /compact, or start afresh with /new"
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { window, overhead, messages, output_limit, .. } = self;
        write!(
            formatter,
            "the prompt is too large (window {window} tokens, system prompt and tools {overhead}, \
             messages {messages}, output limit {output_limit}"
        )?;
        if let Some(observed) = self.observed {
            write!(formatter, ", counted by the provider {observed}")?;
        }
        formatter.write_str(")")
    }
}
