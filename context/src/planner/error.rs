//! The reasons for which no prompt can be planned.

use turnkeep_compaction::Decision;

/// The reason for which no prompt can be planned. The caller words it for its own users.
#[derive(Debug)]
pub enum PlanError {
    /// The prompt is over the model's window, and no remedy is left.
    TooManyTokens(turnkeep_compaction::Error),
    /// The request is over the provider's limit in bytes, and no remedy is left.
    TooManyBytes {
        /// The size of the whole request.
        bytes: u64,
        /// The size of its messages.
        message_bytes: u64,
        /// The provider's limit.
        limit: u64,
    },
    /// No part of the history fits the window of the model that is to run a memory flush.
    FlushTooLarge {
        /// The size of the prompt, with the room for its reply.
        tokens: u64,
        /// The model's window.
        window: u64,
    },
    /// No part of the history fits that model's limit in bytes.
    FlushTooManyBytes {
        /// The size of the request.
        bytes: u64,
        /// The model's limit.
        limit: u64,
    },
    /// The governor made a decision for which the planner has no action.
    UnknownDecision(Decision),
}
