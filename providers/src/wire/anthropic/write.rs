//! Encodes requests.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::ser::SerializeMap;
use turnkeep_transcript::internal::is_text_type;
use turnkeep_transcript::{Block, MediaSource, Part, Role};

use super::API;
use crate::hygiene::redacted_data;
use crate::json::Object;
use crate::media::MediaKind;
use crate::wire::encode::{
    BodyInput, Declared, Extended, Fields, Function, Json, Mark, Medium, Turn, marked_turns,
};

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
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Json<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Extended<Content<'a>>>,
        is_error: bool,
    },
    #[serde(untagged)]
    Provider(Object),
}

/// The source of an image or a document.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Text { media_type: &'static str, data: String },
    Url { url: &'a str },
    File { file_id: &'a str },
}

pub(crate) fn write<Output: SerializeMap>(
    source: &BodyInput<'_>,
    fields: &mut Fields<'_, Output>,
) -> Result<(), Output::Error> {
    let mut tools: Vec<_> =
        source.tools("input_schema", |function| function).map(unmarked).collect();
    let mut system = Vec::from_iter(source.system().map(|text| unmarked(Content::Text { text })));
    // A deferred tool takes no mark, and a provider's own may be deferred too.
    let takes_mark = |tool: &Marked<_>| matches!(&tool.inner, Declared::<Function<'_>>::Function(it) if !it.is_deferred());
    let markable = tools.iter().rposition(takes_mark).map_or(0, |last| last + 1);
    mark_last(&mut tools[..markable], source);
    mark_last(&mut system, source);
    fields.put("model", source.model.id())?;
    fields.put("max_tokens", source.max_output_tokens)?;
    fields.put_any("tools", &tools)?;
    fields.put_any("system", &system)?;
    if let Some(container) = container(source) {
        fields.put("container", container)?;
    }
    fields.put("messages", history(source))
}

/// Returns the container in which the last reply's code is waiting, for a tool's result or after a pause.
fn container(source: &BodyInput<'_>) -> Option<String> {
    let reply = source.messages().filter(|message| message.role() != Role::ToolResult).last()?;
    Object::parse(reply.provider_fields()?).get::<Object>("container")?.get("id")
}

pub(crate) fn history<'a>(source: &BodyInput<'a>) -> Vec<Turn<impl Serialize + use<'a>>> {
    let mut turns = source.turns(|message, turn| {
        let blocks = message.blocks().iter().filter_map(content);
        match message.role() {
            Role::ToolResult => turn.push(unmarked(Extended::plain(Content::ToolResult {
                tool_use_id: message.tool_call_id().unwrap_or_default(),
                content: blocks.collect(),
                is_error: message.is_error(),
            }))),
            _ => turn.extend(blocks.map(unmarked)),
        }
    });
    marked_turns(&mut turns).for_each(|turn| mark_last(&mut turn.content, source));
    turns
}

fn content(block: &Block) -> Option<Extended<Content<'_>>> {
    let known = match (redacted_data(block), block.part()) {
        (Some(data), _) => Content::RedactedThinking { data },
        (_, Part::Text(text)) => Content::Text { text },
        (_, Part::Thinking { text, signature }) => {
            Content::Thinking { thinking: text, signature: signature.unwrap_or_default() }
        }
        (_, Part::ToolCall { id, name, arguments }) => {
            Content::ToolUse { id, name, input: Json(arguments) }
        }
        (_, Part::Provider { json, .. }) => Content::Provider(Object::parse(json)),
        _ => medium(Medium::of(block)?)?,
    };
    Some(Extended::new(known, block, API))
}

fn medium(medium: Medium<'_>) -> Option<Content<'_>> {
    let source = match medium.source {
        MediaSource::Base64(data) if is_text_type(medium.media_type) => {
            let data = String::from_utf8_lossy(&STANDARD.decode(data).ok()?).into_owned();
            Source::Text { media_type: "text/plain", data }
        }
        MediaSource::Base64(data) => Source::Base64 { media_type: medium.media_type, data },
        MediaSource::Url(url) => Source::Url { url },
        MediaSource::File { id, .. } => Source::File { file_id: id },
        _ => return None,
    };
    Some(match medium.kind() {
        MediaKind::Image => Content::Image { source },
        _ => Content::Document { source, title: medium.name },
    })
}
