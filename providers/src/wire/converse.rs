//! The wire format of Amazon Bedrock Converse.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Part, Role, Usage};

use super::reply::{Ending, Reply, call_block, count, redacted_block};
use super::request::{BodyInput, Fields, Json, Mark, Turn, description, marked_turns};
use crate::hygiene::{Family, redacted_data};

/// A content block, tool definition or cache point of a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content<'a> {
    Text(&'a str),
    Image {
        format: &'a str,
        source: ImageSource<'a>,
    },
    #[serde(rename = "reasoningContent")]
    Reasoning(Reasoning<'a>),
    ToolUse {
        tool_use_id: &'a str,
        name: &'a str,
        input: Json<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Content<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
    ToolSpec {
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        input_schema: Schema<'a>,
    },
    CachePoint(Mark),
}

/// An image's base64 data in a request.
#[derive(Serialize)]
struct ImageSource<'a> {
    bytes: &'a str,
}

/// A reasoning block of a request, plain or redacted.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Reasoning<'a> {
    ReasoningText {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<&'a str>,
    },
    RedactedContent(&'a str),
}

/// A tool's argument schema.
#[derive(Serialize)]
struct Schema<'a> {
    json: &'a RawValue,
}

/// The tool definitions of a request.
#[derive(Serialize)]
struct ToolConfig<'a> {
    tools: Vec<Content<'a>>,
}

pub(super) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let mark = || cache_mark(source).map(Content::CachePoint);
    if !source.tools.is_empty() {
        let tools = source.tools.iter().map(|tool| Content::ToolSpec {
            name: tool.name(),
            description: description(tool),
            input_schema: Schema { json: tool.schema() },
        });
        fields.put("toolConfig", ToolConfig { tools: tools.chain(mark()).collect() })?;
    }
    if let Some(system) = source.system() {
        fields.put("system", Vec::from_iter([Content::Text(system)].into_iter().chain(mark())))?;
    }
    fields.put("messages", history(source))
}

/// Returns the cache point, unless the model does not cache and Bedrock would reject it.
fn cache_mark(source: &BodyInput<'_>) -> Option<Mark> {
    let id = source.model.id();
    let caches = Family::of(source.model) == Family::Claude
        || id.contains("claude-3-7")
        || id.contains("claude-3-5-haiku");
    source.cache.mark("default").filter(|_| caches)
}

pub(super) fn history<'a>(source: &BodyInput<'a>) -> Vec<Turn<impl Serialize + use<'a>>> {
    let takes_status = Family::of(source.model).is_claude() || source.model.id().contains("nova");
    let mut turns = source.turns(|message, turn| {
        let blocks = message.blocks().iter().filter_map(content);
        match message.role() {
            Role::ToolResult => turn.push(Content::ToolResult {
                tool_use_id: message.tool_call_id().unwrap_or_default(),
                content: blocks.collect(),
                status: takes_status.then_some(if message.is_error() {
                    "error"
                } else {
                    "success"
                }),
            }),
            _ => turn.extend(blocks),
        }
    });
    if let Some(mark) = cache_mark(source) {
        marked_turns(&mut turns).for_each(|turn| turn.content.push(Content::CachePoint(mark)));
    }
    turns
}

fn content(block: &Block) -> Option<Content<'_>> {
    if let Some(data) = redacted_data(block) {
        return Some(Content::Reasoning(Reasoning::RedactedContent(data)));
    }
    Some(match block.part() {
        Part::Text(text) => Content::Text(text),
        Part::Image { media_type, data } => Content::Image {
            format: media_type.trim_start_matches("image/"),
            source: ImageSource { bytes: data },
        },
        Part::Thinking { text, signature } => {
            Content::Reasoning(Reasoning::ReasoningText { text, signature })
        }
        Part::ToolCall { id, name, arguments } => {
            Content::ToolUse { tool_use_id: id, name, input: Json(arguments) }
        }
        _ => return None,
    })
}

/// A response body.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    output: ResponseOutput,
    stop_reason: Option<String>,
    usage: Option<Value>,
}

/// The `output` field of a response.
#[derive(Deserialize)]
struct ResponseOutput {
    message: ResponseMessage,
}

/// The assistant message of a response.
#[derive(Deserialize)]
struct ResponseMessage {
    content: Vec<ResponseBlock>,
}

/// A content block of a response, of any type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResponseBlock {
    text: Option<String>,
    reasoning_content: Value,
    citations_content: Value,
    tool_use: Option<ResponseCall>,
}

/// A tool call in a response.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResponseCall {
    tool_use_id: String,
    name: String,
    input: Option<Box<RawValue>>,
}

pub(super) fn read(body: &[u8]) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_slice(body)?;
    let mut blocks = Vec::new();
    for block in response.output.message.content {
        let thought = &block.reasoning_content["reasoningText"];
        blocks.extend(
            thought["text"]
                .as_str()
                .map(|text| Block::thinking(text, thought["signature"].as_str())),
        );
        blocks.extend(block.reasoning_content["redactedContent"].as_str().map(redacted_block));
        blocks.extend(block.text.map(Block::text));
        let cited = block.citations_content["content"].as_array().into_iter().flatten();
        blocks.extend(cited.filter_map(|part| part["text"].as_str()).map(Block::text));
        if let Some(call) = block.tool_use {
            blocks.push(call_block(&call.tool_use_id, &call.name, call.input.as_deref())?);
        }
    }
    Ok(Reply {
        blocks,
        ending: match response.stop_reason.as_deref() {
            None | Some("end_turn" | "tool_use" | "stop_sequence") => Ending::Complete,
            Some("max_tokens" | "model_context_window_exceeded") => Ending::Length,
            Some(reason) => Ending::Failed(reason.to_owned()),
        },
        usage: response.usage.map(|usage| {
            Usage::new(count(&usage["inputTokens"]), count(&usage["outputTokens"]))
                .with_cache_read(count(&usage["cacheReadInputTokens"]))
                .with_cache_write(count(&usage["cacheWriteInputTokens"]))
        }),
        id: None,
        model: None,
    })
}
