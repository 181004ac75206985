//! The size limit on forking a thread or a subagent from its parent's history.

use crate::row::Row;

const MAX_FORK_TOKENS: u64 = 100_000;
const BYTES_PER_TOKEN: u64 = 4;

/// The size of a session that another might be forked from.
///
/// ```
/// use turnkeep_session_store::{Row, internal::ParentSize};
///
/// let size = ParentSize::of(&Row::parse(r#"{"totalTokens": 5, "totalTokensFresh": false}"#)?);
/// assert!(size.needs_transcript());
/// assert!(!size.with_transcript(2_000_000, 0).allows_fork());
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParentSize {
    /// The largest figure that counts, if any.
    pub(crate) tokens: Option<u64>,
    is_fresh: bool,
}

impl ParentSize {
    /// Reads the parent's size from its row.
    pub fn of(parent: &Row) -> Self {
        Self { tokens: parent.total_tokens(), is_fresh: parent.fresh_total_tokens().is_some() }
    }

    /// Returns whether the row's token count is missing or stale, so that the transcript's is
    /// needed.
    pub fn needs_transcript(&self) -> bool {
        !self.is_fresh
    }

    /// Counts what the parent's transcript shows: its size, and the sum of the input, cached input
    /// and output of its last model call. A fresh figure in the row outranks both.
    #[must_use]
    pub fn with_transcript(self, bytes: u64, last_usage: u64) -> Self {
        let tokens = bytes.div_ceil(BYTES_PER_TOKEN).max(last_usage);
        if self.is_fresh { self } else { Self { tokens: self.tokens.max(Some(tokens)), ..self } }
    }

    /// Returns whether the parent is small enough to fork. Above 100,000 tokens the child starts
    /// empty instead.
    pub fn allows_fork(&self) -> bool {
        self.tokens.is_none_or(|tokens| tokens <= MAX_FORK_TOKENS)
    }
}
