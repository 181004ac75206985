//! Models, their limits and their APIs.

use std::fmt;
use std::str::FromStr;

use crate::quirks::{Quirk, Quirks};

/// A provider's request and response format.
///
/// # Media
///
/// A medium that the model cannot take becomes a note, and a file id goes only to its provider.
///
/// | Target | Documents | Audio | Video | By URL |
/// | --- | --- | --- | --- | --- |
/// | Anthropic | PDF, text | No | No | Images and PDFs |
/// | Chat | PDF on OpenAI, OpenRouter and Mistral | Models with `audio`, `voxtral`, `omni` or `gemini` in their id | Gemini on OpenRouter | Images; PDFs on OpenRouter and Mistral |
/// | Responses | PDF and office files, on OpenAI, OpenRouter and xAI | Models with `audio` in their id | No | Images and documents |
/// | Gemini | PDF, text | Yes | Yes | All, and `gs://` |
/// | Converse | PDF, text and office files: five a message, of 4.5 MB each | Voxtral and omni models | Nova | `s3://` for Nova |
///
/// turnkeep reads an image's header and never decodes its pixels. It corrects a wrong media type.
/// An image that the provider would refuse becomes a short note, as does each run of images for a
/// text-only model.
///
/// | Target | Formats | Largest, in base64 | Longest side | Count |
/// | --- | --- | --- | --- | --- |
/// | Anthropic | PNG, JPEG, WebP, GIF | 10 MB, or 5 MiB at another provider | 8000 px | 100 a request, 600 with a window over 200,000, or 20 if any is over 2000 px |
/// | Converse | The same | 5 MB | 8000 px | As Anthropic, and 20 a message |
/// | Chat, Responses | The same | 20 MB | | 500 a request; 1,500 at OpenAI; 8 at Mistral |
/// | Gemini | PNG, JPEG, WebP | 20 MB | | 500 a request |
///
/// Over a request's count, the oldest images go, up to ten at a time. Media that a model does not
/// take inside a tool's result, as on Chat, move to a user message after the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages: `anthropic-messages`.
    AnthropicMessages,
    /// OpenAI Chat Completions, and the servers that copy it: `openai-completions`.
    OpenAiChat,
    /// OpenAI Responses: `openai-responses`.
    OpenAiResponses,
    /// Gemini's `generateContent`: `google-generative-ai`.
    Gemini,
    /// Amazon Bedrock Converse: `bedrock-converse-stream`.
    BedrockConverse,
}

impl Api {
    /// Every API that this version knows.
    pub const ALL: &[Api] = &[
        Api::AnthropicMessages,
        Api::OpenAiChat,
        Api::OpenAiResponses,
        Api::Gemini,
        Api::BedrockConverse,
    ];

