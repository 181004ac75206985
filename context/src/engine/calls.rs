//! The parameter structs of [`ContextEngine`](super::ContextEngine)'s methods.

use std::fmt;

use serde_json::Value;
use turnkeep_compaction::{Budget, CompactOptions};
use turnkeep_providers::Model;
use turnkeep_transcript::Item;

use super::compaction::CompactOutcome;
use super::error::EngineFuture;
use super::host::EngineHost;
use super::session::EngineSession;
use super::settings::{EngineSettings, MemoryQuery};
use crate::Tool;
use crate::prompt::Request;

/// Declares a call with the session and host that all of them have. Its `Debug` shows no messages.
macro_rules! call {
    ($(#[$doc:meta])* $name:ident<$call:lifetime> { $($field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        pub struct $name<$call> {
            pub(super) session: &$call EngineSession,
            pub(super) host: &$call mut dyn EngineHost,
            $(pub(super) $field: $type,)*
        }

        impl<$call> $name<$call> {
            /// Returns the session that this call is about.
            pub fn session(&self) -> &$call EngineSession {
                self.session
            }

            /// Returns the host, through which the engine reads and writes the session.
            pub fn host(&mut self) -> &mut dyn EngineHost {
                self.host
            }

            /// Returns the prompt's token budget, once a model is known.
            pub fn token_budget(&self) -> Option<u64> {
                self.host.budget().map(|budget: Budget| budget.threshold())
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut fields = formatter.debug_struct(stringify!($name));
                fields.field("session", self.session).finish_non_exhaustive()
            }
        }
    };
}

call! {
    /// The argument of `bootstrap` and `maintain`.
    SessionCall<'a> {}
}

call! {
    /// The argument of `ingest`.
    IngestCall<'a> { item: &'a Item }
}

impl<'a> IngestCall<'a> {
    /// Returns the message to ingest, with its entry id.
    pub fn item(&self) -> &'a Item {
        self.item
    }
}

call! {
    /// The argument of `ingest_batch`.
    IngestBatchCall<'a> { items: &'a [Item] }
}

impl<'a> IngestBatchCall<'a> {
    /// Returns the messages to ingest, with their entry ids. There is at least one.
    pub fn items(&self) -> &'a [Item] {
        self.items
    }
}

call! {
    /// The argument of `assemble`.
    AssembleCall<'a> {
        items: Vec<Item>,
        request: &'a Request,
        prompt: Option<&'a str>,
        settings: &'a EngineSettings,
    }
}

impl<'a> AssembleCall<'a> {
    /// Returns the rebuilt history, before pruning and provider hygiene.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Consumes the call and returns the rebuilt history.
    pub fn into_items(self) -> Vec<Item> {
        self.items
    }

    /// Returns the model about to be called.
    pub fn model(&self) -> &'a Model {
        self.request.model()
    }

    /// Returns the names of the tools that the model can call.
    pub fn available_tools(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.request.tools().iter().map(Tool::name)
    }

    /// Returns how the host wants memories cited.
    pub fn citations_mode(&self) -> Option<&'a str> {
        self.settings.citations_mode.as_deref()
    }

    /// Returns the text of this turn's latest user message.
    pub fn prompt(&self) -> Option<&'a str> {
        self.prompt
    }

    /// Returns the host's guidance on its memory tools, to use as a system prompt addition.
    pub fn memory_addition(&self) -> Option<String> {
        let guidance = self.settings.memory_guidance.as_ref()?;
        let text = guidance(&MemoryQuery {
            session: self.session,
            available_tools: &self.available_tools().collect::<Vec<_>>(),
            citations_mode: self.citations_mode(),
        })?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

call! {
    /// The argument of `compact`.
    CompactCall<'a> { options: &'a CompactOptions }
}

impl<'a> CompactCall<'a> {
    /// Returns the options of the requested compaction.
    pub fn options(&self) -> &'a CompactOptions {
        self.options
    }

    /// Delegates the work to built-in compaction.
    ///
    /// # Errors
    ///
    /// Fails as [`EngineHost::compact_built_in`] does.
    pub fn delegate(self) -> EngineFuture<'a, CompactOutcome> {
        self.host.compact_built_in(self.options.clone())
    }
}

call! {
    /// The argument of `after_turn`.
    AfterTurnCall<'a> { items: &'a [Item], pre_prompt_count: usize }
}

impl<'a> AfterTurnCall<'a> {
    /// Returns the whole rebuilt history.
    pub fn items(&self) -> &'a [Item] {
        self.items
    }

    /// Returns how many of the items come before those that were just ingested.
    pub fn pre_prompt_count(&self) -> usize {
        self.pre_prompt_count
    }
}

call! {
    /// The argument of `call_tool`.
    ToolInvocation<'a> { name: &'a str, arguments: &'a Value }
}

impl<'a> ToolInvocation<'a> {
    /// Returns the name of the tool, which is one that the engine offers.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Returns the arguments as the model wrote them, not validated against the schema.
    pub fn arguments(&self) -> &'a Value {
        self.arguments
    }
}

/// The result of an engine's tool, for the model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolReply {
    text: String,
    is_error: bool,
}

impl ToolReply {
    /// Creates a successful result.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: false }
    }

    /// Creates an error result, which tells the model what was wrong with its call.
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }

    /// Returns the text for the model.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }
}

/// The argument of `erase`.
#[derive(Clone, Copy, Debug)]
pub struct EraseCall<'a> {
    agent_id: &'a str,
    key: &'a str,
    session_ids: &'a [String],
}

impl<'a> EraseCall<'a> {
    /// Creates the call for the conversation under `key`, which has had these sessions.
    pub fn new(agent_id: &'a str, key: &'a str, session_ids: &'a [String]) -> Self {
        Self { agent_id, key, session_ids }
    }

    /// Returns the id of the conversation's agent.
    pub fn agent_id(&self) -> &'a str {
        self.agent_id
    }

    /// Returns the conversation's key, the most reliable index for an engine's own copy.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// Returns the ids of the conversation's sessions that storage still knows of.
    pub fn session_ids(&self) -> &'a [String] {
        self.session_ids
    }
}
