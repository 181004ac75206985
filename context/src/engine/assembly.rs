//! The result of an engine's `assemble`.

use turnkeep_transcript::Item;

/// The context that an engine assembled for one model call.
#[derive(Clone, Debug)]
pub struct Assembly {
    items: Vec<Item>,
    estimated_tokens: u64,
    system_prompt_addition: Option<String>,
    pub(super) authority: PromptAuthority,
    projection: ContextProjection,
}

impl Assembly {
    /// Creates an assembly of these messages. Keep their entry ids, by which pruning records its
    /// cuts.
    pub fn new(items: Vec<Item>) -> Self {
        Self {
            items,
            estimated_tokens: 0,
            system_prompt_addition: None,
            authority: PromptAuthority::default(),
            projection: ContextProjection::default(),
        }
    }

    /// Sets the engine's estimate of the messages' size.
    #[must_use]
    pub fn with_estimated_tokens(self, estimated_tokens: u64) -> Self {
        Self { estimated_tokens, ..self }
    }

    /// Sets text to go before the system prompt. Blank text is no addition.
    #[must_use]
    pub fn with_system_prompt_addition(self, addition: impl Into<String>) -> Self {
        let addition = Some(addition.into()).filter(|addition| !addition.trim().is_empty());
        Self { system_prompt_addition: addition, ..self }
    }

    /// Sets what the size check before a model call measures.
    #[must_use]
    pub fn with_authority(self, authority: PromptAuthority) -> Self {
        Self { authority, ..self }
    }

    /// Sets how often a backend with its own thread is given the context.
    #[must_use]
    pub fn with_projection(self, projection: ContextProjection) -> Self {
        Self { projection, ..self }
    }

    /// Returns the messages, in order.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Consumes the assembly and returns its messages, in order.
    pub fn into_items(self) -> Vec<Item> {
        self.items
    }

    /// Returns the engine's estimate of the messages' size; 0 if it made none.
    pub fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }

    /// Returns the text that goes before the system prompt.
    pub fn system_prompt_addition(&self) -> Option<&str> {
        self.system_prompt_addition.as_deref()
    }

    /// Returns how often a backend with its own thread is given the context.
    pub fn projection(&self) -> &ContextProjection {
        &self.projection
    }
}

/// The choice of what the size check before a model call measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromptAuthority {
    /// The check measures the assembled prompt.
    #[default]
    Assembled,
    /// The check measures the larger of the assembled prompt and the history before assembly. This
    /// keeps the check on even for an engine that owns compaction.
    PreassemblyMayOverflow,
}

/// The schedule on which a backend that keeps its own thread receives the context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContextProjection {
    /// The context is sent with every turn.
    #[default]
    PerTurn,
    /// The context is sent once, when the thread starts.
    #[non_exhaustive]
    ThreadBootstrap {
        /// The context's version. The thread is reused until it changes.
        epoch: Option<String>,
        /// An identifier of the content, for diagnostics.
        fingerprint: Option<String>,
    },
}

impl ContextProjection {
    /// Creates a [`Self::ThreadBootstrap`].
    pub fn thread_bootstrap(epoch: Option<String>, fingerprint: Option<String>) -> Self {
        Self::ThreadBootstrap { epoch, fingerprint }
    }

    /// Returns whether to send the context now, given the projection that the thread last got, if
    /// any.
    pub fn is_due(&self, last_sent: Option<&Self>) -> bool {
        match (self, last_sent) {
            (
                Self::ThreadBootstrap { epoch, .. },
                Some(Self::ThreadBootstrap { epoch: sent, .. }),
            ) => epoch != sent,
            _ => true,
        }
    }
}
