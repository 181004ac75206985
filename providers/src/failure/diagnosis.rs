/// What went wrong with a model call, named for what would cure it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagnosis {
    /// The prompt is over the model's limit. A shorter history would pass.
    Overflow(Overflow),
    /// The request body is too big, whatever its tokens. Leaving out media would pass.
    TooManyBytes {
        /// The most bytes that the provider takes, if it said.
        limit: Option<u64>,
    },
    /// The provider will not take one of the images.
    RefusedImage,
    /// The provider objects to the shape of the history: pairing, order, ids or signatures.
    RefusedHistory,
    /// No answer came in time.
    Timeout,
    /// A rate limit, an outage or a broken connection. The same request may pass later.
    Transient,
    /// Nothing that a retry or a change to the history cures, such as a bad key or no credit.
    Permanent,
}

impl Diagnosis {
    /// The diagnosis given that the refused request carried images.
    ///
    /// "Too large" with no word of tokens can mean either size. With images aboard it is most
    /// likely the bytes, and compacting would lose history for nothing.
    #[must_use]
    pub fn given_images(self) -> Self {
        match self {
            Self::Overflow(Overflow { may_be_bytes: true, byte_limit, .. }) => {
                Self::TooManyBytes { limit: byte_limit }
            }
            other => other,
        }
    }
}

/// The token counts that an overflow error stated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    pub(super) prompt_tokens: Option<u64>,
    pub(super) total_tokens: Option<u64>,
    pub(super) limit: Option<u64>,
    pub(super) may_be_bytes: bool,
    pub(super) byte_limit: Option<u64>,
}

impl Overflow {
    /// The size of the prompt, tools included and output reserve excluded.
    pub fn prompt_tokens(&self) -> Option<u64> {
        self.prompt_tokens
    }

    /// The size of the prompt and the output reserve together.
    pub fn total_tokens(&self) -> Option<u64> {
        self.total_tokens
    }

    /// The size to hand to compaction: the total if it was stated, else the prompt's.
    pub fn observed_tokens(&self) -> Option<u64> {
        self.total_tokens.or(self.prompt_tokens)
    }

    /// The model's limit, which may be lower than its advertised window.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// Sets the size of the prompt.
    #[must_use]
    pub fn with_prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    /// Sets the size with the output reserve.
    #[must_use]
    pub fn with_total_tokens(self, tokens: u64) -> Self {
        Self { total_tokens: Some(tokens), ..self }
    }

    /// Sets the model's limit.
    #[must_use]
    pub fn with_limit(self, tokens: u64) -> Self {
        Self { limit: Some(tokens), ..self }
    }
}
