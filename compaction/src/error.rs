//! Why a compaction, or a turn that needed one, stopped.

use std::fmt;

/// Why a compaction, or a turn that needed one, stopped. The session is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No settings can make this window work.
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
    /// The summariser's answers could not be used.
    #[error("no summary was written: {0}; try again, or choose another compaction model")]
    BadSummary(#[from] Flaw),
    /// The summary would take as much room as what it replaces.
    #[error("a summary would not make the conversation smaller, so it is left as it is")]
    NoGain,
    /// What the summary covers was replaced while it was being written.
    #[error("the conversation changed while it was being summarised; compact again")]
    HistoryChanged,
    /// A hook or an engine chose a tail that cannot be kept.
    #[error(
        "the first kept entry is not on the branch, or parts a tool call from its result; choose another"
    )]
    BadCut,
    /// The context engine says that it could not compact, for this reason.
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

/// Why a summariser gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SummaryError {
    /// The call failed, and may be made again.
    #[error("the summariser failed ({0})")]
    Failed(String),
    /// The request was too large for the model.
    #[error("the request was too large for the summariser")]
    Overflow,
    /// The call took too long. It is not made again.
    #[error("the summariser timed out")]
    Timeout,
    /// The host no longer wants the compaction. Nothing else is tried.
    #[error("the compaction was cancelled")]
    Cancelled,
}

impl SummaryError {
    /// [`Self::Failed`], from any error: `.map_err(SummaryError::failed)`.
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// What was wrong with a summariser's answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// It had no text.
    #[error("the summariser's answer was blank")]
    Blank,
    /// It ended at the output limit.
    #[error("the summariser's answer was cut off")]
    CutOff,
    /// It was far longer than the output limit allows.
    #[error("the summariser's answer was far over its output limit")]
    Huge,
    /// It repeated the request.
    #[error("the summariser repeated its request")]
    Echo,
    /// It failed the audit of safeguard mode.
    #[error(
        "the summary failed its audit (missing: {headings} headings, {identifiers} identifiers, {keywords} words of the latest request)"
    )]
    #[non_exhaustive]
    Audit {
        /// How many required headings it lacks.
        headings: usize,
        /// How many recent identifiers it lacks.
        identifiers: usize,
        /// How many more words of the latest user message it needs.
        keywords: usize,
    },
}

/// The parts of a prompt that could not be sent, in tokens.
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
    /// The model's window.
    pub fn window(self) -> u64 {
        self.window
    }

    /// The system prompt and the tool schemas.
    pub fn overhead(self) -> u64 {
        self.overhead
    }

    /// The conversation, its summary included.
    pub fn messages(self) -> u64 {
        self.messages
    }

    /// The room that was asked for the reply.
    pub fn output_limit(self) -> u64 {
        self.output_limit
    }

    /// The provider's own count, if it refused the prompt and gave one.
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
