//! Encodes requests.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, MediaSource, Message, Part, Role};

use super::{API, REASONING_FIELDS, REASONING_PARTS};
use crate::json::Object;
use crate::media::MediaKind;
use crate::media::format_of;
use crate::model::Model;
use crate::quirks::Quirk;
use crate::wire::encode::{
    BodyInput, Breakpoint, Extended, Fields, Function, Medium, TextOrList, joined, text_of,
};

/// The fields of a reply that describe it to the host, and that servers refuse in a request.
const OUTPUT_ONLY: &[&str] = &[
    "annotations",
    "channel",
    "citations",
    "error",
    "executed_tools",
    "refusal",
    "search_results",
];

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
        content: Option<TextOrList<'a, Content<'a>>>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'static str, Cow<'a, str>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Extended<Call<'a>>>,
        #[serde(flatten)]
        fields: Object,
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
    /// Mistral's form of reasoning.
    Thinking {
        thinking: [Value; 1],
    },
    ImageUrl {
        image_url: Extended<Link<'a>>,
    },
    VideoUrl {
        video_url: Link<'a>,
    },
    /// Mistral's form of a document.
    DocumentUrl {
        document_url: Medium<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        document_name: Option<&'a str>,
    },
    File {
        file: File<'a>,
    },
    InputAudio {
        input_audio: Audio<'a>,
    },
    #[serde(untagged)]
    Provider(Object),
}

/// An image or a video in a request.
#[derive(Serialize)]
struct Link<'a> {
    url: Medium<'a>,
}

/// A document in a request.
#[derive(Serialize)]
#[serde(untagged)]
enum File<'a> {
    Uploaded { file_id: &'a str },
    Inline { filename: Cow<'a, str>, file_data: Medium<'a> },
}

/// A recording in a request. Mistral takes the bytes alone.
#[derive(Serialize)]
#[serde(untagged)]
enum Audio<'a> {
    Bytes(&'a str),
    Described { data: &'a str, format: &'a str },
}

/// A tool call in a request.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Call<'a> {
    Function { id: &'a str, function: CalledFunction<'a> },
    Custom { id: &'a str, custom: Object },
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

pub(crate) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let tools = source.tools("parameters", |function| Tool { function });
    let is_openai = source.model.has_quirk(Quirk::OpenAiServer);
    let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
    fields.put("model", source.model.id())?;
    fields.put(limit, source.max_output_tokens)?;
    fields.put_any("tools", &tools.collect::<Vec<_>>())?;
    if source.wants_stream && !source.model.has_quirk(Quirk::MistralServer) {
        fields.put("stream_options", json!({"include_usage": true}))?;
    }
    fields.put("messages", history(source))
}

pub(crate) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let model = source.model;
    let messages = source.messages().map(|message| match message.role() {
        Role::Assistant => assistant(message, model),
        Role::ToolResult => ChatMessage::Tool {
            tool_call_id: message.tool_call_id().unwrap_or_default(),
            content: text_of(message).unwrap_or_default(),
        },
        _ => ChatMessage::User { content: TextOrList::of(message, |block| content(block, model)) },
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
    Some(match source.model.has_quirk(Quirk::OpenAiServer) && source.model.reasoning() {
        true => ChatMessage::Developer { content },
        false => ChatMessage::System { content },
    })
}

fn assistant<'a>(message: &'a Message, model: &Model) -> ChatMessage<'a> {
    let fields =
        message.provider_fields().map(Object::parse).unwrap_or_default().without(OUTPUT_ONLY);
    let is_signed = fields.raw("reasoning_details").is_some();
    let tool_calls = message.blocks().iter().filter_map(|block| call(block, is_signed)).collect();
    let thoughts = || {
        message.blocks().iter().filter_map(|block| match block.part() {
            Part::Thinking { text, signature } => Some((text, signature)),
            _ => None,
        })
    };
    let (mut content, mut reasoning) = (text_of(message).map(TextOrList::Text), BTreeMap::new());
    let origin = thoughts().find_map(|(_, signature)| signature);
    if origin == Some(REASONING_PARTS) {
        let parts = message.blocks().iter().filter_map(|block| self::content(block, model));
        content = Some(TextOrList::List(parts.collect()));
    } else if let Some(text) = joined(thoughts().map(|(text, _)| text))
        && origin != Some("reasoning_details")
        && !model.has_quirk(Quirk::OpenAiServer)
    {
        let name = REASONING_FIELDS.into_iter().find(|name| Some(*name) == origin);
        reasoning.insert(name.unwrap_or(REASONING_FIELDS[0]), text);
    }
    if model.has_quirk(Quirk::NoReasoningContent) {
        reasoning.remove(REASONING_FIELDS[0]);
    } else if model.has_quirk(Quirk::ReasoningContentRequired) {
        reasoning.entry(REASONING_FIELDS[0]).or_default();
    }
    ChatMessage::Assistant { content, reasoning, tool_calls, fields }
}

/// Encodes a call. `is_signed` is whether its message carries Gemini's signature for it.
fn call(block: &Block, is_signed: bool) -> Option<Extended<Call<'_>>> {
    let Part::ToolCall { id, name, arguments } = block.part() else { return None };
    let mut fields = Object::of(block, API);
    let known = match fields.take_text("type").as_str() {
        "custom" => Call::Custom { id, custom: Object::parse(arguments).with("name", name) },
        _ => Call::Function { id, function: CalledFunction { name, arguments } },
    };
    if let Some(signature) = block.str_field("thoughtSignature")
        && !is_signed
        && fields.raw("extra_content").is_none()
    {
        fields.set("extra_content", &json!({"google": {"thought_signature": signature}}));
    }
    Some(Extended { known, fields })
}

fn content<'a>(block: &'a Block, model: &Model) -> Option<Content<'a>> {
    let medium = match block.part() {
        Part::Text(text) => return Some(Content::Text { text }),
        Part::Thinking { text, .. } => {
            return Some(Content::Thinking { thinking: [json!({"type": "text", "text": text})] });
        }
        Part::Provider { json, .. } => return Some(Content::Provider(Object::parse(json))),
        _ => Medium::of(block)?,
    };
    let is_mistral = model.has_quirk(Quirk::MistralServer);
    Some(match (medium.kind(), medium.source) {
        (MediaKind::Image, _) => {
            Content::ImageUrl { image_url: Extended::new(Link { url: medium }, block, API) }
        }
        (MediaKind::Video, _) => Content::VideoUrl { video_url: Link { url: medium } },
        (MediaKind::Audio, MediaSource::Base64(data)) => Content::InputAudio {
            input_audio: match is_mistral {
                true => Audio::Bytes(data),
                false => Audio::Described { data, format: format_of(medium.media_type)? },
            },
        },
        (_, MediaSource::File { id, .. }) => Content::File { file: File::Uploaded { file_id: id } },
        _ if is_mistral => {
            Content::DocumentUrl { document_url: medium, document_name: medium.name }
        }
        _ => {
            Content::File { file: File::Inline { filename: medium.file_name(), file_data: medium } }
        }
    })
}
