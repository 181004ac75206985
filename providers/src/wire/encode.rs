//! Types and helpers that the request encoders share.

use std::borrow::Cow;
use std::fmt;

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use turnkeep_transcript::{Block, Item, MediaSource, Message, Part, Role};

use crate::hygiene::is_blank;
use crate::json::Object;
use crate::media::{MediaKind, format_of};
use crate::model::{Api, Model};
use crate::tool::Tool;

/// The prompt cache lifetime to request from providers that need explicit cache breakpoints.
///
/// Anthropic, and Claude and Nova on Bedrock, need them. The other APIs cache by themselves, though newer
/// OpenAI models gain from [`Body::with_system_breakpoint`](crate::Body::with_system_breakpoint).
///
/// Claude gets up to four marks: on the tools, the system prompt and the last two user turns. Nova
/// gets the last three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheMarks {
    /// No cache breakpoints, for a request that nothing will follow.
    Off,
    /// A cache lifetime of five minutes.
    #[default]
    Short,
    /// A cache lifetime of one hour, or twelve at an OpenAI breakpoint, at a higher price for each write.
    Long,
}

impl CacheMarks {
    /// Returns a mark of the API's `mark_type`, unless marks are off.
    pub(super) fn mark(self, mark_type: &'static str) -> Option<Mark> {
        (self != Self::Off)
            .then_some(Mark { r#type: mark_type, ttl: (self == Self::Long).then_some("1h") })
    }
}

/// A cache breakpoint for Anthropic or Bedrock, with its optional lifetime.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Mark {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<&'static str>,
}

/// OpenAI's cache breakpoint, with its optional lifetime.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "mode", rename = "explicit")]
pub(super) struct Breakpoint {
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<&'static str>,
}

/// The content of a request body: a model, a repaired history, a system prompt and tools.
#[derive(Clone, Debug)]
pub struct BodyInput<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: Vec<&'a Tool>,
    pub(super) items: &'a [Item],
    pub(super) max_output_tokens: u64,
    pub(super) cache: CacheMarks,
    pub(super) wants_system_breakpoint: bool,
    pub(super) wants_stream: bool,
}

impl<'a> BodyInput<'a> {
    /// Creates the input from a history that [`Hygiene`](crate::Hygiene) has repaired for `model`.
    /// `max_output_tokens` is the output limit.
    pub fn new(model: &'a Model, items: &'a [Item], max_output_tokens: u64) -> Self {
        let (tools, cache) = (Vec::new(), CacheMarks::default());
        Self {
            model,
            system: "",
            tools,
            items,
            max_output_tokens,
            cache,
            wants_system_breakpoint: false,
            wants_stream: false,
        }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(self, system: &'a str) -> Self {
        Self { system, ..self }
    }

    /// Sets the tools that the model may call, as [`RepairedTools`](crate::RepairedTools) has them.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = &'a Tool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    pub(super) fn system(&self) -> Option<&'a str> {
        Some(self.system).filter(|text| !is_blank(text))
    }

    pub(super) fn system_breakpoint(&self) -> Option<Breakpoint> {
        (self.wants_system_breakpoint && self.cache != CacheMarks::Off)
            .then_some(Breakpoint { ttl: (self.cache == CacheMarks::Long).then_some("12h") })
    }

    /// Returns the tools' definitions. `wrap` gives a function the form that the API has for one.
    pub(super) fn tools<Wrapped>(
        &self,
        schema_field: &'static str,
        wrap: impl Fn(Function<'a>) -> Wrapped,
    ) -> impl Iterator<Item = Declared<Wrapped>> {
        let api = self.model.api();
        self.tools.iter().map(move |tool| match tool.provider_api() {
            Some(_) => Declared::Provider(Object::parse(tool.schema().get())),
            None => Declared::Function(wrap(Function { tool, api, schema_field })),
        })
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &'a Message> + use<'a> {
        self.items.iter().map(Item::message)
    }

    /// Returns the history as alternating turns, in which results and user text share the user's.
    pub(super) fn turns<Content>(
        &self,
        mut write: impl FnMut(&'a Message, &mut Vec<Content>),
    ) -> Vec<Turn<Content>> {
        let is_reply = |item: &Item| item.message().role() == Role::Assistant;
        let runs = self.items.chunk_by(|left, right| is_reply(left) == is_reply(right));
        let turns = runs.map(|run| {
            let mut content = Vec::new();
            run.iter().for_each(|item| write(item.message(), &mut content));
            Turn { role: if is_reply(&run[0]) { "assistant" } else { "user" }, content }
        });
        turns.collect()
    }
}

/// Consecutive messages of one side, sent as one user or assistant message.
#[derive(Serialize)]
pub(super) struct Turn<Content> {
    role: &'static str,
    pub(super) content: Vec<Content>,
}

/// Returns the turns whose ends get a cache mark: the end of this request, and of the last.
///
/// The second finds the last request's cache entry however many blocks have been added since.
pub(super) fn marked_turns<Content>(
    turns: &mut [Turn<Content>],
) -> impl Iterator<Item = &mut Turn<Content>> {
    turns.iter_mut().rev().filter(|turn| turn.role == "user").take(2)
}

/// A writer of a body's top-level fields, which skips those that the host has set.
pub(super) struct Fields<'a, Output> {
    pub(super) output: Output,
    pub(super) host: &'a Map<String, Value>,
}

impl<Output: SerializeMap> Fields<'_, Output> {
    pub(super) fn put(&mut self, name: &str, value: impl Serialize) -> Result<(), Output::Error> {
        if self.host.contains_key(name) {
            Ok(())
        } else {
            self.output.serialize_entry(name, &value)
        }
    }

    /// Writes a list unless it is empty, which most APIs refuse.
    pub(super) fn put_any(
        &mut self,
        name: &str,
        list: &[impl Serialize],
    ) -> Result<(), Output::Error> {
        if list.is_empty() { Ok(()) } else { self.put(name, list) }
    }
}

/// A block with the fields that only its API has.
#[derive(Serialize)]
pub(super) struct Extended<Known> {
    #[serde(flatten)]
    pub(super) known: Known,
    #[serde(flatten)]
    pub(super) fields: Object,
}

impl<Known> Extended<Known> {
    pub(super) fn new(known: Known, block: &Block, api: Api) -> Self {
        match block.part() {
            Part::Provider { .. } => Self::plain(known),
            _ => Self { known, fields: Object::of(block, api) },
        }
    }

