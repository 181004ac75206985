//! The finished prompt that a host sends.

use std::sync::Arc;

use turnkeep_providers::internal::PrefixDigest;
use turnkeep_providers::{Model, Tool};
use turnkeep_transcript::{Item, Message, MessageView, Part};

use super::report::PromptReport;
use super::request::Request;

/// The input of one model call, valid for its provider, with a report of its cuts and repairs.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// The request, with the engine's addition in its system prompt.
    pub(super) request: Request,
    pub(super) items: Arc<Vec<Item>>,
    pub(super) report: PromptReport,
    /// The stamp for the reply, if the model binds its reasoning to its prefix.
    pub(crate) digest: Option<PrefixDigest>,
    /// It is the chat's last prompt with an instruction to summarise it.
    pub(super) is_cached_summary: bool,
}

impl Prompt {
    /// Returns whether the prompt is for a fallback model, for which nothing is pruned or compacted.
    pub fn is_stand_in(&self) -> bool {
        self.request.is_stand_in()
    }

    /// Returns the model to call.
    pub fn model(&self) -> &Model {
        self.request.model()
    }

    /// Returns the system prompt, including an engine's addition. It may be empty.
    pub fn system(&self) -> &str {
        self.request.system()
    }

    /// Returns the tools that the model may call, with names and schemas that its API takes.
    pub fn tools(&self) -> &[Tool] {
        self.request.tools.sent()
    }

    /// Returns the reply's token limit.
    pub fn max_output_tokens(&self) -> u64 {
        self.request.max_output_tokens()
    }

    /// Returns the messages to send. Each is a user message, an assistant message or a tool result.
    pub fn messages(
        &self,
    ) -> impl DoubleEndedIterator<Item = &Message> + ExactSizeIterator + Clone {
        self.items.iter().map(Item::message)
    }

    /// Returns the messages to send, each with the entry that it came from.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Returns whether any message holds an image, a document or a recording.
    pub fn has_images(&self) -> bool {
        self.messages().flat_map(Message::parts).any(Part::is_media)
    }

    /// Returns the report of sizes, cuts and repairs, and of whether the provider's cache applies.
    pub fn report(&self) -> &PromptReport {
        &self.report
    }
}
