//! Wire formats: for each API, an encoder of requests and decoders of replies, streams and requests.
//!
//! The encoders only map: they rely on hygiene for everything that makes a history valid. The
//! decoders take what they know out of an object, and keep the rest as its provider's own.

mod anthropic;
mod body;
mod chat;
mod citation;
mod converse;
mod encode;
mod export;
mod gemini;
mod import;
mod reply;
mod responses;
mod stream;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use turnkeep_transcript::Message;
use turnkeep_transcript::internal::mend_surrogates;

pub use body::Body;
pub use citation::{Citation, citations};
pub use encode::{BodyInput, CacheMarks};
pub use export::HistoryWriter;
pub use import::{Conversation, ImportError};
pub use reply::ReplyError;
pub use stream::{Delta, ReplyStream};

use crate::json::Object;
use crate::model::{Api, Model};

impl Model {
    /// Decodes the body of a complete, non-streamed response into the assistant message to append.
    ///
    /// The message names this model as its origin, and has its stop reason and usage. It holds all of
    /// the reply, whether or not this version knows its kinds of content.
    ///
    /// ```
    /// use std::time::SystemTime;
    /// use turnkeep_providers::{Api, Model};
    ///
    /// let model = Model::new(Api::OpenAiChat, "gpt-5", 400_000);
    /// let body = r#"{"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}"#;
    /// assert_eq!(model.read_reply(body.as_bytes(), SystemTime::now())?.text(), "Hello.");
    /// # Ok::<(), turnkeep_providers::ReplyError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ReplyError`] if the body is a provider's error, an event stream or otherwise not a reply.
    pub fn read_reply(&self, body: &[u8], now: SystemTime) -> Result<Message, ReplyError> {
        let reply = parse(body).and_then(|response| match self.api() {
            Api::AnthropicMessages => anthropic::read(response),
            Api::OpenAiChat => chat::read(response),
            Api::OpenAiResponses => responses::read(response),
            Api::Gemini => gemini::read(response),
            Api::BedrockConverse => converse::read(response),
        });
        let reply =
            reply.map_err(|cause| ReplyError::new(self.api(), without_bom(body), &cause))?;
        Ok(reply.into_message(self, now))
    }

    /// Returns a reader for the body of one streamed response.
    pub fn reply_stream(&self) -> ReplyStream {
        ReplyStream::new(
            self.clone(),
            match self.api() {
                Api::AnthropicMessages => Box::<anthropic::Stream>::default(),
                Api::OpenAiChat => Box::<chat::Stream>::default(),
                Api::OpenAiResponses => Box::<responses::Stream>::default(),
                Api::Gemini => Box::<gemini::Stream>::default(),
                Api::BedrockConverse => Box::<converse::Stream>::default(),
            },
        )
    }

    /// Decodes a request body in this model's format, to import a history that is kept that way.
    ///
    /// Its replies count as this model's own, so their signatures go back to it. A system message
    /// in the middle of the history becomes a message of the host's, which is sent as a user's.
    ///
    /// What the body leaves with the provider, through `previous_response_id` or `cachedContent`,
    /// is not imported.
    ///
    /// ```
    /// use turnkeep::{Api, Model};
    ///
    /// let body = br#"{"messages": [
    ///     {"role": "system", "content": "Be brief."},
    ///     {"role": "user", "content": "Hello."}
    /// ]}"#;
    /// let conversation = Model::new(Api::OpenAiChat, "gpt-5", 400_000).read_request(body)?;
    /// assert_eq!(conversation.system(), "Be brief.");
    /// assert_eq!(conversation.messages()[0].text(), "Hello.");
    /// # Ok::<(), turnkeep::providers::ImportError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ImportError`], with the place of the fault, if the body is not a request of this API.
    #[doc(alias = "import")]
    pub fn read_request(&self, body: &[u8]) -> Result<Conversation, ImportError> {
        let mut importer = import::Importer::new(self);
        let outcome = parse(body).and_then(|request| match self.api() {
            Api::AnthropicMessages => anthropic::import(request, &mut importer),
            Api::OpenAiChat => chat::import(request, &mut importer),
            Api::OpenAiResponses => responses::import(request, &mut importer),
            Api::Gemini => gemini::import(request, &mut importer),
            Api::BedrockConverse => converse::import(request, &mut importer),
        });
        outcome.map_err(|cause| ImportError { api: self.api(), cause: cause.to_string() })?;
        Ok(importer.finish())
    }
}

fn parse(body: &[u8]) -> serde_json::Result<Object> {
    serde_json::from_str(&mend_surrogates(&String::from_utf8_lossy(without_bom(body))))
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}
