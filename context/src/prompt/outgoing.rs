use turnkeep_providers::Model;
use turnkeep_transcript::{Item, Message, MessageView, Part};

use super::report::PromptReport;
use super::request::{Request, Tool};

/// What one model call is sent: valid for its provider, and with a report of how it came to be.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// Its system prompt has the engine's addition in it.
    pub(super) request: Request,
    pub(super) items: Vec<Item>,
    pub(super) report: PromptReport,
}

impl Prompt {
    /// The model to call.
    pub fn model(&self) -> &Model {
        self.request.model()
    }

    /// The system prompt with what an engine added to it. It may be empty.
    pub fn system(&self) -> &str {
        self.request.system()
    }

    /// The tools that the model may call.
    pub fn tools(&self) -> &[Tool] {
        self.request.tools()
    }

    /// The most tokens that the reply may have.
    pub fn max_output_tokens(&self) -> u64 {
        self.request.max_output_tokens()
    }

    /// The messages to send. Each is a user message, an assistant message or a tool result.
    pub fn messages(
        &self,
    ) -> impl DoubleEndedIterator<Item = &Message> + ExactSizeIterator + Clone {
        self.items.iter().map(Item::message)
    }

    /// The same messages, each with the entry that it came from.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Whether any message holds an image.
    pub fn has_images(&self) -> bool {
        self.messages().flat_map(Message::parts).any(|part| matches!(part, Part::Image { .. }))
    }

    /// Sizes, cuts and repairs, and whether the provider's cache still applies.
    pub fn report(&self) -> &PromptReport {
        &self.report
    }
}
