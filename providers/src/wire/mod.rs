//! Wire formats: a request encoder and a response decoder for each API.
//!
//! The encoders only map: they rely on hygiene for everything that makes a history valid.

mod anthropic;
mod body;
mod chat;
mod converse;
mod gemini;
mod reply;
mod request;
mod responses;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use turnkeep_transcript::Message;

pub use body::Body;
pub use reply::ReplyError;
pub use request::{BodyInput, CacheMarks};

use crate::model::{Api, Model};

impl Model {
    /// Decodes the body of a complete, non-streamed response into the assistant message to append.
    ///
    /// The message names this model as its origin, and has its stop reason and usage.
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
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let reply = match self.api() {
            Api::AnthropicMessages => anthropic::read(body),
            Api::OpenAiChat => chat::read(body),
            Api::OpenAiResponses => responses::read(body),
            Api::Gemini => gemini::read(body),
            Api::BedrockConverse => converse::read(body),
        };
        let reply = reply.map_err(|cause| ReplyError::new(self.api(), body, &cause))?;
        Ok(reply.into_message(self, body, now))
    }
}
