//! Types and helpers that the request encoders share.

use std::borrow::Cow;
use std::fmt;

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use turnkeep_transcript::{Block, Item, Message, Role};

use crate::hygiene::is_blank;
use crate::model::Model;
use crate::tool::ToolSpec;

/// The prompt cache lifetime to request from providers that need explicit cache breakpoints.
///
/// Anthropic, and Claude on Bedrock, need them. The other APIs cache by themselves, though newer
/// OpenAI models gain from [`Body::with_system_breakpoint`](crate::Body::with_system_breakpoint).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheMarks {
    /// No cache breakpoints, for a request that nothing will follow.
    Off,
    /// A cache lifetime of five minutes.
    #[default]
    Short,
    /// A cache lifetime of one hour, at a higher price for each write.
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

/// OpenAI's cache breakpoint, which has no lifetime of its own.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub(super) enum Breakpoint {
    Explicit,
}

/// The content of a request body: a model, a repaired history, a system prompt and tools.
#[derive(Clone, Debug)]
pub struct BodyInput<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: Vec<&'a ToolSpec>,
    pub(super) items: &'a [Item],
    pub(super) max_output_tokens: u64,
    pub(super) cache: CacheMarks,
    pub(super) wants_system_breakpoint: bool,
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
        }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(self, system: &'a str) -> Self {
        Self { system, ..self }
    }

    /// Sets the tools that the model may call.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = &'a ToolSpec>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    pub(super) fn system(&self) -> Option<&'a str> {
        Some(self.system).filter(|text| !is_blank(text))
    }

    pub(super) fn system_breakpoint(&self) -> Option<Breakpoint> {
        (self.wants_system_breakpoint && self.cache != CacheMarks::Off)
            .then_some(Breakpoint::Explicit)
    }

    /// Returns the tools' definitions, for an API that has their schemas in `schema_field`.
    pub(super) fn tools(&self, schema_field: &'static str) -> impl Iterator<Item = Function<'a>> {
        self.tools.iter().map(move |tool| Function { tool, schema_field })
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

/// JSON text that is serialised verbatim.
pub(super) struct Json<'a>(pub(super) &'a str);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.0).map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// An image as a `data:` URL, written without a copy of its bytes.
pub(super) struct DataUrl<'a> {
    pub(super) media_type: &'a str,
    pub(super) data: &'a str,
}

impl fmt::Display for DataUrl<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "data:{};base64,{}", self.media_type, self.data)
    }
}

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Joins paragraphs into one string, for a field that holds no list. `None` if there are none.
pub(super) fn joined<'a>(mut texts: impl Iterator<Item = &'a str>) -> Option<Cow<'a, str>> {
    let first = Cow::Borrowed(texts.next()?);
    Some(texts.fold(first, |all, text| Cow::Owned(all.into_owned() + "\n\n" + text)))
}

pub(super) fn text_of(message: &Message) -> Option<Cow<'_, str>> {
    joined(message.blocks().iter().filter_map(Block::as_text))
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

/// A tool's name, description and schema in a request.
pub(super) struct Function<'a> {
    tool: &'a ToolSpec,
    schema_field: &'static str,
}

impl Serialize for Function<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("name", self.tool.name())?;
        if let Some(description) = description(self.tool) {
            fields.serialize_entry("description", description)?;
        }
        fields.serialize_entry(self.schema_field, self.tool.schema())?;
        fields.end()
    }
}

pub(super) fn description(tool: &ToolSpec) -> Option<&str> {
    Some(tool.description()).filter(|text| !is_blank(text))
}
