//! The wire format of Gemini's `generateContent`.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Item, Message, Part, Role};

use super::reply::{Ending, Reply, call_block, count, inclusive_usage};
use super::request::{BodyInput, Fields, Function, Json, text_of};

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
    content: Content<'a>,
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
    FunctionCall {
        name: &'a str,
        args: Json<'a>,
    },
    FunctionResponse {
        name: &'a str,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Content<'a>>,
    },
}

impl<'a> Content<'a> {
    fn signed(self, thought_signature: Option<&'a str>) -> SignedPart<'a> {
        SignedPart { content: self, thought: false, thought_signature }
    }
}

/// A tool's output or error in a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

/// The tool definitions of a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Function<'a>>,
}

pub(super) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    if let Some(system) = source.system() {
        fields.put(
            "systemInstruction",
            Turn { role: None, parts: vec![Content::Text(system).signed(None)] },
        )?;
    }
    if !source.tools.is_empty() {
        // Unlike `parameters`, this field takes the whole of JSON Schema.
        let functions = source.tools("parametersJsonSchema");
        fields.put("tools", [Tools { function_declarations: functions.collect() }])?;
    }
    fields.put("contents", history(source))
}

pub(super) fn history<'a>(source: &BodyInput<'a>) -> Vec<impl Serialize + use<'a>> {
    let is_result = |item: &Item| item.message().role() == Role::ToolResult;
    let runs = source.items.chunk_by(|left, right| is_result(left) && is_result(right));
    let turns = runs.map(|run| {
        let first = run[0].message();
        let parts = match first.role() {
            Role::ToolResult => run.iter().map(|item| response(item.message())).collect(),
            _ => first.blocks().iter().filter_map(|block| part(block, first.role())).collect(),
        };
        Turn { role: Some(if first.role() == Role::Assistant { "model" } else { "user" }), parts }
    });
    turns.collect::<Vec<_>>()
}

fn part(block: &Block, role: Role) -> Option<SignedPart<'_>> {
    Some(match block.part() {
        Part::Text(text) => Content::Text(text)
            .signed(block.str_field("textSignature").filter(|_| role == Role::Assistant)),
        Part::Thinking { text, signature } => {
            SignedPart { thought: true, ..Content::Text(text).signed(signature) }
        }
        Part::ToolCall { name, arguments, .. } => {
            Content::FunctionCall { name, args: Json(arguments) }
                .signed(block.str_field("thoughtSignature"))
        }
        _ => image(block)?.signed(None),
    })
}

fn image(block: &Block) -> Option<Content<'_>> {
    let Part::Image { media_type, data } = block.part() else { return None };
    Some(Content::InlineData { mime_type: media_type, data })
}

fn response(result: &Message) -> SignedPart<'_> {
    let text = text_of(result).unwrap_or_default();
    let response = Content::FunctionResponse {
        name: result.tool_name().unwrap_or_default(),
        response: if result.is_error() { Outcome::Error(text) } else { Outcome::Output(text) },
        parts: result.blocks().iter().filter_map(image).collect(),
    };
    response.signed(None)
}

/// A response body.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Response {
    candidates: Vec<Candidate>,
    prompt_feedback: Value,
    usage_metadata: Option<Value>,
    response_id: Option<String>,
    model_version: Option<String>,
}

/// One completion in a response.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    content: CandidateContent,
    finish_reason: Option<String>,
}

/// The parts of a completion.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CandidateContent {
    parts: Vec<ResponsePart>,
}

/// A part of a response, of any type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResponsePart {
    text: String,
    thought: bool,
    thought_signature: Option<String>,
    function_call: Option<ResponseCall>,
    inline_data: Option<ResponseImage>,
}

/// A tool call in a response.
#[derive(Deserialize)]
struct ResponseCall {
    id: Option<String>,
    name: String,
    args: Option<Box<RawValue>>,
}

/// An inline image in a response.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResponseImage {
    mime_type: String,
    data: String,
}

pub(super) fn read(body: &[u8]) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_slice(body)?;
    let candidate = response.candidates.into_iter().next().or_else(|| {
        let reason = response.prompt_feedback["blockReason"].as_str()?;
        Some(Candidate { finish_reason: Some(reason.to_owned()), ..Candidate::default() })
    });
    let candidate = candidate.ok_or_else(|| serde_json::Error::missing_field("candidates"))?;
    Ok(Reply {
        blocks: candidate.content.parts.into_iter().map(read_part).collect::<Result<_, _>>()?,
        ending: match candidate.finish_reason.as_deref() {
            None | Some("STOP") => Ending::Complete,
            Some("MAX_TOKENS") => Ending::Length,
            Some(reason) => Ending::Failed(reason.to_owned()),
        },
        usage: response.usage_metadata.map(|usage| {
            let output = count(&usage["candidatesTokenCount"])
                .saturating_add(count(&usage["thoughtsTokenCount"]));
            inclusive_usage(
                count(&usage["promptTokenCount"]),
                output,
                count(&usage["cachedContentTokenCount"]),
                0,
            )
        }),
        id: response.response_id,
        model: response.model_version,
    })
}

fn read_part(part: ResponsePart) -> serde_json::Result<Block> {
    let (block, signature_field) = match (part.function_call, part.inline_data) {
        (Some(call), _) => {
            let id = call.id.unwrap_or_default();
            (call_block(&id, &call.name, call.args.as_deref())?, "thoughtSignature")
        }
        (_, Some(image)) => (Block::image(&image.mime_type, image.data), "thoughtSignature"),
        _ if part.thought => (Block::thinking(part.text, None), "thinkingSignature"),
        _ => (Block::text(part.text), "textSignature"),
    };
    Ok(match part.thought_signature {
        Some(signature) => block.with_field(signature_field, signature),
        None => block,
    })
}
