//! The tool calls of a reply.

use serde::Deserialize;

use super::{Block, Part};

/// A tool call, borrowed from its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolCall<'a> {
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
    /// The fields of a call on OpenAI Responses that no other API has.
    responses_fields: Option<&'a str>,
}

impl<'a> ToolCall<'a> {
    pub(super) fn of(block: &'a Block) -> Option<Self> {
        let Part::ToolCall { id, name, arguments } = block.part() else { return None };
        Some(Self {
            id,
            name,
            arguments,
            responses_fields: block.provider_fields("openai-responses"),
        })
    }

    /// Returns the call's id, which its result must refer to.
    pub fn id(self) -> &'a str {
        self.id
    }

    /// Returns the tool's name. One of OpenAI's built-in tools goes by its type, such as `shell`.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// Returns the arguments as JSON text, usually of an object. The free text of a call to a custom
    /// tool is under `input`.
    pub fn arguments(self) -> &'a str {
        self.arguments
    }

    /// Returns the namespace of the tool, if the request to OpenAI Responses declared it in one.
    pub fn namespace(self) -> Option<String> {
        /// The one field that is wanted.
        #[derive(Deserialize)]
        struct Fields {
            namespace: String,
        }
        serde_json::from_str::<Fields>(self.responses_fields?).ok().map(|fields| fields.namespace)
    }
}
