//! Signatures and item ids, which rig keeps in the provider's own item and turnkeep in a block's fields.
//!
//! turnkeep leaves reasoning out of a prompt unless it finds what the provider needs to take it back.

use serde_json::{Map, Value, from_str, json};
use turnkeep::transcript::Part;
use turnkeep::{Api, Block};

const THINKING: &str = "thinkingSignature";
const TEXT: &str = "textSignature";
const CALL: &str = "thoughtSignature";

/// Returns `block` with the signature or the id that `item` has.
pub fn signed(block: &Block, item: &Value, api: Api) -> Block {
    let text = |name: &str| item[name].as_str().map(str::to_owned);
    let (field, value) = match (api, block.part()) {
        (Api::AnthropicMessages, Part::Thinking { .. }) => {
            (THINKING, text("signature").or_else(|| text("data")))
        }
        (Api::Gemini, Part::Thinking { .. }) => (THINKING, text(CALL)),
        (Api::Gemini, Part::Text(_)) => (TEXT, text(CALL)),
        (Api::Gemini, _) => (CALL, text(CALL)),
        // On Chat, turnkeep takes reasoning without text for empty, though it may be encrypted.
        (Api::OpenAiChat, Part::Thinking { text, .. }) if text.trim().is_empty() => {
            return Block::provider(api, &json!({}));
        }
        (Api::OpenAiChat, _) => return block.clone(),
        (_, Part::Thinking { .. }) => (THINKING, Some(item.to_string())),
        (Api::OpenAiResponses, Part::Text(_)) => {
            let signature = json!({"v": 1, "id": item["id"], "phase": item["phase"]});
            (TEXT, Some(without_nulls(signature).to_string()))
        }
        (Api::OpenAiResponses, Part::ToolCall { id, .. }) => {
            ("id", text("id").map(|item_id| format!("{id}|{item_id}")))
        }
        _ => return block.clone(),
    };
    value.map_or_else(|| block.clone(), |value| block.with_field(field, value))
}

/// Returns the provider's item for a block that has a signature, an item id or citations.
pub fn item(block: &Block, api: Api) -> Option<Value> {
    let is_redacted = block.field("redacted") == Some(true);
    let extra = || from_str::<Map<String, Value>>(block.provider_fields(api.as_str())?).ok();
    Some(without_nulls(match (api, block.part()) {
        (Api::AnthropicMessages, Part::RedactedThinking { data }) => {
            json!({"type": "redacted_thinking", "data": data})
        }
        (Api::AnthropicMessages, Part::Thinking { signature, .. }) if is_redacted => {
            json!({"type": "redacted_thinking", "data": signature?})
        }
        (Api::AnthropicMessages, Part::Thinking { text, signature }) => {
            json!({"type": "thinking", "thinking": text, "signature": signature?})
        }
        (Api::AnthropicMessages, Part::Text(text)) => {
            json!({"type": "text", "text": text, "citations": extra()?.get("citations")?})
        }
        (Api::Gemini, Part::Thinking { text, signature }) => {
            json!({"text": text, "thought": true, CALL: signature?})
        }
        (Api::Gemini, Part::Text(text)) => json!({"text": text, CALL: block.str_field(TEXT)?}),
        (Api::Gemini, Part::ToolCall { name, arguments, .. }) => {
            let call = json!({"name": name, "args": from_str::<Value>(arguments).ok()?});
            json!({"functionCall": call, CALL: block.str_field(CALL)?})
        }
        (Api::OpenAiResponses, Part::Thinking { signature, .. }) => from_str(signature?).ok()?,
        (Api::OpenAiResponses, Part::Text(text)) => {
            let signature: Value = from_str(block.str_field(TEXT)?).ok()?;
            let plain = || json!([{"type": "output_text", "text": text, "annotations": []}]);
            let content = extra().and_then(|mut extra| extra.remove("content"));
            json!({
                "type": "message", "role": "assistant", "status": "completed",
                "id": signature["id"], "phase": signature["phase"],
                "content": content.unwrap_or_else(plain),
            })
        }
        // A call that names its own type is to a custom or built-in tool.
        (Api::OpenAiResponses, Part::ToolCall { id, name, arguments })
            if extra().is_none_or(|extra| !extra.contains_key("type")) =>
        {
            let (call_id, item_id) = split_id(id);
            json!({
                "type": "function_call", "id": item_id?, "call_id": call_id,
                "name": name, "arguments": arguments,
            })
        }
        _ => return None,
    }))
}

/// Splits a stored call id, which on Responses is followed by the id of its item.
pub fn split_id(id: &str) -> (&str, Option<&str>) {
    id.split_once('|').map_or((id, None), |(call_id, item_id)| (call_id, Some(item_id)))
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
