//! The parts of a message.
//!
//! A part is stored as turnkeep's nearest block, with whichever of its fields that block would not
//! give back. So nothing is lost, even a field that rig adds later, and a cut to the block takes effect.

use rig_core::message::{
    AssistantContent, CallId, Opaque, Reasoning, ToolCall, ToolFunction, ToolName,
    ToolResultContent, UserContent,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, from_str, from_value, json, to_value};
use turnkeep::transcript::Part;
use turnkeep::{Block, Message};

use super::{media, native};
use crate::Result;

/// The name under which the rest of a part is stored. As a provider's fields, they are left out
/// of a prompt for another model, and after the provider has refused the history.
const REST: &str = "rig";
/// The flag of a text block that holds a tool's JSON.
const IS_JSON: &str = "rigJson";
/// Begins a call id that rig made up. With its UUID it has 40 characters, which Chat still takes.
const LOCAL_ID: &str = "rig_";
const NO_TYPE: &str = "[content omitted: rig has no type for it here]";

pub fn from_user(part: &UserContent, provider: &str) -> Result<Block> {
    let block = match part {
        UserContent::Text(text) => Block::text(text.text()),
        UserContent::Image(it) => media::block(&it.data, &it.media_type, media::IMAGE, provider),
        UserContent::Audio(it) => media::block(&it.data, &it.media_type, media::AUDIO, provider),
        UserContent::Video(it) => media::block(&it.data, &it.media_type, media::VIDEO, provider),
        UserContent::Document(it) => media::block(&it.data, &it.media_type, media::FILE, provider),
        UserContent::ToolResult(_) => return Err("a tool result is a message, not a block".into()),
    };
    with_rest(&block, part, &nearest_user(&block))
}

pub fn to_user(block: &Block) -> Result<UserContent> {
    restored(block, nearest_user(block))
}

fn nearest_user(block: &Block) -> UserContent {
    media::to_rig(block).unwrap_or_else(|| UserContent::text(block.as_text().unwrap_or(NO_TYPE)))
}

pub fn from_result(part: &ToolResultContent, provider: &str) -> Result<Block> {
    let block = match part {
        ToolResultContent::Text(text) => Block::text(text.text()),
        ToolResultContent::Json { value } => {
            Block::text(value.to_string()).with_field(IS_JSON, true)
        }
        ToolResultContent::Image(it) => {
            media::block(&it.data, &it.media_type, media::IMAGE, provider)
        }
    };
    with_rest(&block, part, &nearest_result(&block))
}

pub fn to_result(block: &Block) -> Result<ToolResultContent> {
    restored(block, nearest_result(block))
}

fn nearest_result(block: &Block) -> ToolResultContent {
    match nearest_user(block) {
        UserContent::Image(image) => ToolResultContent::Image(image),
        // JSON that was cut short goes as text.
        UserContent::Text(text) if block.field(IS_JSON) == Some(true) => {
            from_str(text.text()).map_or(ToolResultContent::Text(text), ToolResultContent::json)
        }
        UserContent::Text(text) => ToolResultContent::Text(text),
        _ => ToolResultContent::text(NO_TYPE),
    }
}

/// Converts a part of `reply`, which names the API and the provider.
pub fn from_reply(part: &AssistantContent, reply: &Message) -> Result<Block> {
    let (api, provider) = (reply.api().unwrap_or("unknown"), reply.provider().unwrap_or("unknown"));
    let block = match part {
        AssistantContent::Text(text) => Block::text(text.text()),
        AssistantContent::Reasoning(Reasoning { text, redacted: false, .. }) => {
            Block::thinking(text, None)
        }
        AssistantContent::Reasoning(Reasoning { text, .. }) => {
            Block::thinking(text, None).with_field("redacted", true)
        }
        AssistantContent::ToolCall(ToolCall { id, function, .. }) => {
            Block::tool_call(&id_from_rig(id), &function.name, function.arguments_value())
        }
        AssistantContent::Image(it) => {
            media::block(&it.data, &it.media_type, media::IMAGE, provider)
        }
        AssistantContent::Opaque(Opaque { item, .. }) if item.is_object() => {
            Block::provider(api, item)
        }
        _ => Block::provider(api, &json!({})),
    };
    let block = match (part.native_item(), api.parse()) {
        (Some(item), Ok(api)) => native::signed(&block, item, api),
        _ => block,
    };
    with_rest(&block, part, &nearest_reply(&block, reply)?)
}

pub fn to_reply(block: &Block, reply: &Message) -> Result<AssistantContent> {
    restored(block, nearest_reply(block, reply)?)
}

fn nearest_reply(block: &Block, reply: &Message) -> Result<AssistantContent> {
    let part = match block.part() {
        Part::Thinking { text, .. } => {
            let redacted = block.field("redacted") == Some(true);
            AssistantContent::Reasoning(Reasoning { redacted, ..Reasoning::new(text) })
        }
        Part::RedactedThinking { .. } => {
            AssistantContent::Reasoning(Reasoning { redacted: true, ..Reasoning::default() })
        }
        Part::ToolCall { id, name, arguments } => {
            let function = ToolFunction::parse(name_to_rig(name)?, arguments);
            AssistantContent::ToolCall(ToolCall::new(id_to_rig(id), function))
        }
        Part::Provider { json, .. } => {
            AssistantContent::Opaque(Opaque { item: from_str(json)?, replay: true })
        }
        _ => match nearest_user(block) {
            UserContent::Text(text) => AssistantContent::Text(text),
            UserContent::Image(image) => AssistantContent::Image(image),
            _ => AssistantContent::text(NO_TYPE),
        },
    };
    Ok(match reply.api().and_then(|api| native::item(block, api.parse().ok()?)) {
        Some(item) => part.with_native(item),
        None => part,
    })
}

/// Returns `block` with the fields in which `part` differs from `nearest`.
fn with_rest<T: Serialize>(block: &Block, part: &T, nearest: &T) -> Result<Block> {
    let mut rest = fields(part)?;
    for (name, value) in fields(nearest)? {
        if *rest.entry(&name).or_insert(Value::Null) == value {
            rest.remove(&name);
        }
    }
    Ok(if rest.is_empty() { block.clone() } else { block.with_provider_fields(REST, &rest) })
}

fn restored<T: Serialize + DeserializeOwned>(block: &Block, nearest: T) -> Result<T> {
    let Some(rest) = block.provider_fields(REST) else { return Ok(nearest) };
    let mut whole = fields(&nearest)?;
    whole.extend(from_str::<Map<String, Value>>(rest)?);
    Ok(from_value(whole.into())?)
}

fn fields(part: &impl Serialize) -> Result<Map<String, Value>> {
    Ok(from_value(to_value(part)?)?)
}

/// Returns an id that says who issued it, so that a call and its result agree after any repair.
pub fn id_from_rig(id: &CallId) -> String {
    if id.is_local() { format!("{LOCAL_ID}{id}", id = id.wire()) } else { id.wire().into_owned() }
}

pub fn id_to_rig(id: &str) -> CallId {
    let (id, _) = native::split_id(id);
    let local = id.strip_prefix(LOCAL_ID).and_then(|uuid| from_value(uuid.into()).ok());
    local.map_or_else(|| CallId::from_wire(id), CallId::Local)
}

/// rig has no empty name, which an imported result may have.
pub fn name_to_rig(name: &str) -> Result<ToolName> {
    Ok(ToolName::new(if name.is_empty() { "unknown" } else { name })?)
}
