//! Divides a model's context window into the reserve, the kept tail and the summary.

use crate::error::Error;
use crate::settings::CompactionSettings;

/// Below this, the summariser's instructions leave no room for any history.
pub(crate) const SMALLEST_WINDOW: u64 = 1_024;
/// However large the reserve, a prompt may use this much, or half of a smaller window.
const LEAST_PROMPT_TOKENS: u64 = 8_000;

/// The token budget for one model: the settings' sizes, scaled to its context window.
///
/// By default the reserve, the kept tail and the summary are each at most about a quarter of the
/// window. A summary is also at most 16,000 characters, pins aside. A large system prompt, many
/// tools or pins shrink the tail and the summary in proportion.
///
/// ```
/// use turnkeep_compaction::{Budget, CompactionSettings};
///
/// let settings = CompactionSettings::default();
/// assert_eq!(Budget::new(200_000, &settings)?.threshold(), 180_000);
///
/// let small = Budget::new(4_096, &settings)?;
/// assert_eq!((small.threshold(), small.keep_recent()), (3_072, 1_024));
/// # Ok::<(), turnkeep_compaction::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    window: u64,
    reserve: u64,
    keep_recent: u64,
    flush_margin: u64,
}

impl Budget {
    /// Creates the budget for a context window of `window` tokens.
    ///
    /// # Errors
    ///
    /// [`Error::WindowTooSmall`] if the window is under 1,024 tokens.
    pub fn new(window: u64, settings: &CompactionSettings) -> Result<Self, Error> {
        if window < SMALLEST_WINDOW {
            return Err(Error::WindowTooSmall { window });
        }
        let (wanted, keep_recent) = settings.sizes_for(window);
        let reserve = wanted.min(window - LEAST_PROMPT_TOKENS.min(window / 2));
        let threshold = window - reserve;
        Ok(Self {
            window,
            reserve,
            keep_recent: keep_recent.min(threshold / 2),
            flush_margin: settings.memory_flush().soft_threshold_tokens().min(threshold / 4),
        })
    }

    /// Returns the model's window.
    pub fn window(self) -> u64 {
        self.window
    }

    /// Returns the part of the window that is kept free for a turn and its reply.
    pub fn reserve(self) -> u64 {
        self.reserve
    }

    /// Returns the size at which the context is compacted: the window less the reserve.
    pub fn threshold(self) -> u64 {
        self.window - self.reserve
    }

    /// Returns the size from which a summary is written ahead: four fifths of the threshold.
    pub fn ahead_threshold(self) -> u64 {
        ahead_of(self.threshold())
    }

    /// Returns how much of the conversation's end a compaction keeps: at most half the threshold.
    pub fn keep_recent(self) -> u64 {
        self.keep_recent
    }

    /// Returns how many tokens may come back into view after a compaction without undoing it: half
    /// of what it freed, and no more than leads to the threshold.
    pub fn regainable(self, tokens_before: u64, tokens_after: u64) -> u64 {
        let freed = tokens_before.saturating_sub(tokens_after);
        self.threshold().saturating_sub(tokens_after).min(freed / 2)
    }

    /// Returns the size at which a memory flush falls due.
    pub(crate) fn flush_threshold(self) -> u64 {
        self.threshold() - self.flush_margin
    }

    /// Returns the most that a summary takes, pinned text aside: a quarter of the threshold.
    pub(crate) fn summary_tokens(self) -> u64 {
        self.threshold() / 4
    }

    /// Returns the most that the host may pin: what a full tail and a full summary leave.
    pub(crate) fn pin_tokens(self) -> u64 {
        self.threshold() - self.keep_recent - self.summary_tokens()
    }
}

/// Returns the size from which a compaction that is due at `limit` is prepared in the background.
pub(crate) fn ahead_of(limit: u64) -> u64 {
    share(limit, 4, 5)
}

/// Returns an estimate with a fifth added, for what the estimator may have missed.
pub(crate) fn with_margin(tokens: u64) -> u64 {
    tokens.saturating_add(tokens.div_ceil(5))
}

/// Returns the largest estimate that stays within `tokens` once the margin is added.
pub(crate) fn less_margin(tokens: u64) -> u64 {
    share(tokens, 5, 6)
}

/// Returns `tokens * numerator / denominator`, rounded down.
pub(crate) fn share(tokens: u64, numerator: u64, denominator: u64) -> u64 {
    let exact = u128::from(tokens) * u128::from(numerator) / u128::from(denominator.max(1));
    u64::try_from(exact).unwrap_or(u64::MAX)
}

pub(crate) fn total(sizes: impl IntoIterator<Item = u64>) -> u64 {
    sizes.into_iter().fold(0, u64::saturating_add)
}
