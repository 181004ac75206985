//! The size of a context, from reported usage and estimates.

use turnkeep_transcript::{MessageView, Role, StopReason, Usage};

use super::Estimator;
use crate::measure::Measure;

/// A context's size in tokens: the provider's last count, plus an estimate of the rest.
///
/// ```
/// use turnkeep_pruning::{ContextSize, Estimator};
/// use turnkeep_transcript::{Message, Usage};
///
/// let messages = [
///     Message::user("Hello"),
///     Message::assistant("Hello!").with_usage(Usage::new(900, 3)),
///     Message::user("What next?"),
/// ];
/// let estimator = Estimator::o200k();
/// let size = ContextSize::of(&messages, &estimator, 0);
///
/// assert_eq!(size.reported(), 903);
/// assert_eq!(size.estimated(), estimator.message(&messages[2]));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContextSize {
    reported: u64,
    estimated: u64,
}

impl ContextSize {
    /// Creates a size from its reported and estimated tokens.
    pub fn new(reported: u64, estimated: u64) -> Self {
        Self { reported, estimated }
    }

    /// Measures a context as its newest valid usage plus an estimate of the later messages.
    ///
    /// `overhead` is the tokens of the system prompt and tools. Reported usage includes those, so
    /// they are added only when there is none. Usage is not valid if it counts no prompt, if its
    /// reply failed, or if it is no newer than a compaction summary.
    pub fn of(messages: &[impl MessageView], estimator: &Estimator, overhead: u64) -> Self {
        match newest_usage(messages) {
            Some((index, usage)) => {
                Self::new(usage.total(), estimator.messages(&messages[index + 1..]))
            }
            None => Self::new(0, estimator.messages(messages).saturating_add(overhead)),
        }
    }

    /// Returns the tokens that a provider counted, or 0 if no count is still valid.
    pub fn reported(self) -> u64 {
        self.reported
    }

    /// Returns the tokens that were estimated.
    pub fn estimated(self) -> u64 {
        self.estimated
    }

    /// Returns the sum of the reported and estimated tokens.
    pub fn total(self) -> u64 {
        self.reported.saturating_add(self.estimated)
    }
}

/// Returns the newest usage that is valid for this context, with the index of its message.
///
/// Usage is ignored if it counts no prompt, if its reply failed, or if it is no newer than a
/// compaction summary among the messages.
pub fn newest_usage(messages: &[impl MessageView]) -> Option<(usize, Usage)> {
    let summaries = messages.iter().filter(|message| message.role() == Role::CompactionSummary);
    let compacted_at = summaries.filter_map(MessageView::timestamp).max();
    messages.iter().enumerate().rev().find_map(|(index, message)| {
        let is_stale = || compacted_at.is_some() && message.timestamp() <= compacted_at;
        let counts_prompt = |usage: &Usage| usage.total() > usage.output();
        let total = || message.usage().filter(counts_prompt).map_or(0, Usage::total);
        // Cached, since with a provider that reports no usage every search visits every reply.
        if message.role() != Role::Assistant
            || message.measured(Measure::ReportedTokens.key(), total) == 0
            || message.stop_reason().is_some_and(StopReason::is_failure)
            || is_stale()
        {
            return None;
        }
        Some((index, message.usage()?))
    })
}
