//! The request for one compaction, as an engine or the built-in compactor receives it.

use std::sync::Arc;

use super::author::SummaryAuthor;
use crate::{CompactionReason, Order};

/// What a compaction is asked to do.
#[derive(Clone, Debug)]
pub struct CompactOptions {
    order: Order,
    current_tokens: Option<u64>,
    instructions: Option<String>,
    pub(super) author: Option<Arc<dyn SummaryAuthor>>,
}

impl CompactOptions {
    /// Options that carry out `order`.
    pub fn new(order: Order) -> Self {
        Self { order, current_tokens: None, instructions: None, author: None }
    }

    /// Sets the size of the context, as the host measures it.
    #[must_use]
    pub fn with_current_tokens(self, tokens: u64) -> Self {
        Self { current_tokens: Some(tokens), ..self }
    }

    /// Sets what the summary should dwell on.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Has `author` write the summary's body, while built-in compaction does all the rest.
    #[must_use]
    pub fn with_author(self, author: Arc<dyn SummaryAuthor>) -> Self {
        Self { author: Some(author), ..self }
    }

    /// Why, and within what budget.
    pub fn order(&self) -> Order {
        self.order
    }

    /// What the summary should dwell on.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// The tokens that a prompt may have.
    pub fn token_budget(&self) -> u64 {
        self.order.budget().threshold()
    }

    /// The size of the context, if it is known. After an overflow it is the provider's count.
    pub fn current_tokens(&self) -> Option<u64> {
        self.order.observed_tokens().or(self.current_tokens)
    }

    /// Whether to compact even if the context looks small enough to the engine.
    pub fn is_forced(&self) -> bool {
        self.order.reason() != CompactionReason::Threshold
    }

    /// How far the context must shrink.
    pub fn target(&self) -> CompactTarget {
        match self.order.reason() {
            CompactionReason::Manual | CompactionReason::Threshold => CompactTarget::Threshold,
            _ => CompactTarget::Budget,
        }
    }
}

/// How far a compaction must shrink the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompactTarget {
    /// Until the waiting request fits the token budget.
    Budget,
    /// To below the size at which the engine would compact by itself.
    Threshold,
}
