//! The sources that a reply cites, in one form for all APIs.

use std::ops::Range;

use serde_json::Value;
use turnkeep_transcript::Message;

/// A source that a reply cites: a web page, or a document that the model was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Citation {
    url: Option<String>,
    title: Option<String>,
    quote: Option<String>,
    range: Option<Range<usize>>,
}

impl Citation {
    /// Returns the address of the source, if it has one.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Returns the title or the file name of the source.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// Returns the words of the source that the reply rests on, if the provider gave them.
    pub fn quote(&self) -> Option<&str> {
        self.quote.as_deref()
    }

    /// Returns the bytes of the reply's [`text`](Message::text) that the source supports, if known.
    pub fn range(&self) -> Option<Range<usize>> {
        self.range.clone()
    }

    /// Reads a source, in the spelling of any API.
    fn of(source: &Value, range: Option<Range<usize>>) -> Self {
        let first = |places: &[&str]| {
            let mut texts = places.iter().filter_map(|place| source.pointer(place)?.as_str());
            texts.find(|text| !text.is_empty()).map(str::to_owned)
        };
        Self {
            url: first(&["", "/url", "/uri", "/source", "/location/web/url"]),
            title: first(&["/title", "/document_title", "/filename"]),
            quote: first(&[
                "/cited_text",
                "/sourceContent/0/text",
                "/content",
                "/snippet",
                "/text",
            ]),
            range,
        }
    }
}

/// Returns the sources that a reply cites, in the order in which its provider gave them.
///
/// ```
/// use std::time::SystemTime;
/// use turnkeep::{Api, Model, citations};
///
/// let body = br#"{"content": [
///     {"type": "text", "text": "The last frost is in "},
///     {"type": "text", "text": "May", "citations": [{"url": "https://example.org/frost"}]}
/// ]}"#;
/// let model = Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000);
/// let reply = model.read_reply(body, SystemTime::now())?;
/// let cited = &citations(&reply)[0];
/// assert_eq!(cited.url(), Some("https://example.org/frost"));
/// assert_eq!(&reply.text()[cited.range().unwrap()], "May");
/// # Ok::<(), turnkeep::providers::ReplyError>(())
/// ```
#[doc(alias = "annotations", alias = "grounding", alias = "sources")]
pub fn citations(reply: &Message) -> Vec<Citation> {
    let parse =
        |json: Option<&str>| serde_json::from_str::<Value>(json.unwrap_or("")).unwrap_or_default();
    let (text, mut citations, mut end) = (reply.text(), Vec::new(), 0);
    for block in reply.blocks().iter().filter(|block| !block.is_commentary()) {
        let Some(words) = block.as_text() else { continue };
        // At most a newline lies between two blocks.
        let is_parted =
            text[end..].starts_with('\n') && end > 0 && !block.continues() && !words.is_empty();
        let mut start = text
            .ceil_char_boundary(end + text[end..].find(words).unwrap_or(0).max(is_parted.into()));
        end = text.floor_char_boundary(start + words.len());
        let fields = parse(block.provider_fields(reply.api().unwrap_or_default()));
        citations.extend(
            list(&fields["citations"]).map(|source| Citation::of(source, Some(start..end))),
        );
        for part in list(&fields["content"]) {
            citations.extend(annotated(part, &text[..end], start));
            start = text
                .floor_char_boundary(start + part["text"].as_str().map_or(0, str::len))
                .min(end);
        }
    }
    let fields = parse(reply.provider_fields());
    citations.extend(annotated(&fields, &text, 0));
    citations.extend(grounded(&fields["groundingMetadata"], &text));
    let listed = if fields["search_results"].is_array() { "search_results" } else { "citations" };
    let sources = list(&fields[listed]).chain(list(&fields["citationMetadata"]["citationSources"]));
    citations.extend(sources.map(|source| Citation::of(source, None)));
    citations
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Reads OpenAI's annotations, whose positions count characters from the byte `start` of `text`.
fn annotated(holder: &Value, text: &str, start: usize) -> Vec<Citation> {
    let mut annotations = list(&holder["annotations"]).peekable();
    if annotations.peek().is_none() {
        return Vec::new();
    }
    let offsets: Vec<_> =
        text[start..].char_indices().map(|(at, _)| start + at).chain([text.len()]).collect();
    let citations = annotations.map(|annotation| {
        let source = annotation.get("url_citation").unwrap_or(annotation);
        let offset = |name| offsets.get(usize::try_from(source[name].as_u64()?).ok()?).copied();
        let range = offset("start_index").zip(offset("end_index")).map(|(start, end)| start..end);
        Citation::of(source, range.filter(|range| !range.is_empty()))
    });
    citations.collect()
}

/// Reads Gemini's grounding: each supported segment with each of its sources, and then the other sources.
fn grounded(metadata: &Value, text: &str) -> Vec<Citation> {
    let sources: Vec<_> = list(&metadata["groundingChunks"])
        .map(|chunk| chunk.as_object()?.values().next())
        .collect();
    let (mut citations, mut is_used) = (Vec::new(), vec![false; sources.len()]);
    for support in list(&metadata["groundingSupports"]) {
        let segment = support["segment"]["text"].as_str();
        let range =
            segment.and_then(|words| text.find(words).map(|start| start..start + words.len()));
        for index in list(&support["groundingChunkIndices"])
            .filter_map(|index| usize::try_from(index.as_u64()?).ok())
        {
            if let Some(Some(source)) = sources.get(index) {
                is_used[index] = true;
                citations.push(Citation::of(source, range.clone()));
            }
        }
    }
    let unused = sources
        .into_iter()
        .zip(is_used)
        .filter_map(|(source, is_used)| source.filter(|_| !is_used));
    citations.extend(unused.map(|source| Citation::of(source, None)));
    citations
}
