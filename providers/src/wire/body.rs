//! Serialises a prompt as the JSON body of a request.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::encode::{BodyInput, CacheMarks, Fields};
use super::{anthropic, chat, converse, gemini, responses};
use crate::model::Api;

/// A request body that borrows its content, ready for any JSON serialiser.
///
/// ```
/// # fn encode(body: turnkeep_providers::Body<'_>) -> serde_json::Result<Vec<u8>> {
/// serde_json::to_vec(&body.with_stream(true).with_field("service_tier", "auto"))
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Body<'a> {
    source: BodyInput<'a>,
    host_fields: Map<String, Value>,
}

impl<'a> Body<'a> {
    /// Creates a body that serialises `source` in the format of its model's API.
    pub fn new(source: BodyInput<'a>) -> Self {
        Self { source, host_fields: Map::new() }
    }

    /// Adds a top-level field, or replaces ours of that name. `null` removes the field.
    ///
    /// A `generationConfig` or `inferenceConfig` that sets no output limit keeps the prompt's.
    #[must_use]
    pub fn with_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        let (name, mut value) = (name.into(), value.into());
        if let Some((group, limit)) = nested_output_limit(self.source.model.api())
            && let Some(settings) = value.as_object_mut().filter(|_| name == group)
        {
            settings.entry(limit).or_insert(self.source.max_output_tokens.into());
        }
        self.host_fields.insert(name, value);
        self
    }

    /// Sets whether the body asks for a stream, with its usage. Read that with
    /// [`Model::reply_stream`](crate::Model::reply_stream).
    ///
    /// Gemini and Converse take this in the URL: post to `:streamGenerateContent?alt=sse` or to
    /// `/converse-stream`.
    #[must_use]
    pub fn with_stream(mut self, is_wanted: bool) -> Self {
        self.source.wants_stream = is_wanted;
        self
    }

    /// Sets the prompt cache marks. The default is [`CacheMarks::Short`].
    #[must_use]
    pub fn with_cache(mut self, cache: CacheMarks) -> Self {
        self.source.cache = cache;
        self
    }

    /// Sets whether OpenAI's `prompt_cache_breakpoint` follows the system prompt. With it, the
    /// system prompt and tools stay cached when the history changes, as after a compaction or in
    /// another session.
    ///
    /// It is for gpt-5.6 and later, and off by default, since older models and many proxies refuse
    /// the field. It does nothing on the other APIs, or with [`CacheMarks::Off`].
    ///
    /// On the Responses API the system prompt then opens `input`, and `instructions` is not written.
    #[must_use]
    pub fn with_system_breakpoint(mut self, is_wanted: bool) -> Self {
        self.source.wants_system_breakpoint = is_wanted;
        self
    }
}

/// Returns the object and field of the output limit, for APIs that nest it in their settings.
fn nested_output_limit(api: Api) -> Option<(&'static str, &'static str)> {
    match api {
        Api::Gemini => Some(("generationConfig", "maxOutputTokens")),
        Api::BedrockConverse => Some(("inferenceConfig", "maxTokens")),
        _ => None,
    }
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let source = &self.source;
        let mut fields =
            Fields { output: serializer.serialize_map(None)?, host: &self.host_fields };
        match source.model.api() {
            Api::AnthropicMessages => anthropic::write(source, &mut fields),
            Api::OpenAiChat => chat::write(source, &mut fields),
            Api::OpenAiResponses => responses::write(source, &mut fields),
            Api::Gemini => gemini::write(source, &mut fields),
            Api::BedrockConverse => converse::write(source, &mut fields),
        }?;
        if let Some((group, limit)) = nested_output_limit(source.model.api()) {
            fields.put(group, json!({ limit: source.max_output_tokens }))?;
        } else if source.wants_stream {
            fields.put("stream", true)?;
        }
        for (name, value) in self.host_fields.iter().filter(|(_, value)| !value.is_null()) {
            fields.output.serialize_entry(name, value)?;
        }
        fields.output.end()
    }
}

impl<'a> BodyInput<'a> {
    /// Returns the history alone, without cache marks: an object with the one field `messages`,
    /// `input` or `contents`.
    #[doc(hidden)]
    pub fn into_history(self) -> impl Serialize + 'a {
        History(self)
    }
}

/// A request body that holds only the history.
struct History<'a>(BodyInput<'a>);

impl Serialize for History<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let source = &BodyInput { system: "", cache: CacheMarks::Off, ..self.0.clone() };
        let mut fields = serializer.serialize_map(Some(1))?;
        match source.model.api() {
            Api::AnthropicMessages => {
                fields.serialize_entry("messages", &anthropic::history(source))
            }
            Api::OpenAiChat => fields.serialize_entry("messages", &chat::history(source)),
            Api::OpenAiResponses => fields.serialize_entry("input", &responses::history(source)),
            Api::Gemini => fields.serialize_entry("contents", &gemini::history(source)),
            Api::BedrockConverse => fields.serialize_entry("messages", &converse::history(source)),
        }?;
        fields.end()
    }
}
