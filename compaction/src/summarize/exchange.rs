//! A summariser's requests and replies.

use std::fmt;
use std::sync::Arc;

use turnkeep_transcript::{Message, StopReason, Usage};

use super::offer::CacheOffer;

/// One call to a summarising model: a system text and a user text, with no tools.
#[derive(Clone, PartialEq, Eq)]
pub struct SummaryRequest {
    pub(crate) system: String,
    pub(crate) user: String,
    pub(crate) max_output_tokens: u64,
    pub(crate) model: Option<String>,
    /// The length that the system text asks for.
    pub(crate) target_tokens: u64,
    pub(crate) wants_headings: bool,
    /// The index of the job's chain that waits for the answer.
    pub(crate) chain: usize,
    /// The session's key and id.
    pub(crate) session: Option<(String, String)>,
    pub(crate) offer: Option<Arc<CacheOffer>>,
}

impl SummaryRequest {
    /// Creates a request in your own words, for an engine that calls the host's summariser itself.
    pub fn new(system: impl Into<String>, user: impl Into<String>, max_output_tokens: u64) -> Self {
        Self {
            system: system.into(),
            user: user.into(),
            max_output_tokens,
            model: None,
            target_tokens: max_output_tokens,
            wants_headings: false,
            chain: usize::MAX,
            session: None,
            offer: None,
        }
    }

    /// Returns the instructions, for the system prompt.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Returns the quoted history, for the one user message.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Returns the output limit to call the model with.
    pub fn max_output_tokens(&self) -> u64 {
        self.max_output_tokens
    }

    /// Returns the model that the settings name, to be used with no fallback. `None` means the
    /// session's.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Returns the key of the session that is summarised, by which to bill the call. `None` if the
    /// request was not made through `Sessions`.
    pub fn session_key(&self) -> Option<&str> {
        self.session.as_ref().map(|(key, _)| key.as_str())
    }

    /// Returns the id of the session that is summarised, as for [`Self::session_key`].
    pub fn session_id(&self) -> Option<&str> {
        self.session.as_ref().map(|(_, id)| id.as_str())
    }

    /// Names the session that is summarised.
    #[doc(hidden)]
    #[must_use]
    pub fn with_session(self, key: &str, id: &str) -> Self {
        Self { session: Some((key.to_owned(), id.to_owned())), ..self }
    }

    /// Returns the offer to summarise from the provider's cache, if this request carries one.
    #[doc(hidden)]
    pub fn cache_offer(&self) -> Option<&CacheOffer> {
        self.offer.as_deref()
    }
}

/// Leaves the text out, so that a logged request gives nothing away.
impl fmt::Debug for SummaryRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SummaryRequest")
            .field("max_output_tokens", &self.max_output_tokens)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

/// A summarising model's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SummaryReply {
    text: String,
    stop_reason: StopReason,
    usage: Option<Usage>,
    model: Option<String>,
    /// It answers the chat's own prompt, and so stands for all the requests of its job.
    pub(crate) is_whole: bool,
}

impl SummaryReply {
    /// Creates an answer that the model finished.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            stop_reason: StopReason::Stop,
            usage: None,
            model: None,
            is_whole: false,
        }
    }

    /// Sets why the model stopped, so that a truncated answer is never taken for a summary.
    #[must_use]
    pub fn with_stop_reason(self, stop_reason: StopReason) -> Self {
        Self { stop_reason, ..self }
    }

    /// Sets the tokens that the call was billed for, which the compaction's report adds up.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Sets the name under which the session's totals list the call, such as `openai/gpt-5-mini`.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Returns the name of the model that answered, if it is known.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Sets whether the reply answers the prompt of a [`CacheOffer`].
    #[doc(hidden)]
    #[must_use]
    pub fn with_whole(self, is_whole: bool) -> Self {
        Self { is_whole, ..self }
    }

    /// Returns the tokens that the call was billed for, if they are known.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Returns the text that the model wrote.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns why the model stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }
}

impl From<&Message> for SummaryReply {
    fn from(message: &Message) -> Self {
        let stop_reason = message.stop_reason().unwrap_or(StopReason::Stop);
        let model = message.model().map(|_| message.model_name());
        Self { stop_reason, usage: message.usage(), model, ..Self::new(message.text()) }
    }
}
