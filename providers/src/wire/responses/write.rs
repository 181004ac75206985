//! Encodes requests.

use serde::ser::SerializeMap;
use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use turnkeep_transcript::{Block, MediaSource, Message, Part, Role};

use super::API;
use super::read::part_texts;
use crate::hygiene::{TextSignature, split_call_id};
use crate::json::Object;
use crate::media::MediaKind;
use crate::wire::encode::{
    BodyInput, Breakpoint, Extended, Fields, Function, Medium, TextOrList, text_of,
};

/// The API refuses a lower output limit.
const LEAST_OUTPUT_TOKENS: u64 = 16;
/// A PNG of one pixel. The result of a computer call must be a screenshot, even once that is pruned.
const BLANK_SCREENSHOT: &str = "data:image/png;base64,\
    iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8/5+hHgAHggJ/PchI7wAAAABJRU5ErkJggg==";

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
    #[serde(untagged)]
    Output { r#type: String, call_id: &'a str, output: TextOrList<'a, Content<'a>> },
    #[serde(untagged)]
    Provider(Object),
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
    OutputText {
        text: &'a str,
        annotations: [(); 0],
    },
    #[serde(untagged)]
    Medium(Extended<MediumPart<'a>>),
    #[serde(untagged)]
    Provider(Object),
}

/// An image, a document or a recording in a request.
#[derive(Serialize)]
struct MediumPart<'a> {
    r#type: &'static str,
    #[serde(flatten)]
    source: Source<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filename: Option<Cow<'a, str>>,
}

