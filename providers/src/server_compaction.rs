//! Compaction on the provider's side: how to ask for it, and how to recognise its result.

use turnkeep_transcript::{Message, Part, Role, StopReason};

use crate::json::Object;
use crate::model::{Api, Model};
use crate::quirks::Quirk;

/// Anthropic refuses a lower trigger.
const LEAST_ANTHROPIC_TRIGGER: u64 = 50_000;

/// A request to a provider to summarise the history itself, once a prompt reaches a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerCompaction {
    api: Api,
    trigger_tokens: u64,
}

impl ServerCompaction {
    /// Returns the request for `model`, unless its provider cannot compact at that size.
    pub fn new(model: &Model, trigger_tokens: u64) -> Option<Self> {
        let is_possible = match model.api() {
            Api::AnthropicMessages => trigger_tokens >= LEAST_ANTHROPIC_TRIGGER,
            api => api == Api::OpenAiResponses,
        };
        (is_possible && model.has_quirk(Quirk::ServerCompaction))
            .then_some(Self { api: model.api(), trigger_tokens })
    }

    /// Returns the name and the value of the body's field that asks for it.
    pub fn field(self) -> (&'static str, serde_json::Value) {
        let value = match self.api {
            Api::AnthropicMessages => serde_json::json!({"edits": [{
                "type": "compact_20260112",
                "trigger": {"type": "input_tokens", "value": self.trigger_tokens},
            }]}),
            _ => {
                serde_json::json!([{"type": "compaction", "compact_threshold": self.trigger_tokens}])
            }
        };
        ("context_management", value)
    }

    /// Returns the HTTP header without which the provider refuses that field, if there is one.
    pub fn header(self) -> Option<(&'static str, &'static str)> {
        (self.api == Api::AnthropicMessages).then_some(("anthropic-beta", "compact-2026-01-12"))
    }

    /// Returns whether a reply holds a summary that its provider wrote.
    pub fn has_summary(reply: &Message) -> bool {
        reply.blocks().iter().any(|block| match block.part() {
            Part::Provider { api, json } if json.contains("compaction") => {
                // Anthropic reports a compaction that failed as a block with no content.
                let (fields, is_anthropic) =
                    (Object::parse(json), api == Api::AnthropicMessages.as_str());
                let content = if is_anthropic { "content" } else { "encrypted_content" };
                fields.text("type") == "compaction" && !fields.text(content).is_empty()
            }
            _ => false,
        })
    }

    /// Returns whether a reply holds a summary that stands, for `model`, for all that came before it.
    pub fn is_in(reply: &Message, model: &Model) -> bool {
        reply.role() == Role::Assistant
            && Self::has_summary(reply)
            && reply.api() == Some(model.api().as_str())
            && reply.provider() == Some(model.provider())
            && (model.api() == Api::AnthropicMessages || reply.model() == Some(model.id()))
            && !reply.stop_reason().is_some_and(StopReason::is_failure)
    }
}