    /// Returns the API's name as transcripts store it.
    pub fn as_str(self) -> &'static str {
        match self {
            Api::AnthropicMessages => "anthropic-messages",
            Api::OpenAiChat => "openai-completions",
            Api::OpenAiResponses => "openai-responses",
            Api::Gemini => "google-generative-ai",
            Api::BedrockConverse => "bedrock-converse-stream",
        }
    }

    /// Returns the provider that defined the API.
    pub fn default_provider(self) -> &'static str {
        match self {
            Api::AnthropicMessages => "anthropic",
            Api::OpenAiChat | Api::OpenAiResponses => "openai",
            Api::Gemini => "google",
            Api::BedrockConverse => "amazon-bedrock",
        }
    }

    fn default_request_bytes(self) -> u64 {
        match self {
            Api::AnthropicMessages => 32_000_000,
            Api::OpenAiChat | Api::OpenAiResponses => 50_000_000,
            Api::Gemini | Api::BedrockConverse => 20_000_000,
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for Api {
    type Err = UnknownApi;

    fn from_str(name: &str) -> Result<Self, UnknownApi> {
        let known = Api::ALL.iter().find(|api| api.as_str() == name);
        known.copied().ok_or_else(|| UnknownApi { name: name.to_owned() })
    }
}

/// The error from parsing an API name that is not in [`Api::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown API {name:?}: use one of {}", known_names())]
pub struct UnknownApi {
    name: String,
}

fn known_names() -> String {
    Api::ALL.iter().map(|api| api.as_str()).collect::<Vec<_>>().join(", ")
}

/// A model's API, provider, id and limits.
///
/// ```
/// use turnkeep_providers::{Api, Model};
///
/// let claude = Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000);
/// assert_eq!(claude.provider(), "anthropic");
///
/// let local = Model::new(Api::OpenAiChat, "smollm2", 2048).with_provider("llama.cpp");
/// assert!(!local.with_images(false).accepts_images());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Model {
    api: Api,
    provider: String,
    id: String,
    window: u64,
    max_output_tokens: Option<u64>,
    max_request_bytes: u64,
    reasoning: bool,
    accepts_images: bool,
    /// The quirks that the table gives the model.
    listed: Quirks,
    /// The quirks that the host has turned on.
    added: Quirks,
    /// The quirks that the host has turned off.
    removed: Quirks,
}

impl Model {
    /// Creates a model of the API's default provider, with a context window of `window` tokens.
    ///
    /// It accepts images and is called with thinking off.
    pub fn new(api: Api, id: impl Into<String>, window: u64) -> Self {
        let model = Self {
            api,
            provider: api.default_provider().to_owned(),
            id: id.into(),
            window,
            max_output_tokens: None,
            max_request_bytes: api.default_request_bytes(),
            reasoning: false,
            accepts_images: true,
            listed: Quirks::default(),
            added: Quirks::default(),
            removed: Quirks::default(),
        };
        model.looked_up()
    }

    /// Sets the provider. Servers that copy an API get stricter hygiene than its owner.
    #[must_use]
    pub fn with_provider(self, provider: impl Into<String>) -> Self {
        Self { provider: provider.into(), ..self }.looked_up()
    }

    /// Sets the context window, in tokens.
    #[must_use]
    pub fn with_window(self, window: u64) -> Self {
        Self { window, ..self }
    }

    /// Sets the most tokens that the model can write in one reply.
    #[must_use]
    pub fn with_max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Sets the maximum size of a request body, in bytes. The default is 32 MB for Anthropic, 50 MB
    /// for OpenAI, and 20 MB for Gemini and Converse.
    #[must_use]
    pub fn with_max_request_bytes(self, max_request_bytes: u64) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// Sets whether the model is called with thinking on.
    #[must_use]
    pub fn with_reasoning(self, reasoning: bool) -> Self {
        Self { reasoning, ..self }.looked_up()
    }

    /// Sets whether the model accepts images. One that does not gets a note in place of each medium.
    #[must_use]
    pub fn with_images(self, accepts_images: bool) -> Self {
        Self { accepts_images, ..self }
    }

    /// Turns a quirk on or off, whatever the built-in table says of this model.
    #[must_use]
    pub fn with_quirk(self, quirk: Quirk, is_on: bool) -> Self {
        Self {
            added: self.added.with(quirk, is_on),
            removed: self.removed.with(quirk, !is_on),
            ..self
        }
    }

    /// Returns whether the model has a quirk, by the built-in table or by the host's word.
    pub fn has_quirk(&self, quirk: Quirk) -> bool {
        self.added.has(quirk) || (self.listed.has(quirk) && !self.removed.has(quirk))
    }

    /// Returns the API that the model is reached through.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Returns the provider that serves the model.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// Returns the provider's id for the model.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the context window, in tokens.
    pub fn window(&self) -> u64 {
        self.window
    }

    /// Returns the most tokens that the model can write in one reply, if known.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.max_output_tokens
    }

    /// Returns the maximum size of a request body, in bytes.
    pub fn max_request_bytes(&self) -> u64 {
        self.max_request_bytes
    }

    /// Returns whether the model is called with thinking on.
    pub fn reasoning(&self) -> bool {
        self.reasoning
    }

    /// Returns whether the model accepts images.
    pub fn accepts_images(&self) -> bool {
        self.accepts_images
    }

    fn looked_up(self) -> Self {
        Self { listed: Quirks::of(self.api, &self.provider, &self.id, self.reasoning), ..self }
    }
}
