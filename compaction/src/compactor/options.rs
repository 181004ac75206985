//! The request for one compaction, as an engine or the built-in compactor receives it.

use std::sync::Arc;

use super::author::SummaryAuthor;
use crate::{CompactionReason, Order};

/// The request for one compaction, as an engine or the built-in compactor receives it.
#[derive(Clone, Debug)]
pub struct CompactOptions {
    order: Order,
    current_tokens: Option<u64>,
    instructions: Option<String>,
    pub(super) author: Option<Arc<dyn SummaryAuthor>>,
}

impl CompactOptions {
    /// Creates options that carry out `order`.
    pub fn new(order: Order) -> Self {
        Self { order, current_tokens: None, instructions: None, author: None }
    }

    /// Sets the size of the context, as the host measures it.
    #[must_use]
    pub fn with_current_tokens(self, tokens: u64) -> Self {
        Self { current_tokens: Some(tokens), ..self }
    }

    /// Sets the summary's focus.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Sets the author of the summary's body. Built-in compaction does all the rest.
    #[must_use]
    pub fn with_author(self, author: Arc<dyn SummaryAuthor>) -> Self {
        Self { author: Some(author), ..self }
    }

    /// Returns whether an engine's author writes the summary's body.
    #[doc(hidden)]
    pub fn has_author(&self) -> bool {
        self.author.is_some()
    }

    /// Returns the compaction's reason and budget.
    pub fn order(&self) -> Order {
        self.order
    }

    /// Returns the summary's focus, if the caller set one.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// Returns how many tokens a prompt may have.
    pub fn token_budget(&self) -> u64 {
        self.order.budget().threshold()
    }

    /// Returns the size of the context, if it is known. After an overflow it is the provider's
    /// count.
    pub fn current_tokens(&self) -> Option<u64> {
        self.order.observed_tokens().or(self.current_tokens)
    }

    /// Returns whether to compact even if the context looks small enough to the engine.
    pub fn is_forced(&self) -> bool {
        self.order.reason() != CompactionReason::Threshold
    }

    /// Returns how far the context must shrink.
    pub fn target(&self) -> CompactTarget {
        match self.order.reason() {
            CompactionReason::Manual | CompactionReason::Threshold => CompactTarget::Threshold,
            _ => CompactTarget::Budget,
        }
    }
}

/// The size to which a compaction must shrink the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompactTarget {
    /// Small enough that the waiting request fits the token budget.
    Budget,
    /// Below the size at which the engine would compact by itself.
    Threshold,
}
