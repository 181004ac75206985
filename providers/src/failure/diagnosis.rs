//! The classes of provider error, and the token counts of a context overflow.

/// The class of a failed model call, which decides whether to retry, shrink the request or fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagnosis {
    /// The prompt is over the model's limit, or the account's, in tokens or in messages. A shorter history would pass.
    Overflow(Overflow),
    /// The request body is too big, whatever its tokens. Leaving out media would pass.
    TooManyBytes {
        /// The provider's limit in bytes, if the error stated it.
        limit: Option<u64>,
    },
    /// The provider rejected one of the images, documents or recordings.
    RefusedImage,
    /// The provider rejected the history's structure: pairing, order, ids or signatures.
    RefusedHistory,
    /// The call timed out.
    Timeout,
    /// A rate limit, an outage or a broken connection. A retry of the same request may succeed.
    Transient,
    /// An error that no retry or change to the history fixes, such as a bad key or no credit.
    Permanent,
}

impl Diagnosis {
    /// Returns the diagnosis adjusted for a request that contained images.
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

/// The token counts stated in a context overflow error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    pub(super) prompt_tokens: Option<u64>,
    pub(super) total_tokens: Option<u64>,
    pub(super) limit: Option<u64>,
    pub(super) may_be_bytes: bool,
    pub(super) byte_limit: Option<u64>,
}

impl Overflow {
    /// Returns the prompt's tokens, tools included and output reserve excluded.
    pub fn prompt_tokens(&self) -> Option<u64> {
        self.prompt_tokens
    }

    /// Returns the tokens of the prompt and the output reserve together.
    pub fn total_tokens(&self) -> Option<u64> {
        self.total_tokens
    }

    /// Returns the token count to pass to compaction: the total if stated, else the prompt's.
    pub fn observed_tokens(&self) -> Option<u64> {
        self.total_tokens.or(self.prompt_tokens)
    }

    /// Returns the model's token limit, which may be lower than its advertised window.
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// Sets the prompt's tokens.
    #[must_use]
    pub fn with_prompt_tokens(self, tokens: u64) -> Self {
        Self { prompt_tokens: Some(tokens), ..self }
    }

    /// Sets the tokens of the prompt and the output reserve together.
    #[must_use]
    pub fn with_total_tokens(self, tokens: u64) -> Self {
        Self { total_tokens: Some(tokens), ..self }
    }

    /// Sets the model's token limit.
    #[must_use]
    pub fn with_limit(self, tokens: u64) -> Self {
        Self { limit: Some(tokens), ..self }
    }
}