/// The field that holds a medium, or says where it is.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Source<'a> {
    ImageUrl(Medium<'a>),
    AudioUrl(Medium<'a>),
    FileUrl(Medium<'a>),
    FileData(Medium<'a>),
    FileId(&'a str),
}

/// A tool definition in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
}

pub(crate) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let tools = source.tools("parameters", |function| Tool { function });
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

pub(crate) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let mut items = Vec::with_capacity(source.items.len());
    items.extend(marked_system(source).map(Extended::plain));
    let mut built_in_calls = FxHashMap::default();
    for message in source.messages() {
        match message.role() {
            Role::Assistant => {
                items.extend(
                    message
                        .blocks()
                        .iter()
                        .filter_map(|block| output_item(block, &mut built_in_calls)),
                );
            }
            Role::ToolResult => items.push(result_item(message, &built_in_calls)),
            _ => {
                let (own_items, parts): (Vec<_>, Vec<_>) =
                    message.blocks().iter().partition(|block| own_item(block).is_some());
                let own_items = own_items.into_iter().filter_map(own_item).map(InputItem::Provider);
                let parts: Vec<_> = parts.into_iter().filter_map(input_content).collect();
                let said = (!parts.is_empty()).then(|| InputItem::said_by("user", parts));
                items.extend(own_items.chain(said).map(Extended::plain));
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

/// Returns a block of the host's that is a whole item, such as an approval, and not a content part.
fn own_item(block: &Block) -> Option<Object> {
    let Part::Provider { json, .. } = block.part() else { return None };
    Some(Object::parse(json)).filter(|item| !item.text("type").starts_with("input_"))
}

fn input_content(block: &Block) -> Option<Content<'_>> {
    let medium = match block.part() {
        Part::Text(text) => return Some(Content::InputText { text }),
        Part::Provider { json, .. } => return Some(Content::Provider(Object::parse(json))),
        _ => Medium::of(block)?,
    };
    let (r#type, source) = match (medium.kind(), medium.source) {
        (MediaKind::Image, _) => ("input_image", Source::ImageUrl(medium)),
        (MediaKind::Audio, _) => ("input_audio", Source::AudioUrl(medium)),
        (_, MediaSource::Url(_)) => ("input_file", Source::FileUrl(medium)),
        _ => ("input_file", Source::FileData(medium)),
    };
    let source = match medium.source {
        MediaSource::File { id, .. } => Source::FileId(id),
        _ => source,
    };
    let filename = matches!(source, Source::FileData(_)).then(|| medium.file_name());
    let mut part = Extended::new(MediumPart { r#type, source, filename }, block, API);
    if medium.kind() == MediaKind::Image && part.fields.raw("detail").is_none() {
        part.fields.set("detail", "auto");
    }
    Some(Content::Medium(part))
}

/// Encodes a block of a reply, and notes the fields of each call that is not a plain function's.
fn output_item<'a>(
    block: &'a Block,
    built_in_calls: &mut FxHashMap<&'a str, Object>,
) -> Option<Extended<InputItem<'a>>> {
    let mut fields = Object::of(block, API);
    let known = match block.part() {
        Part::Text(text) => {
            let TextSignature { id, phase, .. } = TextSignature::of(block);
            // The parts as they came are of no use once the text has been edited.
            let parts =
                fields.take::<Vec<Object>>("content").filter(|parts| part_texts(parts) == text);
            // `output_text` belongs to an item with an id; without one, the text goes as a string.
            let content = match (&id, parts) {
                (None, _) => TextOrList::Text(text.into()),
                (_, Some(parts)) => {
                    TextOrList::List(parts.into_iter().map(Content::Provider).collect())
                }
                _ => TextOrList::List(vec![Content::OutputText { text, annotations: [] }]),
            };
            let status = id.is_some().then_some("completed");
            InputItem::Message { role: "assistant", id, status, phase, content }
        }
        Part::Thinking { signature, .. } => InputItem::Provider(Object::parse(signature?)),
        Part::ToolCall { id, name, arguments } => {
            let (call_id, id) = split_call_id(id);
            if !fields.is_empty() {
                built_in_calls.insert(call_id, fields.clone());
            }
            if fields.raw("type").is_none() {
                InputItem::FunctionCall { id, call_id, name, arguments }
            } else {
                fields.0.extend(Object::parse(arguments).with("call_id", call_id).0);
                let item = id
                    .into_iter()
                    .fold(std::mem::take(&mut fields), |item, id| item.with("id", id));
                InputItem::Provider(item)
            }
        }
        Part::Provider { .. } => InputItem::Provider(std::mem::take(&mut fields)),
        _ => return None,
    };
    Some(Extended { known, fields })
}

/// Encodes a result as the kind of output that its call takes, unless the host wrote the item itself.
fn result_item<'a>(
    result: &'a Message,
    built_in_calls: &FxHashMap<&str, Object>,
) -> Extended<InputItem<'a>> {
    let call_id = split_call_id(result.tool_call_id().unwrap_or_default()).0;
    let call = built_in_calls.get(call_id).cloned().unwrap_or_default();
    let kind = call.get("type").unwrap_or_else(|| "function_call".to_owned());
    let (r#type, fields) = (format!("{kind}_output"), call.only(&["caller", "execution"]));
    let (text, has_failed) = (|| text_of(result).unwrap_or_default(), result.is_error());
    let item = match (result.blocks().iter().find_map(own_item), kind.as_str()) {
        (Some(item), _) => {
            return Extended::plain(InputItem::Provider(item.with("call_id", call_id)));
        }
        (_, "apply_patch_call") => {
            json!({"output": text(), "status": if has_failed { "failed" } else { "completed" }})
        }
        (_, "shell_call") => {
            let outcome = json!({"type": "exit", "exit_code": u8::from(has_failed)});
            json!({"output": [{"stdout": text(), "stderr": "", "outcome": outcome}]})
        }
        (_, "computer_call") => {
            let image = result
                .blocks()
                .iter()
                .filter_map(Medium::of)
                .find(|medium| medium.kind() == MediaKind::Image);
            let (name, value) = match image {
                Some(Medium { source: MediaSource::File { id, .. }, .. }) => {
                    ("file_id", id.to_owned())
                }
                Some(image) => ("image_url", image.to_string()),
                None => ("image_url", BLANK_SCREENSHOT.to_owned()),
            };
            json!({"output": {"type": "computer_screenshot", name: value}})
        }
        (_, "tool_search_call") => {
            let tools: Vec<serde_json::Value> = serde_json::from_str(&text()).unwrap_or_default();
            json!({"type": "tool_search_output", "tools": tools})
        }
        _ => {
            let output = TextOrList::of(result, input_content);
            return Extended { known: InputItem::Output { r#type, call_id, output }, fields };
        }
    };
    let mut output = fields.with("type", &r#type).with("call_id", call_id);
    output.0.extend(Object::parse(&item.to_string()).0);
    Extended::plain(InputItem::Provider(output))
}