    pub(super) fn plain(known: Known) -> Self {
        Self { known, fields: Object::default() }
    }
}

/// JSON text that is serialised verbatim.
pub(super) struct Json<'a>(pub(super) &'a str);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// An image, a document or a recording, whichever way it is stored.
#[derive(Clone, Copy)]
pub(super) struct Medium<'a> {
    pub(super) media_type: &'a str,
    pub(super) source: MediaSource<'a>,
    pub(super) name: Option<&'a str>,
}

impl<'a> Medium<'a> {
    pub(super) fn of(block: &'a Block) -> Option<Self> {
        match block.part() {
            Part::Image { media_type, data } => {
                Some(Self { media_type, source: MediaSource::Base64(data), name: None })
            }
            Part::Media { media_type, source, name } => Some(Self { media_type, source, name }),
            _ => None,
        }
    }

    pub(super) fn kind(self) -> MediaKind {
        MediaKind::of_type(self.media_type)
    }

    /// Returns the file's name, or one with the right extension, from which OpenAI reads the format.
    pub(super) fn file_name(self) -> Cow<'a, str> {
        let made_up = || format!("document.{}", format_of(self.media_type).unwrap_or("pdf")).into();
        self.name.map_or_else(made_up, Cow::Borrowed)
    }
}

/// Writes the medium's URL. That of inline bytes is a `data:` URL, written without a copy of them.
impl fmt::Display for Medium<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            MediaSource::Base64(data) => {
                write!(formatter, "data:{};base64,{data}", self.media_type)
            }
            MediaSource::Url(address) | MediaSource::File { id: address, .. } => {
                formatter.write_str(address)
            }
            _ => Err(fmt::Error),
        }
    }
}

impl Serialize for Medium<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Returns a tool's text as a JSON object, if it was imported as one and has not been cut since.
pub(super) fn structured(block: &Block, api: Api) -> Option<&RawValue> {
    block.provider_fields(api.as_str())?;
    serde_json::from_str(block.as_text()?).ok()
}

/// Joins paragraphs into one string, for a field that holds no list. `None` if there are none.
pub(super) fn joined<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<Cow<'a, str>> {
    let first = Cow::Borrowed(texts.next()?);
    Some(texts.fold(first, |all, text| Cow::Owned(all.into_owned() + "\n\n" + text)))
}

/// Returns a message's text as one string, with a blank line between blocks that are not one sentence.
pub(super) fn text_of(message: &Message) -> Option<Cow<'_, str>> {
    let mut texts =
        message.blocks().iter().filter_map(|block| Some((block.as_text()?, block.continues())));
    let mut all = Cow::Borrowed(texts.next()?.0);
    for (text, continues) in texts {
        all.to_mut().extend([if continues { "" } else { "\n\n" }, text]);
    }
    Some(all)
}

/// Message content as one string if it is all text, which every server accepts, or else as a list.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum TextOrList<'a, Content> {
    Text(Cow<'a, str>),
    List(Vec<Content>),
}

impl<'a, Content> TextOrList<'a, Content> {
    pub(super) fn of(
        message: &'a Message,
        write: impl FnMut(&'a Block) -> Option<Content>,
    ) -> Self {
        if message.blocks().iter().all(|block| block.as_text().is_some()) {
            Self::Text(text_of(message).unwrap_or_default())
        } else {
            Self::List(message.blocks().iter().filter_map(write).collect())
        }
    }
}

/// An entry of a request's tools: a function, or a provider's own tool as the host wrote it.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Declared<Wrapped> {
    Function(Wrapped),
    Provider(Object),
}

/// A function's name, description and schema in a request.
pub(super) struct Function<'a> {
    tool: &'a Tool,
    api: Api,
    schema_field: &'static str,
}

impl Function<'_> {
    /// Returns whether the definition is loaded only once the model has searched for it.
    pub(super) fn is_deferred(&self) -> bool {
        self.tool.fields(self.api).is_some_and(|fields| fields.get("defer_loading") == Some(true))
    }
}

impl Serialize for Function<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (tool, mut fields) = (self.tool, serializer.serialize_map(None)?);
        fields.serialize_entry("name", tool.name())?;
        if !is_blank(tool.description()) {
            fields.serialize_entry("description", tool.description())?;
        }
        match self.api {
            Api::BedrockConverse => fields
                .serialize_entry(self.schema_field, &Object::default().with("json", tool.schema())),
            _ => fields.serialize_entry(self.schema_field, tool.schema()),
        }?;
        // On Responses a function is strict unless it says otherwise.
        if self.api == Api::OpenAiResponses || (tool.is_strict() && self.api != Api::Gemini) {
            fields.serialize_entry("strict", &tool.is_strict())?;
        }
        for (name, value) in tool.fields(self.api).iter().flat_map(|own| &own.0) {
            fields.serialize_entry(name, value)?;
        }
        fields.end()
    }
}
