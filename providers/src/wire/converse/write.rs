//! Encodes requests.

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, MediaSource, Part, Role};

use super::API;
use crate::hygiene::redacted_data;
use crate::media::MediaKind;
use crate::media::format_of;
use crate::quirks::Quirk;
use crate::wire::encode::{
    BodyInput, Declared, Extended, Fields, Function, Json, Mark, Medium, Turn, marked_turns,
    structured,
};

/// A content block, tool definition or cache point of a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content<'a> {
    Text(&'a str),
    Json(&'a RawValue),
    Image(Extended<File<'a>>),
    Document(Extended<File<'a>>),
    Audio(Extended<File<'a>>),
    Video(Extended<File<'a>>),
    #[serde(rename = "citationsContent")]
    Cited(Extended<CitedText>),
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
    ToolSpec(Function<'a>),
    CachePoint(Mark),
    #[serde(untagged)]
    Provider(Json<'a>),
}

/// A medium in a request. Only a document has a name.
#[derive(Serialize)]
struct File<'a> {
    format: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    source: Source<'a>,
}

/// The source of a medium.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Source<'a> {
    Bytes(&'a str),
    S3Location { uri: &'a str },
}

/// The text that a block's citations support.
#[derive(Serialize)]
struct CitedText {
    content: [Value; 1],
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

/// The tool definitions of a request.
#[derive(Serialize)]
struct ToolConfig<'a> {
    tools: Vec<Declared<Content<'a>>>,
}

pub(crate) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let mark = || cache_mark(source).map(Content::CachePoint);
    if !source.tools.is_empty() {
        let mark = mark().filter(|_| source.model.has_quirk(Quirk::CachedTools));
        let tools =
            source.tools("inputSchema", Content::ToolSpec).chain(mark.map(Declared::Function));
        fields.put("toolConfig", ToolConfig { tools: tools.collect() })?;
    }
    if let Some(system) = source.system() {
        fields.put("system", Vec::from_iter([Content::Text(system)].into_iter().chain(mark())))?;
    }
    fields.put("messages", history(source))
}

/// Returns the cache point, unless the model does not cache and Bedrock would reject it.
fn cache_mark(source: &BodyInput<'_>) -> Option<Mark> {
    source.cache.mark("default").filter(|_| source.model.has_quirk(Quirk::CachePoints))
}

pub(crate) fn history<'a>(source: &BodyInput<'a>) -> Vec<Turn<impl Serialize + use<'a>>> {
    let takes_status = source.model.has_quirk(Quirk::ResultStatus);
    let mut names = DocumentNames::default();
    let mut turns = source.turns(|message, turn| {
        let blocks =
            message.blocks().iter().filter_map(|block| content(block, message.role(), &mut names));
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

fn content<'a>(block: &'a Block, role: Role, names: &mut DocumentNames) -> Option<Content<'a>> {
    if let Some(data) = redacted_data(block) {
        return Some(Content::Reasoning(Reasoning::RedactedContent(data)));
    }
    let medium = match block.part() {
        Part::Text(text) if role == Role::ToolResult => {
            return Some(structured(block, API).map_or(Content::Text(text), Content::Json));
        }
        Part::Text(text)
            if role == Role::Assistant && block.provider_fields(API.as_str()).is_some() =>
        {
            let cited = CitedText { content: [json!({ "text": text })] };
            return Some(Content::Cited(Extended::new(cited, block, API)));
        }
        Part::Text(text) => return Some(Content::Text(text)),
        Part::Thinking { text, signature } => {
            return Some(Content::Reasoning(Reasoning::ReasoningText { text, signature }));
        }
        Part::ToolCall { id, name, arguments } => {
            return Some(Content::ToolUse { tool_use_id: id, name, input: Json(arguments) });
        }
        Part::Provider { json, .. } => return Some(Content::Provider(Json(json))),
        _ => Medium::of(block)?,
    };
    let source = match medium.source {
        MediaSource::Base64(data) => Source::Bytes(data),
        MediaSource::Url(uri) => Source::S3Location { uri },
        _ => return None,
    };
    let name = (medium.kind() == MediaKind::Document).then(|| names.claim(medium.name));
    let file =
        Extended::new(File { format: format_of(medium.media_type)?, name, source }, block, API);
    Some(match medium.kind() {
        MediaKind::Image => Content::Image(file),
        MediaKind::Document => Content::Document(file),
        MediaKind::Audio => Content::Audio(file),
        MediaKind::Video => Content::Video(file),
    })
}

/// The names of a request's documents, which must differ.
#[derive(Default)]
struct DocumentNames(FxHashSet<String>);

impl DocumentNames {
    /// Returns an unused name of letters, digits, single spaces, hyphens and brackets.
    fn claim(&mut self, stored: Option<&str>) -> String {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-()[]".contains(letter);
        let words = stored.unwrap_or_default().split(|letter| !is_allowed(letter));
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        name.truncate(180);
        let stem = if name.is_empty() { "document" } else { name.trim_end() };
        let (mut name, mut number) = (stem.to_owned(), self.0.len());
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{stem} ({number})");
        }
        name
    }
}
