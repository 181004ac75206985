//! Encodes a prompt in its provider's wire format.

use serde::Serialize;
use turnkeep_providers::internal::ServerCompaction;
use turnkeep_providers::{Body, BodyInput};

use super::Prompt;

impl Prompt {
    /// Returns the request body in the format of the model's API, ready for any JSON serialiser.
    ///
    /// It holds the system prompt, the tools, the history, the output limit and cache marks. It
    /// names the model too, except for Gemini and Converse, which take that in the URL.
    ///
    /// A Responses body sets `store: false`.
    pub fn body(&self) -> Body<'_> {
        let fields = self.request.server_compaction.map(ServerCompaction::field).into_iter();
        fields
            .fold(Body::new(self.body_input()), |body, (name, value)| body.with_field(name, value))
    }

    /// Returns the HTTP headers that the [`body`](Self::body) needs, besides those of any request.
    ///
    /// There is one only when Anthropic is asked to compact on its side.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.request.server_compaction.and_then(ServerCompaction::header).into_iter()
    }

    /// Returns the body's history alone, without cache marks: an object with the one field
    /// `messages`, `input` or `contents`.
    pub fn history(&self) -> impl Serialize + '_ {
        self.body_input().into_history()
    }

    fn body_input(&self) -> BodyInput<'_> {
        BodyInput::new(self.model(), self.items(), self.max_output_tokens())
            .with_system(self.system())
            .with_tools(self.tools())
    }
}
