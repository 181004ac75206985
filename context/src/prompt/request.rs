//! A host's description of a model call.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use turnkeep_providers::internal::ServerCompaction;
use turnkeep_providers::{Api, Model, Quirk, Repair, RepairedTools, Tool};
use turnkeep_pruning::internal::is_eligible;
use turnkeep_pruning::{Estimator, PruningMode, PruningSettings};
use turnkeep_transcript::{Message, ToolCall};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const DEFAULT_OUTPUT_TOKENS: u64 = 8192;
/// Claude's hidden prompt about tools took a median of 330 to 740 tokens in recordings, by model.
const HIDDEN_TOOL_PROMPT_TOKENS: u64 = 530;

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
    pub(super) tools: Arc<Tools>,
    max_output_tokens: Option<u64>,
    one_off_messages: Arc<[Message]>,
    pruning_eligible: Option<bool>,
    is_stand_in: bool,
    pub(crate) server_compaction: Option<ServerCompaction>,
}

impl Request {
    /// Creates a request to `model` with no system prompt and no tools.
    pub fn new(model: Model) -> Self {
        Self {
            tools: Tools::new(Vec::new(), model.api()),
            model: Arc::new(model),
            system: System::new(String::new()),
            max_output_tokens: None,
            one_off_messages: Arc::default(),
            pruning_eligible: None,
            is_stand_in: false,
            server_compaction: None,
        }
    }

    /// Sets another model, such as a fallback, and keeps the rest of the request.
    #[must_use]
    pub fn with_model(self, model: Model) -> Self {
        let tools = match model.api() == self.model.api() {
            true => self.tools,
            false => Tools::new(self.tools.given.clone(), model.api()),
        };
        Self { model: Arc::new(model), tools, ..self }
    }

    /// Sets the system prompt. A change to it invalidates the provider's whole cache.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: System::new(system.into()), ..self }
    }

    /// Sets the tools that the model may call.
    #[must_use]
    pub fn with_tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { tools: Tools::new(tools.into_iter().collect(), self.model.api()), ..self }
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
        &self.tools.given
    }

    /// Returns the tool that a call is to. The call has another name if the API refuses the tool's own,
    /// as all do `files/read`.
    pub fn tool_for(&self, call: ToolCall<'_>) -> Option<&Tool> {
        self.tools.given.get(self.tools.sent.origin_of(call.name())?)
    }

    /// Returns the tokens of the tools' definitions, and of what the provider adds about them.
    pub(super) fn tool_tokens(&self, estimator: &Estimator) -> u64 {
        let tools = self.tools.sent();
        let each = tools
            .iter()
            .map(|tool| estimator.tool(tool.name(), tool.description(), tool.schema().get()));
        let defined = self.tools.measures.tokens(estimator, || each.fold(0, u64::saturating_add));
        let has_hidden_prompt = !tools.is_empty() && self.model.has_quirk(Quirk::HiddenToolPrompt);
        defined.saturating_add(if has_hidden_prompt { HIDDEN_TOOL_PROMPT_TOKENS } else { 0 })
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

    pub(super) fn is_pruned_by_ttl(&self, settings: &PruningSettings) -> bool {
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

/// A request's tools as the host gave them and as its API takes them, with their cached measurements.
#[derive(Debug)]
pub(super) struct Tools {
    given: Vec<Tool>,
    sent: RepairedTools,
    pub(super) measures: Measures,
}

impl Tools {
    fn new(given: Vec<Tool>, api: Api) -> Arc<Self> {
        let sent = RepairedTools::new(&given, api);
        let texts = sent.tools().iter().flat_map(|tool| {
            let settings = tool.provider_fields(api).unwrap_or_default()
                + if tool.is_strict() { "strict" } else { "" };
            [
                tool.name().into(),
                tool.description().into(),
                tool.schema().get().into(),
                Cow::Owned(settings),
            ]
        });
        Arc::new(Self { measures: Measures::of(&Vec::from_iter(texts)), given, sent })
    }

    pub(super) fn sent(&self) -> &[Tool] {
        self.sent.tools()
    }

    pub(super) fn repairs(&self) -> &[Repair] {
        self.sent.repairs()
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
    fn of(texts: &[impl AsRef<str>]) -> Self {
        let texts = || texts.iter().map(AsRef::as_ref);
        Self {
            hash: texts().fold(0, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash)),
            bytes: texts().map(|text| text.len() as u64 + escape_bytes(text)).sum(),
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
