//! The wire format of Anthropic Messages.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Part, Role, Usage};

use super::reply::{Ending, Reply, call_block, count, redacted_block, stored_block};
use super::request::{BodyInput, Fields, Json, Mark, Turn, marked_turns};
use crate::hygiene::redacted_data;

/// A block or tool with an optional `cache_control` breakpoint.
#[derive(Serialize)]
struct Marked<Inner> {
    #[serde(flatten)]
    inner: Inner,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Mark>,
}

fn unmarked<Inner>(inner: Inner) -> Marked<Inner> {
    Marked { inner, cache_control: None }
}

fn mark_last<Inner>(list: &mut [Marked<Inner>], source: &BodyInput<'_>) {
    if let Some(last) = list.last_mut() {
        last.cache_control = source.cache.mark("ephemeral");
    }
}

/// A content block of a request.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: &'a str },
    Image { source: ImageSource<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: Json<'a> },
    ToolResult { tool_use_id: &'a str, content: Vec<Content<'a>>, is_error: bool },
}

/// An image's base64 data in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct ImageSource<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(super) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let mut tools: Vec<_> = source.tools("input_schema").map(unmarked).collect();
    let mut system = Vec::from_iter(source.system().map(|text| unmarked(Content::Text { text })));
    mark_last(&mut tools, source);
    mark_last(&mut system, source);
    fields.put("model", source.model.id())?;
    fields.put("max_tokens", source.max_output_tokens)?;
    fields.put_any("tools", &tools)?;
    fields.put_any("system", &system)?;
    fields.put("messages", history(source))
}

pub(super) fn history<'a>(source: &BodyInput<'a>) -> Vec<Turn<impl Serialize + use<'a>>> {
    let mut turns = source.turns(|message, turn| {
        let blocks = message.blocks().iter().filter_map(content);
        match message.role() {
            Role::ToolResult => turn.push(unmarked(Content::ToolResult {
                tool_use_id: message.tool_call_id().unwrap_or_default(),
                content: blocks.collect(),
                is_error: message.is_error(),
            })),
            _ => turn.extend(blocks.map(unmarked)),
        }
    });
    marked_turns(&mut turns).for_each(|turn| mark_last(&mut turn.content, source));
    turns
}

fn content(block: &Block) -> Option<Content<'_>> {
    if let Some(data) = redacted_data(block) {
        return Some(Content::RedactedThinking { data });
    }
    Some(match block.part() {
        Part::Text(text) => Content::Text { text },
        Part::Image { media_type, data } => {
            Content::Image { source: ImageSource { media_type, data } }
        }
        Part::Thinking { text, signature } => {
            Content::Thinking { thinking: text, signature: signature? }
        }
        Part::ToolCall { id, name, arguments } => {
            Content::ToolUse { id, name, input: Json(arguments) }
        }
        _ => return None,
    })
}

/// A response body.
#[derive(Deserialize)]
struct Response {
    content: Vec<Box<RawValue>>,
    stop_reason: Option<String>,
    usage: Option<Value>,
    id: Option<String>,
    model: Option<String>,
}

/// A content block of a response, of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseBlock {
    r#type: String,
    text: String,
    thinking: String,
    signature: Option<String>,
    data: String,
    id: String,
    name: String,
    input: Option<Box<RawValue>>,
}

pub(super) fn read(body: &[u8]) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_slice(body)?;
    let blocks = response.content.iter().map(|json| read_block(json.get()));
    Ok(Reply {
        blocks: blocks.collect::<Result<_, _>>()?,
        ending: match response.stop_reason.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded") => Ending::Length,
            Some(reason @ "refusal") => Ending::Failed(reason.to_owned()),
            _ => Ending::Complete,
        },
        usage: response.usage.map(|usage| {
            Usage::new(count(&usage["input_tokens"]), count(&usage["output_tokens"]))
                .with_cache_read(count(&usage["cache_read_input_tokens"]))
                .with_cache_write(count(&usage["cache_creation_input_tokens"]))
        }),
        id: response.id,
        model: response.model,
    })
}

fn read_block(json: &str) -> serde_json::Result<Block> {
    let block: ResponseBlock = serde_json::from_str(json)?;
    match block.r#type.as_str() {
        "text" => Ok(Block::text(block.text)),
        "thinking" => Ok(Block::thinking(block.thinking, block.signature.as_deref())),
        "redacted_thinking" => Ok(redacted_block(&block.data)),
        "tool_use" => call_block(&block.id, &block.name, block.input.as_deref()),
        _ => stored_block(json),
    }
}
