//! Messages: their roles, their order, and the model that wrote a reply.

use rig_core::message::{self as rig, AssistantMessage, Origin, ToolResult, UserContent};
use serde_json::to_value;
use turnkeep::{Api, Message, Model, Role};

use super::{block, outcome};
use crate::Result;

/// The flag of a message that rig had as part of the one before it.
const CONTINUES: &str = "rigContinues";
const ORIGIN: &str = "rigOrigin";
const SYSTEM: &str = "rig.system";

/// rig's names for the APIs that it shares with turnkeep.
const APIS: [(Api, &str); 4] = [
    (Api::AnthropicMessages, "anthropic.messages"),
    (Api::Gemini, "gemini.generate_content"),
    (Api::OpenAiChat, "openai.chat"),
    (Api::OpenAiResponses, "openai.responses"),
];

/// Converts a message of a conversation with `model`. Each tool result becomes a message of its own.
///
/// # Errors
///
/// If rig's content does not serialise.
pub fn from_rig(message: &rig::Message, model: &Model) -> Result<Vec<Message>> {
    Ok(match message {
        // turnkeep has one system prompt. It sends a custom message as a user's.
        rig::Message::System { content } => {
            let custom = Message::user(content).with_field("role", "custom");
            vec![custom.with_field("customType", SYSTEM).with_field("display", false)]
        }
        rig::Message::User { content } if content.is_empty() => vec![Message::user_blocks([])],
        rig::Message::User { content } => {
            let is_result = |part: &UserContent| matches!(part, UserContent::ToolResult(_));
            let mut pieces = Vec::new();
            for parts in content.chunk_by(|left, right| !is_result(left) && !is_result(right)) {
                let piece = input_from_rig(parts, model.provider())?;
                let is_first = pieces.is_empty();
                pieces.push(if is_first { piece } else { piece.with_field(CONTINUES, true) });
            }
            pieces
        }
        rig::Message::Assistant(reply) => vec![reply_from_rig(reply, model)?],
    })
}

/// Converts a prompt's messages, or stored ones.
///
/// # Errors
///
/// If a block's `rig` fields are not as [`from_rig`] wrote them.
pub fn to_rig<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Result<Vec<rig::Message>> {
    let mut history = Vec::new();
    for message in messages {
        if message.str_field("customType") == Some(SYSTEM) {
            history.push(rig::Message::system(message.text()));
            continue;
        }
        let Some(message) = message.for_model() else { continue };
        if message.role() == Role::Assistant {
            history.push(rig::Message::Assistant(reply_to_rig(message)?));
            continue;
        }
        let parts = input_to_rig(message)?;
        match history.last_mut() {
            Some(rig::Message::User { content }) if message.field(CONTINUES) == Some(true) => {
                content.extend(parts);
            }
            _ => history.push(rig::Message::User { content: parts }),
        }
    }
    Ok(history)
}

/// Converts one tool result, or parts of which none is one.
fn input_from_rig(parts: &[UserContent], provider: &str) -> Result<Message> {
    let [UserContent::ToolResult(result)] = parts else {
        let blocks = parts.iter().map(|part| block::from_user(part, provider));
        return Ok(Message::user_blocks(blocks.collect::<Result<Vec<_>>>()?));
    };
    let blocks = result.content.iter().map(|part| block::from_result(part, provider));
    let make = if result.is_error { Message::tool_error } else { Message::tool_result };
    let message = make(&block::id_from_rig(&result.call), &result.name, "");
    Ok(message.with_blocks(blocks.collect::<Result<Vec<_>>>()?))
}

fn input_to_rig(message: &Message) -> Result<Vec<UserContent>> {
    if message.role() != Role::ToolResult {
        return message.blocks().iter().map(block::to_user).collect();
    }
    Ok(vec![UserContent::ToolResult(ToolResult {
        call: block::id_to_rig(message.tool_call_id().unwrap_or_default()),
        name: block::name_to_rig(message.tool_name().unwrap_or_default())?,
        content: message.blocks().iter().map(block::to_result).collect::<Result<_>>()?,
        is_error: message.is_error(),
    })])
}

fn reply_from_rig(reply: &AssistantMessage, model: &Model) -> Result<Message> {
    let mut message = Message::assistant_blocks([]).with_field(ORIGIN, to_value(&reply.origin)?);
    if let Some(origin) = &reply.origin {
        // turnkeep sends reasoning back only under the names that it knows the model by.
        let (api, provider) = if origin.model == model.id() {
            (model.api().as_str(), model.provider())
        } else {
            let known = APIS.iter().find(|(_, name)| *name == origin.api.as_str());
            (known.map_or(origin.api.as_str(), |(api, _)| api.as_str()), origin.provider.as_str())
        };
        message = message.with_model(api, provider, &origin.model);
        if let Some(id) = &origin.response_id {
            message = message.with_field("responseId", id.as_str());
        }
    }
    if let Some(stop) = &reply.stop {
        message = outcome::with_stop(&message, stop);
    }
    let blocks = reply.content.iter().map(|part| block::from_reply(part, &message));
    Ok(message.with_blocks(blocks.collect::<Result<Vec<_>>>()?))
}

fn reply_to_rig(message: &Message) -> Result<AssistantMessage> {
    let content = message.blocks().iter().map(|block| block::to_reply(block, message));
    let origin = message.field::<Option<Origin>>(ORIGIN).unwrap_or_else(|| origin_of(message));
    let reply = AssistantMessage::new(content.collect::<Result<_>>()?);
    Ok(reply.with_origin(origin).with_stop(outcome::stop(message)))
}

/// Returns the origin of a reply that did not come through rig.
fn origin_of(message: &Message) -> Option<Origin> {
    let (_, api) = APIS.iter().find(|(api, _)| Some(api.as_str()) == message.api())?;
    let provider = match message.provider()? {
        "google" => rig_core::providers::gemini::completion::PROVIDER_NAME,
        provider => provider,
    };
    let response_id = message.str_field("responseId").map(str::to_owned);
    Some(Origin { response_id, ..Origin::new(*api, provider, message.model()?) })
}
