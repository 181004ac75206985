//! Tool definitions.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::json::Object;
use crate::model::Api;

/// A tool's definition for a model: name, description and schema. It is cheap to clone.
///
/// ```
/// use serde_json::json;
/// use turnkeep::{Api, Model, Request, Tool};
///
/// let schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
/// let search = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 3});
/// let request = Request::new(Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000))
///     .with_tools([
///         Tool::new("today", "Gives the date.", schema).with_strict(true),
///         Tool::provider(Api::AnthropicMessages, search),
///     ]);
/// assert_eq!(request.tools()[1].name(), "web_search");
/// ```
#[derive(Clone, Debug)]
pub struct Tool(Arc<Definition>);

/// The shared data of a [`Tool`].
#[derive(Clone, Debug)]
struct Definition {
    name: String,
    description: String,
    /// For a provider's own tool, its whole definition.
    schema: Box<RawValue>,
    /// Whether the schema's root has the type `object`, as every API requires.
    takes_object: bool,
    is_strict: bool,
    /// The API whose own tool this is.
    owner: Option<Api>,
    fields: Vec<(Api, Object)>,
}

impl Tool {
    /// Creates a function tool whose arguments have the JSON Schema `schema`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self::function(name.into(), description.into(), to_raw_value(&schema).unwrap_or_default())
    }

    /// Creates one of a provider's own tools, such as web search, from its entry in a body's `tools`.
    ///
    /// It is sent unchanged on `api`, and left out of a request to a model on any other.
    ///
    /// Custom tools, and OpenAI's shell, patch and computer tools, appear in `tool_calls()` under
    /// the names `shell`, `apply_patch` and `computer`. Answer them with `Message::tool_result`,
    /// and the right kind of output item is written. To write that item yourself, give the result
    /// one `Block::provider`.
    #[doc(alias = "server_tool", alias = "built_in", alias = "hosted")]
    pub fn provider(api: Api, definition: Value) -> Self {
        let named = ["/name", "/custom/name", "/systemTool/name", "/type"];
        let name = named.iter().find_map(|place| definition.pointer(place)?.as_str());
        let name = name.or_else(|| definition.as_object()?.keys().next().map(String::as_str));
        Self::new(name.unwrap_or_default(), "", definition.clone())
            .edited(|tool| tool.owner = Some(api))
    }

    /// Sets whether the provider holds the model's arguments to the schema. Gemini has no such switch.
    #[must_use]
    pub fn with_strict(self, is_strict: bool) -> Self {
        self.edited(|tool| tool.is_strict = is_strict)
    }

    /// Sets fields of a function's definition, given as a JSON object, that only `api` is sent.
    /// `defer_loading` is one.
    #[must_use]
    pub fn with_provider_fields(self, api: Api, fields: Value) -> Self {
        self.with_fields(api, Object::parse(&fields.to_string()))
    }

    /// Returns the name by which the model calls the tool.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns the description of what the tool does.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// Returns the JSON Schema of the tool's arguments, or the definition of a provider's own tool.
    pub fn schema(&self) -> &RawValue {
        &self.0.schema
    }

    /// Returns whether the provider holds the model's arguments to the schema.
    pub fn is_strict(&self) -> bool {
        self.0.is_strict
    }

    /// Returns the API whose own tool this is, or `None` for a function.
    pub fn provider_api(&self) -> Option<Api> {
        self.0.owner
    }

    /// Returns the fields of a function's definition that only `api` is sent, as JSON text.
    pub fn provider_fields(&self, api: Api) -> Option<String> {
        serde_json::to_string(self.fields(api)?).ok()
    }

    pub(crate) fn function(name: String, description: String, schema: Box<RawValue>) -> Self {
        let takes_object = Object::parse(schema.get()).text("type") == "object";
        let (is_strict, owner, fields) = (false, None, Vec::new());
        Self(Arc::new(Definition {
            name,
            description,
            schema,
            takes_object,
            is_strict,
            owner,
            fields,
        }))
    }

    pub(crate) fn with_fields(self, api: Api, fields: Object) -> Self {
        self.edited(|tool| {
            tool.fields.retain(|(known, _)| *known != api);
            tool.fields.extend((!fields.is_empty()).then_some((api, fields)));
        })
    }

    pub(crate) fn fields(&self, api: Api) -> Option<&Object> {
        self.0.fields.iter().find(|(known, _)| *known == api).map(|(_, fields)| fields)
    }

    pub(crate) fn takes_object(&self) -> bool {
        self.0.takes_object
    }

    pub(crate) fn with_name(self, name: String) -> Self {
        self.edited(|tool| tool.name = name)
    }

    pub(crate) fn with_object_schema(self, schema: &Object) -> Self {
        let schema = to_raw_value(schema).unwrap_or_default();
        self.edited(|tool| (tool.schema, tool.takes_object) = (schema, true))
    }

    fn edited(mut self, edit: impl FnOnce(&mut Definition)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }
}
