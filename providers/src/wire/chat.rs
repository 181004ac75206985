//! The wire format of OpenAI Chat Completions and compatible servers.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Message, Part, Role};

use super::reply::{Ending, Reply, call_block, count, inclusive_usage};
use super::request::{
    BodyInput, Breakpoint, DataUrl, Fields, Function, TextOrList, joined, text_of,
};
use crate::hygiene::{Family, is_openai};
use crate::model::Model;

/// The fields that servers put reasoning in. Its signature in a transcript names the one it came in.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// A message of a request.
#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum ChatMessage<'a> {
    System {
        content: TextOrList<'a, Content<'a>>,
    },
    Developer {
        content: TextOrList<'a, Content<'a>>,
    },
    User {
        content: TextOrList<'a, Content<'a>>,
    },
    Assistant {
        content: Option<Cow<'a, str>>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'static str, Cow<'a, str>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
}

/// A content part of a request's message.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    #[serde(rename = "text")]
    MarkedText {
        text: &'a str,
        prompt_cache_breakpoint: Breakpoint,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
}

/// An image in a request.
#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

/// A tool call in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: CalledFunction<'a>,
}

/// The name and arguments of a tool call in a request.
#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// A tool definition in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

pub(super) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let tools = source.tools("parameters").map(|function| Tool { function });
    let limit = if is_openai(source.model) { "max_completion_tokens" } else { "max_tokens" };
    fields.put("model", source.model.id())?;
    fields.put(limit, source.max_output_tokens)?;
    fields.put_any("tools", &tools.collect::<Vec<_>>())?;
    fields.put("messages", history(source))
}

pub(super) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let reasoning = ReasoningField::of(source.model);
    let messages = source.messages().map(|message| match message.role() {
        Role::Assistant => assistant(message, reasoning),
        Role::ToolResult => ChatMessage::Tool {
            tool_call_id: message.tool_call_id().unwrap_or_default(),
            content: text_of(message).unwrap_or_default(),
        },
        _ => ChatMessage::User { content: TextOrList::of(message, content) },
    });
    system(source).into_iter().chain(messages).collect()
}

fn system<'a>(source: &BodyInput<'a>) -> Option<ChatMessage<'a>> {
    let text = source.system()?;
    let content = match source.system_breakpoint() {
        Some(prompt_cache_breakpoint) => {
            TextOrList::List(vec![Content::MarkedText { text, prompt_cache_breakpoint }])
        }
        None => TextOrList::Text(text.into()),
    };
    Some(match is_openai(source.model) && source.model.reasoning() {
        true => ChatMessage::Developer { content },
        false => ChatMessage::System { content },
    })
}

/// Whether a server refuses, accepts or requires reasoning in assistant messages.
#[derive(Clone, Copy, PartialEq)]
enum ReasoningField {
    Refused,
    Optional,
    RequiredWithCalls,
}

impl ReasoningField {
    fn of(model: &Model) -> Self {
        match Family::of(model) {
            _ if is_openai(model) || model.provider() == "mistral" => Self::Refused,
            Family::DeepSeek => Self::RequiredWithCalls,
            Family::KimiOrMimo if model.reasoning() => Self::RequiredWithCalls,
            _ => Self::Optional,
        }
    }
}

fn assistant(message: &Message, field: ReasoningField) -> ChatMessage<'_> {
    let tool_calls: Vec<_> = message
        .tool_calls()
        .map(|call| Call {
            id: call.id(),
            function: CalledFunction { name: call.name(), arguments: call.arguments() },
        })
        .collect();
    let thoughts = || {
        message.blocks().iter().filter_map(|block| match block.part() {
            Part::Thinking { text, signature } => Some((text, signature)),
            _ => None,
        })
    };
    let mut reasoning = BTreeMap::new();
    if field != ReasoningField::Refused
        && let Some(text) = joined(thoughts().map(|(text, _)| text))
    {
        let origin = thoughts().find_map(|(_, signature)| signature);
        let name = REASONING_FIELDS.into_iter().find(|name| Some(*name) == origin);
        reasoning.insert(name.unwrap_or(REASONING_FIELDS[0]), text);
    }
    if field == ReasoningField::RequiredWithCalls && !tool_calls.is_empty() {
        reasoning.entry(REASONING_FIELDS[0]).or_default();
    }
    ChatMessage::Assistant { content: text_of(message), reasoning, tool_calls }
}

