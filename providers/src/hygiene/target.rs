//! The model that a history is repaired for, and what follows from its API and its quirks.

use std::time::SystemTime;

use turnkeep_transcript::Message;

use crate::model::{Api, Model};
use crate::quirks::Quirk;

/// The model that a history is repaired for.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) model: Model,
    pub(super) compacted_at: Option<SystemTime>,
    /// The history is not to be sent, so the limits on a request do not apply.
    pub(super) is_export: bool,
}

impl Target {
    pub(super) fn api(&self) -> Api {
        self.model.api()
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.model.has_quirk(quirk)
    }

    /// Returns whether this model wrote the message, so that its signatures are still valid.
    pub(super) fn wrote(&self, message: &Message) -> bool {
        self.served(message) && message.model() == Some(self.model.id())
    }

    /// Returns whether the message's server tools and citations may go back. Anthropic's are valid for
    /// all of its models; on the other APIs they are tied to one model's reasoning.
    pub(super) fn owns_content_of(&self, message: &Message) -> bool {
        self.wrote(message) || (self.api() == Api::AnthropicMessages && self.served(message))
    }

    pub(super) fn predates_compaction(&self, message: &Message) -> bool {
        self.compacted_at.is_some_and(|at| message.timestamp().is_some_and(|written| written < at))
    }

    /// Returns whether a tool turn that began without reasoning cannot go on.
    pub(super) fn needs_reasoning_to_open_turn(&self) -> bool {
        self.model.reasoning()
            && self.has(Quirk::SignedReasoning)
            && self.has(Quirk::LeadingReasoning)
    }

    fn served(&self, message: &Message) -> bool {
        let api = message.api().and_then(|name| name.parse::<Api>().ok());
        message.provider() == Some(self.model.provider()) && api.is_none_or(|api| api == self.api())
    }
}
