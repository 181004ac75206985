//! The size of one prompt, compared with its budget.

use turnkeep_pruning::ContextSize;

use crate::trigger::budget::{Budget, less_margin, with_margin};
use crate::trigger::flush::FlushState;

/// The token usage of the next prompt, which is the input to a [`Governor`](crate::Governor).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "PromptUsage")]
pub struct Load {
    pub(crate) budget: Budget,
    size: ContextSize,
    engine_estimate: u64,
    pub(crate) overhead: u64,
    pub(crate) output_limit: u64,
    pub(crate) freeable_chars: u64,
    pub(crate) transcript_bytes: u64,
    pub(crate) flush_state: FlushState,
    pub(crate) engine: EngineRole,
}

impl Load {
    /// Creates a load from the `size` of the whole request, with no margin added.
    pub fn new(budget: Budget, size: ContextSize) -> Self {
        Self {
            budget,
            size,
            engine_estimate: 0,
            overhead: 0,
            output_limit: 0,
            freeable_chars: 0,
            transcript_bytes: 0,
            flush_state: FlushState::default(),
            engine: EngineRole::Plain,
        }
    }

    /// Creates an empty load, for a compaction that no prompt triggered.
    pub(crate) fn empty(budget: Budget) -> Self {
        Self::new(budget, ContextSize::default())
    }

    /// Sets how much of the size no compaction can remove: the system prompt and the tool schemas.
    #[must_use]
    pub fn with_overhead(self, overhead: u64) -> Self {
        Self { overhead, ..self }
    }

    /// Sets the output limit that the request asks for.
    #[must_use]
    pub fn with_output_limit(self, output_limit: u64) -> Self {
        Self { output_limit, ..self }
    }

    /// Sets how many characters truncating tool results would free.
    #[must_use]
    pub fn with_freeable_chars(self, freeable_chars: u64) -> Self {
        Self { freeable_chars, ..self }
    }

    /// Sets the size of the stored transcript in bytes.
    #[must_use]
    pub fn with_transcript_bytes(self, transcript_bytes: u64) -> Self {
        Self { transcript_bytes, ..self }
    }

    /// Sets the state of the session's memory flush.
    #[must_use]
    pub fn with_flush_state(self, flush_state: FlushState) -> Self {
        Self { flush_state, ..self }
    }

    /// Sets the context engine's role in compaction.
    #[must_use]
    pub fn with_engine(self, engine: EngineRole) -> Self {
        Self { engine, ..self }
    }

    /// Sets the engine's own token estimate of the messages. A larger one brings the flush and the
    /// threshold forward. Whether a prompt fits is not the engine's to say.
    #[must_use]
    pub fn with_engine_estimate(self, engine_estimate: u64) -> Self {
        Self { engine_estimate, ..self }
    }

    pub(crate) fn size_for_thresholds(&self) -> u64 {
        self.size().max(self.engine_estimate.saturating_add(self.overhead))
    }

    pub(crate) fn size(&self) -> u64 {
        self.size.total()
    }

    /// Returns the largest prompt that leaves room for the reply.
    pub(crate) fn ceiling(&self) -> u64 {
        self.budget.window().saturating_sub(self.output_limit)
    }

    /// Returns the size above which the context is compacted after a turn.
    pub(crate) fn limit(&self) -> u64 {
        if self.can_meet_threshold() { self.budget.threshold() } else { self.ceiling() }
    }

    pub(crate) fn fits_window(&self) -> bool {
        self.size().saturating_add(self.output_limit) <= self.budget.window()
    }

    /// Returns how far the prompt, with the margin on its estimated part, is over the threshold.
    pub(crate) fn over_threshold(&self) -> u64 {
        let assembled = self.size.reported().saturating_add(with_margin(self.size.estimated()));
        let history = with_margin(self.engine.history_tokens().unwrap_or(0));
        assembled.max(history).saturating_sub(self.budget.threshold())
    }

    /// Returns false when the overhead all but fills the threshold. Aiming for it would then
    /// compact before every call and never get there, so only the window itself is enforced.
    pub(crate) fn can_meet_threshold(&self) -> bool {
        let threshold = self.budget.threshold();
        less_margin(threshold).saturating_sub(self.overhead) >= threshold / 4
    }

    /// Returns the tokens that a summary and the kept tail may take together.
    pub(crate) fn room(&self) -> u64 {
        let under_ceiling = less_margin(self.ceiling().saturating_sub(self.overhead));
        if self.can_meet_threshold() {
            under_ceiling.min(less_margin(self.budget.threshold()).saturating_sub(self.overhead))
        } else {
            under_ceiling
        }
    }
}

/// A context engine's role in compaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineRole {
    /// The engine leaves the timing of compaction to the governor.
    #[default]
    Plain,
    /// The governor times compaction, and the history before assembly must fit as well.
    PlainMayOverflow {
        /// The estimated size of the history before assembly.
        history_tokens: u64,
    },
    /// The engine times its own compaction, and is responsible for the size of its prompts.
    Owner,
    /// The engine times its own compaction, but has its prompts and unassembled history checked.
    OwnerMayOverflow {
        /// The estimated size of the history before assembly.
        history_tokens: u64,
    },
}

impl EngineRole {
    pub(crate) fn owns_compaction(self) -> bool {
        matches!(self, Self::Owner | Self::OwnerMayOverflow { .. })
    }

    fn history_tokens(self) -> Option<u64> {
        match self {
            Self::Plain | Self::Owner => None,
            Self::PlainMayOverflow { history_tokens }
            | Self::OwnerMayOverflow { history_tokens } => Some(history_tokens),
        }
    }
}

/// The cheapest way to take some tokens out of a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Fits,
    CompactOnly,
    TruncateOnly,
    CompactThenTruncate,
}

impl Route {
    pub(crate) fn choose(excess_tokens: u64, freeable_chars: u64) -> Self {
        // A token is about four characters. Truncation alone is trusted only with room to spare.
        let comfortable = excess_tokens
            .saturating_mul(4)
            .saturating_add(2_048)
            .max(excess_tokens.saturating_mul(6));
        match (excess_tokens, freeable_chars) {
            (0, _) => Self::Fits,
            (_, 0) => Self::CompactOnly,
            _ if freeable_chars >= comfortable => Self::TruncateOnly,
            _ => Self::CompactThenTruncate,
        }
    }
}
