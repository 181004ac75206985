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

/// Everything about a model call but its history.
///
/// It is cheap to clone. Keep one for as long as it holds, and its texts are measured only once.
///
/// ```
/// use serde_json::json;
/// use turnkeep_context::{Api, Model, Request, Tool};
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
    /// A call to `model` with no system prompt and no tools.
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

    /// The same call to another model, such as a fallback.
    #[must_use]
    pub fn with_model(self, model: Model) -> Self {
        Self { model: Arc::new(model), ..self }
    }

    /// Sets the system prompt. A change to it costs the whole of the provider's cache.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: System::new(system.into()), ..self }
    }

    /// Sets the tools that the model may call.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..self }
    }

    /// Sets the most tokens that the reply may have. The default is 8,192, or a quarter of a small window.
    #[must_use]
    pub fn with_max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Sets messages that follow the history in this request and are never stored.
    #[must_use]
    pub fn with_one_off_messages(self, messages: impl IntoIterator<Item = Message>) -> Self {
        Self { one_off_messages: messages.into_iter().collect(), ..self }
    }

    /// Overrules our list of the models that [`PruningMode::EligibleModels`] prunes for.
    #[must_use]
    pub fn with_pruning_eligible(self, eligible: bool) -> Self {
        Self { pruning_eligible: Some(eligible), ..self }
    }

    /// Says that the model only stands in for the usual one, which may have a larger window.
    ///
    /// Nothing is pruned or compacted for a stand-in. What does not fit is left out of its own
    /// prompts, oldest first, and the usual model comes back to the whole history.
    #[must_use]
    pub fn with_stand_in(self, is_stand_in: bool) -> Self {
        Self { is_stand_in, ..self }
    }

    /// Whether the model only stands in for the usual one.
    pub fn is_stand_in(&self) -> bool {
        self.is_stand_in
    }

    /// The model to call.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The system prompt, which may be empty.
    pub fn system(&self) -> &str {
        &self.system.text
    }

    /// The tools that the model may call.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// The most tokens that the reply may have, within the model's own limit.
    pub fn max_output_tokens(&self) -> u64 {
        let default = DEFAULT_OUTPUT_TOKENS.min(self.model.window() / 4);
        let limit = self.model.max_output_tokens().unwrap_or(u64::MAX);
        self.max_output_tokens.unwrap_or(default).min(limit).max(1)
    }

    /// The messages that follow the history in this request alone.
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

/// A tool as a model is told of it. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Tool(Arc<Definition>);

#[derive(Debug)]
struct Definition {
    spec: ToolSpec,
    measures: Measures,
}

impl Tool {
    /// `schema` is the JSON Schema of the tool's arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        let spec = ToolSpec::new(name, description, &schema);
        let measures = Measures::of(&[spec.name(), spec.description(), spec.schema().get()]);
        Self(Arc::new(Definition { spec, measures }))
    }

    /// What the model calls it by.
    pub fn name(&self) -> &str {
        self.spec().name()
    }

    /// What it does.
    pub fn description(&self) -> &str {
        self.spec().description()
    }

    /// The JSON Schema of its arguments.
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

/// What is known of texts that go out with every request.
#[derive(Debug)]
pub(super) struct Measures {
    pub(super) hash: u64,
    /// As JSON strings.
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

/// What escaping adds when a text becomes a JSON string.
pub(super) fn escape_bytes(text: &str) -> u64 {
    let added = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..b' ' => 5,
        _ => 0,
    };
    text.bytes().map(added).sum()
}
