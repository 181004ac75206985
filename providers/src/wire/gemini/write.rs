//! Encodes requests.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Item, MediaSource, Message, Part, Role};

use super::{API, HAS_ID};
use crate::json::Object;
use crate::wire::encode::{
    BodyInput, Declared, Extended, Fields, Function, Json, Medium, structured, text_of,
};

/// One turn of a request, or its system instruction.
#[derive(Serialize)]
struct Turn<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    parts: Vec<SignedPart<'a>>,
}

/// A part of a request's turn, with its optional thought signature.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SignedPart<'a> {
    #[serde(flatten)]
    content: Extended<Content<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

/// The content of a request's part.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content<'a> {
    Text(&'a str),
    InlineData {
        mime_type: &'a str,
        data: &'a str,
    },
    FileData {
        #[serde(skip_serializing_if = "Option::is_none")]
        mime_type: Option<&'a str>,
        file_uri: &'a str,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        args: Json<'a>,
    },
    FunctionResponse {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        name: &'a str,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Content<'a>>,
    },
    #[serde(untagged)]
    Provider(Object),
}

impl<'a> Content<'a> {
    fn unsigned(self) -> SignedPart<'a> {
        SignedPart { content: Extended::plain(self), thought: false, thought_signature: None }
    }
}

/// A tool's output or error in a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
    #[serde(untagged)]
    Structured(&'a RawValue),
}

/// The tool definitions of a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Function<'a>>,
}

pub(crate) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    if let Some(system) = source.system() {
        fields.put(
            "systemInstruction",
            Turn { role: None, parts: vec![Content::Text(system).unsigned()] },
        )?;
    }
    let (mut function_declarations, mut own_tools) = (Vec::new(), Vec::new());
    // Unlike `parameters`, this field takes the whole of JSON Schema.
    for tool in source.tools("parametersJsonSchema", |function| function) {
        match tool {
            Declared::Function(function) => function_declarations.push(function),
            Declared::Provider(tool) => own_tools.push(Declared::Provider(tool)),
        }
    }
    let functions = (!function_declarations.is_empty()).then_some(Tools { function_declarations });
    fields.put_any(
        "tools",
        &Vec::from_iter(functions.map(Declared::Function).into_iter().chain(own_tools)),
    )?;
    fields.put("contents", history(source))
}

pub(crate) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let is_result = |item: &Item| item.message().role() == Role::ToolResult;
    let runs = source.items.chunk_by(|left, right| is_result(left) && is_result(right));
    let mut issued_ids = FxHashSet::default();
    let turns = runs.map(|run| {
        let first = run[0].message();
        let parts = match first.role() {
            Role::ToolResult => {
                run.iter().map(|item| response(item.message(), &issued_ids)).collect()
            }
            _ => first
                .blocks()
                .iter()
                .filter_map(|block| part(block, first.role(), &mut issued_ids))
                .collect(),
        };
        Turn { role: Some(if first.role() == Role::Assistant { "model" } else { "user" }), parts }
    });
    turns.collect::<Vec<_>>()
}

/// Encodes a block. Only a call whose id Gemini issued is sent with it, and so is its result.
fn part<'a>(
    block: &'a Block,
    role: Role,
    issued_ids: &mut FxHashSet<&'a str>,
) -> Option<SignedPart<'a>> {
    let mut fields = Object::of(block, API);
    let (known, signature) = match block.part() {
        Part::Text(text) => (Content::Text(text), block.str_field("textSignature")),
        Part::Thinking { text, signature } => (Content::Text(text), signature),
        Part::ToolCall { id, name, arguments } => {
            let id = fields.take_raw(HAS_ID).map(|_| id);
            issued_ids.extend(id);
            (
                Content::FunctionCall { id, name, args: Json(arguments) },
                block.str_field("thoughtSignature"),
            )
        }
        Part::Provider { .. } => return Some(Content::Provider(fields).unsigned()),
        _ => (medium(block)?, block.str_field("thoughtSignature")),
    };
    Some(SignedPart {
        content: Extended { known, fields },
        thought: matches!(block.part(), Part::Thinking { .. }),
        thought_signature: signature.filter(|_| role == Role::Assistant),
    })
}

fn medium(block: &Block) -> Option<Content<'_>> {
    let Medium { media_type, source, .. } = Medium::of(block)?;
    match source {
        MediaSource::Base64(data) => Some(Content::InlineData { mime_type: media_type, data }),
        MediaSource::Url(file_uri) | MediaSource::File { id: file_uri, .. } => {
            let mime_type = Some(media_type).filter(|known| !known.ends_with('*'));
            Some(Content::FileData { mime_type, file_uri })
        }
        _ => None,
    }
}

fn response<'a>(result: &'a Message, issued_ids: &FxHashSet<&str>) -> SignedPart<'a> {
    let text = text_of(result).unwrap_or_default();
    let object = result.blocks().first().and_then(|block| structured(block, API));
    let response = Content::FunctionResponse {
        id: result.tool_call_id().filter(|id| issued_ids.contains(id)),
        name: result.tool_name().unwrap_or_default(),
        response: match object.filter(|object| object.get() == text) {
            Some(object) => Outcome::Structured(object),
            None if result.is_error() => Outcome::Error(text),
            None => Outcome::Output(text),
        },
        parts: result.blocks().iter().filter_map(medium).collect(),
    };
    response.unsigned()
}
