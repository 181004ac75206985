//! The request for one compaction, and how much it may keep.

use std::fmt;

use crate::settings::CompactionSettings;
use crate::trigger::budget::{Budget, share};
use crate::trigger::load::Load;

/// The lead-in and tags that a model sees around a summary.
pub(crate) const WRAPPER_TOKENS: u64 = 56;
/// A summary that is smaller than this says next to nothing.
const USEFUL_SUMMARY_TOKENS: u64 = 192;

/// A request for one compaction, from the [`Governor`](crate::Governor) or the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "CompactionRequest")]
pub struct Order {
    pub(crate) reason: CompactionReason,
    pub(crate) depth: Depth,
    pub(crate) budget: Budget,
    pub(crate) room: u64,
    pub(crate) observed_tokens: Option<u64>,
}

impl Order {
    /// Creates the order for a compaction that the user asked for. It summarises everything, unless
    /// the settings state how much to keep.
    pub fn manual(budget: Budget, settings: &CompactionSettings) -> Self {
        let depth = if settings.manual_keeps_tail() { Depth::Normal } else { Depth::Everything };
        Self::new(CompactionReason::Manual, depth, &Load::empty(budget))
    }

    /// Creates the order for a threshold compaction, for a host or engine that times its own.
    pub fn threshold(budget: Budget) -> Self {
        Self::new(CompactionReason::Threshold, Depth::Normal, &Load::empty(budget))
    }

    pub(crate) fn new(reason: CompactionReason, depth: Depth, load: &Load) -> Self {
        Self { reason, depth, budget: load.budget, room: load.room(), observed_tokens: None }
    }

    /// Leaves room for a system prompt and tool schemas. The governor's orders already do.
    #[must_use]
    pub fn with_overhead(self, overhead: u64) -> Self {
        Self { room: Load::empty(self.budget).with_overhead(overhead).room(), ..self }
    }

    /// Returns what triggered the compaction.
    pub fn reason(&self) -> CompactionReason {
        self.reason
    }

    /// Returns whether a host's context engine gets this order even if it has not asked for
    /// automatic compactions.
    pub fn through_engine(&self) -> bool {
        self.reason != CompactionReason::Threshold
    }

    /// Returns whether a summary that was written ahead can serve this order. It cannot serve the
    /// user's, which may have a focus, or one for a tighter cut.
    #[doc(hidden)]
    pub fn takes_summary_written_ahead(&self) -> bool {
        self.depth == Depth::Normal && self.reason != CompactionReason::Manual
    }

    /// Returns the prompt's size after a provider's overflow. That is the provider's count, or
    /// else one more than the window.
    pub fn observed_tokens(&self) -> Option<u64> {
        self.observed_tokens
    }

    /// Returns the budget of the model that the compaction makes room for.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Returns the tokens that the summary and the kept tail may take together.
    pub fn target_tokens(&self) -> u64 {
        self.room
    }

    /// Shares out what the pins leave of the room. With no overhead and no pins, that gives the
    /// tail up to half of the threshold and the summary a quarter.
    pub(crate) fn allowance(&self, pinned_tokens: u64, message_tokens: u64) -> Allowance {
        // Pins that were sized for a larger model may fill the threshold and still fit the window.
        let least = self.room.min(USEFUL_SUMMARY_TOKENS + WRAPPER_TOKENS);
        let room = self.room.saturating_sub(pinned_tokens).max(least);
        let usable = room.saturating_sub(WRAPPER_TOKENS);
        let summary = share(room, 3, 10)
            .max(USEFUL_SUMMARY_TOKENS.min(usable))
            .min(self.budget.summary_tokens());
        let tail_limit = usable.saturating_sub(summary);
        let normal = self.budget.keep_recent().min(share(room, 6, 10));
        let keep = match self.depth {
            Depth::Normal => Some(normal),
            Depth::Tight => Some(normal.min(message_tokens) / 4),
            Depth::Everything => None,
        };
        Allowance { summary, keep, tail_limit }
    }
}

/// The trigger of a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompactionReason {
    /// The user asked for the compaction.
    Manual,
    /// The context or the transcript reached its size threshold, before or after a turn.
    Threshold,
    /// A prompt was too large, by the estimate or according to the provider.
    Overflow,
    /// A large prompt timed out.
    Timeout,
}

impl CompactionReason {
    /// Returns the name that a checkpoint stores.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Threshold => "auto-threshold",
            Self::Overflow => "overflow-retry",
            Self::Timeout => "timeout-retry",
        }
    }
}

impl fmt::Display for CompactionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// The depth of a compaction's cut, which sets how much of the tail is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    Normal,
    /// A quarter of the usual tail.
    Tight,
    /// No tail at all.
    Everything,
}

impl Depth {
    pub(crate) fn deeper(self) -> Option<Self> {
        match self {
            Self::Normal => Some(Self::Tight),
            Self::Tight => Some(Self::Everything),
            Self::Everything => None,
        }
    }
}

/// The tokens that one compaction allots to its summary and its kept tail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub(crate) summary: u64,
    /// The tail to aim for. `None` for a hard checkpoint.
    pub(crate) keep: Option<u64>,
    /// One large message can carry the tail far past its aim. The cut moves on to stay within this.
    pub(crate) tail_limit: u64,
}
