//! The wire format of OpenAI Responses, with nothing stored at the provider.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnkeep_transcript::{Block, Part, Role};

use super::reply::{Ending, Reply, call_block, count, inclusive_usage, stored_block};
use super::request::{BodyInput, Breakpoint, DataUrl, Fields, Function, Json, TextOrList, joined};
use crate::hygiene::{TextSignature, split_call_id};

/// The API refuses a lower output limit.
const LEAST_OUTPUT_TOKENS: u64 = 16;

/// An item of a request's `input`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputItem<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
        content: TextOrList<'a, Content<'a>>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: TextOrList<'a, Content<'a>>,
    },
    #[serde(untagged)]
    Reasoning(Json<'a>),
}

impl<'a> InputItem<'a> {
    fn said_by(role: &'static str, parts: Vec<Content<'a>>) -> Self {
        Self::Message {
            role,
            id: None,
            status: None,
            phase: None,
            content: TextOrList::List(parts),
        }
    }
}

/// A content part of an input item.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText {
        text: &'a str,
    },
    #[serde(rename = "input_text")]
    MarkedText {
        text: &'a str,
        prompt_cache_breakpoint: Breakpoint,
    },
    InputImage {
        image_url: DataUrl<'a>,
        detail: &'static str,
    },
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
}

/// A tool definition in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    strict: bool,
}

pub(super) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let tools = source.tools("parameters").map(|function| Tool { function, strict: false });
    fields.put("model", source.model.id())?;
    fields.put("max_output_tokens", source.max_output_tokens.max(LEAST_OUTPUT_TOKENS))?;
    fields.put("store", false)?;
    if source.model.reasoning() {
        fields.put("include", ["reasoning.encrypted_content"])?;
    }
    if let Some(system) = source.system().filter(|_| source.system_breakpoint().is_none()) {
        fields.put("instructions", system)?;
    }
    fields.put_any("tools", &tools.collect::<Vec<_>>())?;
    fields.put("input", history(source))
}

pub(super) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let mut items = Vec::with_capacity(source.items.len());
    items.extend(marked_system(source));
    for message in source.messages() {
        match message.role() {
            Role::Assistant => items.extend(message.blocks().iter().filter_map(output_item)),
            Role::ToolResult => items.push(InputItem::FunctionCallOutput {
                call_id: split_call_id(message.tool_call_id().unwrap_or_default()).0,
                output: TextOrList::of(message, input_content),
            }),
            _ => {
                let parts = message.blocks().iter().filter_map(input_content).collect();
                items.push(InputItem::said_by("user", parts));
            }
        }
    }
    items
}

/// Returns the system prompt as an input item if it has a breakpoint, which `instructions` cannot.
fn marked_system<'a>(source: &BodyInput<'a>) -> Option<InputItem<'a>> {
    let (text, prompt_cache_breakpoint) = source.system().zip(source.system_breakpoint())?;
    Some(InputItem::said_by(
        "developer",
        vec![Content::MarkedText { text, prompt_cache_breakpoint }],
    ))
}

fn input_content(block: &Block) -> Option<Content<'_>> {
    match block.part() {
        Part::Text(text) => Some(Content::InputText { text }),
        Part::Image { media_type, data } => {
            Some(Content::InputImage { image_url: DataUrl { media_type, data }, detail: "auto" })
        }
        _ => None,
    }
}

fn output_item(block: &Block) -> Option<InputItem<'_>> {
    match block.part() {
        Part::Text(text) => {
            let TextSignature { id, phase, .. } = TextSignature::of(block);
            // `output_text` belongs to an item with an id; without one, the text goes as a string.
            let content = match id {
                Some(_) => TextOrList::List(vec![Content::OutputText { text, annotations: [] }]),
                None => TextOrList::Text(text.into()),
            };
            let status = id.is_some().then_some("completed");
            Some(InputItem::Message { role: "assistant", id, status, phase, content })
        }
        Part::Thinking { signature, .. } => signature.map(|item| InputItem::Reasoning(Json(item))),
        Part::ToolCall { id, name, arguments } => {
            let (call_id, id) = split_call_id(id);
            Some(InputItem::FunctionCall { id, call_id, name, arguments })
        }
        _ => None,
    }
}

/// A response body.
#[derive(Deserialize)]
struct Response {
    output: Vec<Value>,
    status: Option<String>,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(default)]
    error: Value,
    usage: Option<Value>,
    id: Option<String>,
    model: Option<String>,
}

pub(super) fn read(body: &[u8]) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_slice(body)?;
    Ok(Reply {
        blocks: response.output.iter().map(read_item).collect::<Result<_, _>>()?,
        ending: ending(&response),
        usage: response.usage.map(|usage| {
            let details = &usage["input_tokens_details"];
            inclusive_usage(
                count(&usage["input_tokens"]),
                count(&usage["output_tokens"]),
                count(&details["cached_tokens"]),
                count(&details["cache_write_tokens"]),
            )
        }),
        id: response.id,
        model: response.model,
    })
}

fn ending(response: &Response) -> Ending {
    let refusal =
        response.output.iter().find_map(|item| strings(&item["content"], "refusal").next());
    match (response.status.as_deref(), response.incomplete_details["reason"].as_str()) {
        (_, Some(reason @ "content_filter")) => Ending::Failed(reason.to_owned()),
        (Some("incomplete"), _) => Ending::Length,
        (None | Some("completed"), _) => {
            refusal.map_or(Ending::Complete, |refusal| Ending::Failed(refusal.to_owned()))
        }
        (Some(status), _) => {
            Ending::Failed(response.error["message"].as_str().unwrap_or(status).to_owned())
        }
    }
}

/// Returns the field `name` of each part in a list.
fn strings<'a>(parts: &'a Value, name: &'a str) -> impl Iterator<Item = &'a str> {
    parts.as_array().into_iter().flatten().filter_map(move |part| part[name].as_str())
}

fn read_item(item: &Value) -> serde_json::Result<Block> {
    let field = |name| item[name].as_str();
    match field("type") {
        Some("message") => {
            let signature =
                TextSignature::new(field("id").map(Into::into), field("phase").map(Into::into));
            Ok(signature
                .attach_to(&Block::text(strings(&item["content"], "text").collect::<String>())))
        }
        Some("reasoning") => {
            let texts = strings(&item["summary"], "text").chain(strings(&item["content"], "text"));
            Ok(Block::thinking(joined(texts).unwrap_or_default(), Some(&item.to_string())))
        }
        Some("function_call") => {
            let id =
                [field("call_id"), field("id")].into_iter().flatten().collect::<Vec<_>>().join("|");
            let arguments = serde_json::value::to_raw_value(&item["arguments"])?;
            call_block(&id, field("name").unwrap_or_default(), Some(&arguments))
        }
        _ => stored_block(&item.to_string()),
    }
}