fn content(block: &Block) -> Option<Content<'_>> {
    match block.part() {
        Part::Text(text) => Some(Content::Text { text }),
        Part::Image { media_type, data } => {
            Some(Content::ImageUrl { image_url: ImageUrl { url: DataUrl { media_type, data } } })
        }
        _ => None,
    }
}

/// A response body.
#[derive(Deserialize)]
struct Response {
    choices: Vec<Choice>,
    usage: Option<Value>,
    id: Option<String>,
    model: Option<String>,
}

/// One completion in a response.
#[derive(Deserialize)]
struct Choice {
    message: ResponseMessage,
    finish_reason: Option<String>,
}

/// The assistant message of a response.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseMessage {
    content: Value,
    refusal: Option<String>,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_text: Value,
    tool_calls: Option<Vec<ResponseCall>>,
}

/// A tool call in a response.
#[derive(Deserialize)]
struct ResponseCall {
    id: Option<String>,
    function: ResponseFunction,
}

/// The name and arguments of a tool call in a response.
#[derive(Deserialize)]
struct ResponseFunction {
    name: String,
    arguments: Option<Box<RawValue>>,
}

pub(super) fn read(body: &[u8]) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_slice(body)?;
    let choice = response.choices.into_iter().next();
    let Choice { message, finish_reason } =
        choice.ok_or_else(|| serde_json::Error::custom("no choices"))?;
    let refusal = message.refusal.clone().filter(|refusal| !refusal.is_empty());
    Ok(Reply {
        blocks: read_blocks(&message)?,
        ending: match finish_reason.as_deref() {
            Some("length" | "model_length") => Ending::Length,
            Some(reason @ ("content_filter" | "error" | "insufficient_system_resource")) => {
                Ending::Failed(refusal.unwrap_or_else(|| reason.to_owned()))
            }
            _ => refusal.map_or(Ending::Complete, Ending::Failed),
        },
        usage: response.usage.map(|usage| {
            let details = &usage["prompt_tokens_details"];
            inclusive_usage(
                count(&usage["prompt_tokens"]),
                count(&usage["completion_tokens"]),
                count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
                count(&details["cache_write_tokens"]),
            )
        }),
        id: response.id,
        model: response.model,
    })
}

fn read_blocks(message: &ResponseMessage) -> serde_json::Result<Vec<Block>> {
    fn words(value: &Value) -> Option<&str> {
        value.as_str().filter(|text| !text.is_empty())
    }
    let thoughts = [&message.reasoning_content, &message.reasoning, &message.reasoning_text];
    let mut thoughts = thoughts.into_iter().zip(REASONING_FIELDS);
    let thinking =
        thoughts.find_map(|(text, name)| Some(Block::thinking(words(text)?, Some(name))));
    let mut blocks = Vec::from_iter(thinking);
    blocks.extend(words(&message.content).map(Block::text));
    // Mistral's reasoning models answer with a list of parts.
    for part in message.content.as_array().into_iter().flatten() {
        let thoughts = part["thinking"].as_array().into_iter().flatten();
        blocks.extend(
            thoughts.filter_map(|inner| Some(Block::thinking(words(&inner["text"])?, None))),
        );
        blocks.extend(words(&part["text"]).map(Block::text));
    }
    for ResponseCall { id, function } in message.tool_calls.iter().flatten() {
        let id = id.as_deref().unwrap_or_default();
        blocks.push(call_block(id, &function.name, function.arguments.as_deref())?);
    }
    Ok(blocks)
}
