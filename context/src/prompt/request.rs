//! A host's description of a model call, and its tools.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep_providers::{Model, ToolSpec};
use turnkeep_pruning::internal::is_eligible;
use turnkeep_pruning::{Estimator, PruningMode, PruningSettings};
use turnkeep_transcript::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const DEFAULT_OUTPUT_TOKENS: u64 = 8192;

/// The settings of a model call: model, system prompt, tools and output limit, but no history.
///
/// It is cheap to clone. Keep one for as long as it holds, and its texts are measured only once.
///
/// ```
/// use serde_json::json;
/// use turnkeep::{Api, Model, Request, Tool};
///
/// let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
/// let request = Request::new(Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000))
///     .with_system("You keep the garden's records.")
///     .with_tools([Tool::new("read", "Reads a file.", schema)])
///     .with_max_output_tokens(2000);
/// assert_eq!(request.tools()[0].name(), "read");
/// ```
#[derive(Clone, Debug)]
pub struct Request {
    model: Arc<Model>,
    pub(super) system: Arc<System>,
    tools: Arc<[Tool]>,
    max_output_tokens: Option<u64>,
    one_off_messages: Arc<[Message]>,
    pruning_eligible: Option<bool>,
    is_stand_in: bool,
}

impl Request {
    /// Creates a request to `model` with no system prompt and no tools.
    pub fn new(model: Model) -> Self {
        Self {
            model: Arc::new(model),
            system: System::new(String::new()),
            tools: Arc::default(),
            max_output_tokens: None,
            one_off_messages: Arc::default(),
            pruning_eligible: None,
            is_stand_in: false,
        }
    }

    /// Sets another model, such as a fallback, and keeps the rest of the request.
    #[must_use]
    pub fn with_model(self, model: Model) -> Self {
        Self { model: Arc::new(model), ..self }
    }

    /// Sets the system prompt. A change to it invalidates the provider's whole cache.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: System::new(system.into()), ..self }
    }

    /// Sets the tools that the model may call.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    /// Sets the reply's token limit. The default is 8,192, or a quarter of a small window.
    #[must_use]
    pub fn with_max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Sets messages that follow the history in this request and are never stored.
    #[must_use]
    pub fn with_one_off_messages(self, messages: impl IntoIterator<Item = Message>) -> Self {
        Self { one_off_messages: messages.into_iter().collect(), ..self }
    }

    /// Sets whether [`PruningMode::EligibleModels`] prunes for this model, overriding the built-in
    /// list.
    #[must_use]
    pub fn with_pruning_eligible(self, eligible: bool) -> Self {
        Self { pruning_eligible: Some(eligible), ..self }
    }

    /// Sets whether the model is a fallback for the usual one, which may have a larger window.
    ///
    /// Nothing is pruned or compacted for a fallback model. What does not fit is left out of its
    /// own prompts, oldest first, and the usual model comes back to the whole history.
    #[doc(alias = "fallback", alias = "with_fallback_model")]
    #[must_use]
    pub fn with_stand_in(self, is_stand_in: bool) -> Self {
        Self { is_stand_in, ..self }
    }

    /// Returns whether the model is a fallback for the usual one.
    pub fn is_stand_in(&self) -> bool {
        self.is_stand_in
    }

    /// Returns the model to call.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Returns the system prompt, which may be empty.
    pub fn system(&self) -> &str {
        &self.system.text
    }

    /// Returns the tools that the model may call.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Returns the reply's token limit, capped at the model's own.
    pub fn max_output_tokens(&self) -> u64 {
        let default = DEFAULT_OUTPUT_TOKENS.min(self.model.window() / 4);
        let limit = self.model.max_output_tokens().unwrap_or(u64::MAX);
        self.max_output_tokens.unwrap_or(default).min(limit).max(1)
    }

    /// Returns the messages that follow the history in this request alone.
    pub fn one_off_messages(&self) -> &[Message] {
        &self.one_off_messages
    }

    pub(super) fn is_pruned(&self, settings: &PruningSettings) -> bool {
        let model = self.model();
        match settings.mode() {
            _ if self.is_stand_in => false,
            PruningMode::AllModels => true,
            PruningMode::EligibleModels => self
                .pruning_eligible
                .unwrap_or_else(|| is_eligible(model.api().as_str(), model.provider(), model.id())),
            _ => false,
        }
    }
}

/// A tool's definition for a model: name, description and schema. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Tool(Arc<Definition>);

/// A tool's specification, with its cached measurements.
#[derive(Debug)]
struct Definition {
    spec: ToolSpec,
    measures: Measures,
}

impl Tool {
    /// Creates a tool whose arguments have the JSON Schema `schema`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        let spec = ToolSpec::new(name, description, &schema);
        let measures = Measures::of(&[spec.name(), spec.description(), spec.schema().get()]);
        Self(Arc::new(Definition { spec, measures }))
    }

    /// Returns the name by which the model calls the tool.
    pub fn name(&self) -> &str {
        self.spec().name()
    }

    /// Returns the tool's description.
    pub fn description(&self) -> &str {
        self.spec().description()
    }

    /// Returns the JSON Schema of the tool's arguments.
    pub fn schema(&self) -> &RawValue {
        self.spec().schema()
    }

    pub(super) fn spec(&self) -> &ToolSpec {
        &self.0.spec
    }

    pub(super) fn measures(&self) -> &Measures {
        &self.0.measures
    }

    pub(super) fn tokens(&self, estimator: &Estimator) -> u64 {
        let count = || estimator.tool(self.name(), self.description(), self.schema().get());
        self.measures().tokens(estimator, count)
    }
}

/// A system prompt, with its cached measurements.
#[derive(Debug)]
pub(super) struct System {
    pub(super) text: String,
    pub(super) measures: Measures,
}

impl System {
    pub(super) fn new(text: String) -> Arc<Self> {
        Arc::new(Self { measures: Measures::of(&[&text]), text })
    }

    pub(super) fn tokens(&self, estimator: &Estimator) -> u64 {
        self.measures.tokens(estimator, || estimator.system(&self.text))
    }
}

/// The cached hash, bytes and tokens of texts that go out with every request.
#[derive(Debug)]
pub(super) struct Measures {
    pub(super) hash: u64,
    /// The size of the texts as JSON strings.
    pub(super) bytes: u64,
    tokens: Mutex<Option<(Estimator, u64)>>,
}

impl Measures {
    fn of(texts: &[&str]) -> Self {
        Self {
            hash: texts.iter().fold(0, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash)),
            bytes: texts.iter().map(|text| text.len() as u64 + escape_bytes(text)).sum(),
            tokens: Mutex::default(),
        }
    }

    fn tokens(&self, estimator: &Estimator, count: impl FnOnce() -> u64) -> u64 {
        let mut known = self.tokens.lock();
        known.take_if(|(counted_by, _)| counted_by != estimator);
        known.get_or_insert_with(|| (estimator.clone(), count())).1
    }
}

/// Returns the bytes that escaping adds when a text becomes a JSON string.
pub(super) fn escape_bytes(text: &str) -> u64 {
    let added = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..b' ' => 5,
        _ => 0,
    };
    text.bytes().map(added).sum()
}
