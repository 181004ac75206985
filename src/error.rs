//! The error of every call on `Sessions`, `Turn` and `Reader`.

use turnkeep_compaction::{self as compaction, Decision, SummaryError};
use turnkeep_context::EngineError;
use turnkeep_context::internal::PlanError;
use turnkeep_providers::{Diagnosis, Failure};
use turnkeep_session_store::SessionKey;
use turnkeep_storage as storage;
use turnkeep_transcript::EntryId;

/// A result whose error is turnkeep's [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason for which a call failed. Whatever was stored before it is still there.
///
/// Most hosts need only three questions, whichever part the error came from:
///
/// ```
/// use turnkeep::Error;
///
/// fn reply_for(error: &Error) -> &'static str {
///     if error.is_busy() {
///         "I am still working on your last message."
///     } else if error.is_context_overflow() {
///         "This conversation has grown too long. Send /new to start another."
///     } else if error.is_retryable() {
///         "Something went wrong. Please try again in a moment."
///     } else {
///         "Something went wrong."
///     }
/// }
/// assert_eq!(reply_for(&Error::NothingSent), "Something went wrong.");
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend is busy, unreachable, damaged or full, or the turn lost its lease.
    #[error(transparent)]
    Storage(#[from] storage::Error),
    /// A transcript cannot be read, or cannot take an entry.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Transcript {
        /// The transcript's path, or its name on a backend without files.
        file: String,
        /// The fault that was found in it.
        #[source]
        cause: turnkeep_transcript::Error,
    },
    /// A row cannot take a value.
    #[error(transparent)]
    Row(#[from] turnkeep_session_store::Error),
    /// The prompt cannot be made to fit, or a compaction that was needed or asked for failed.
    #[error(transparent)]
    Compaction(#[from] compaction::Error),
    /// The context engine failed where nothing can stand in for it, or needs more than the host offers.
    #[error(transparent)]
    Engine(EngineError),
    /// A model call failed, and [`Turn::recover`](crate::Turn::recover) has no remedy or retry left.
    #[error("the model call failed: {failure}")]
    #[non_exhaustive]
    Provider {
        /// The failure as the host reported it.
        #[source]
        failure: Failure,
        /// The classifier's diagnosis of the failure.
        diagnosis: Diagnosis,
    },
    /// The request is over the provider's limit in bytes, and nothing more can be taken out of it.
    #[error(
        "the request has {bytes} bytes, {message_bytes} of them in messages, and may have {limit}; \
         shorten the system prompt or the last message, or start afresh with /new"
    )]
    #[non_exhaustive]
    TooManyBytes {
        /// The size of the whole request.
        bytes: u64,
        /// The size of its messages.
        message_bytes: u64,
        /// The provider's limit.
        limit: u64,
    },
    /// A memory flush would not fit the window of the model that was to run it.
    #[error(
        "the memory flush needs {tokens} tokens and the model has {window}; \
         report it as failed, and the turn goes on"
    )]
    #[non_exhaustive]
    FlushTooLarge {
        /// The prompt with the room for its reply.
        tokens: u64,
        /// The model's window.
        window: u64,
    },
    /// The memory flush is over the model's limit on the size of a request.
    #[error(
        "the memory flush has {bytes} bytes and the model takes {limit}; \
         report it as failed, and the turn goes on"
    )]
    #[non_exhaustive]
    FlushTooManyBytes {
        /// The size of the request.
        bytes: u64,
        /// The model's limit.
        limit: u64,
    },
    /// `recover` was called with no prompt to recover from.
    #[error("no model call is under way; call `prepare` before `recover`")]
    NothingSent,
    /// The key has no session.
    #[error("there is no session under the key {key}")]
    #[non_exhaustive]
    NoSession {
        /// The key.
        key: SessionKey,
    },
    /// A new session was to be made under a key that has one.
    #[error("there is a session under the key {key} already; choose another key")]
    #[non_exhaustive]
    KeyTaken {
        /// The key.
        key: SessionKey,
    },
    /// The session's row lists no such checkpoint, or its transcript has been removed.
    #[error("the session {key} has no checkpoint {id:?} to go back to")]
    #[non_exhaustive]
    NoCheckpoint {
        /// The session.
        key: SessionKey,
        /// The checkpoint that was asked for.
        id: String,
    },
    /// The text is not the cursor of a page of conversations.
    #[error("not a cursor of a listing; pass one from an earlier page unchanged")]
    InvalidCursor,
    /// The session has no such message, or for an exclusion or a rewrite, none that is in the model's view.
    #[error("no message has the id {:?} here", id.as_str())]
    #[non_exhaustive]
    NoEntry {
        /// The entry that was asked for.
        id: EntryId,
    },
    /// A thread was given a new message under the id of one that it copied from its parent.
    #[error("the id {:?} is that of another message, from the parent conversation; put the thread's id in it", id.as_str())]
    #[non_exhaustive]
    IdTaken {
        /// The id as given.
        id: EntryId,
    },
    /// The configured time zone is not in the system's database.
    #[error("{name:?} is not a known time zone; use a name such as \"Europe/Lisbon\"")]
    #[non_exhaustive]
    UnknownTimeZone {
        /// The name as it was configured.
        name: String,
    },
    /// The compaction crate made a decision that the planner lacks an action for.
    #[doc(hidden)]
    #[error("turnkeep has no action for the decision {0:?}; use one version of all its crates")]
    UnknownDecision(Decision),
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::TooManyTokens(error) => Self::Compaction(error),
            PlanError::TooManyBytes { bytes, message_bytes, limit } => {
                Self::TooManyBytes { bytes, message_bytes, limit }
            }
            PlanError::FlushTooLarge { tokens, window } => Self::FlushTooLarge { tokens, window },
            PlanError::FlushTooManyBytes { bytes, limit } => {
                Self::FlushTooManyBytes { bytes, limit }
            }
            PlanError::UnknownDecision(decision) => Self::UnknownDecision(decision),
        }
    }
}

/// Unwraps an error of turnkeep's own that passed through an engine, and wraps any other.
impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        (error.downcast::<Self>())
            .or_else(|error| error.downcast().map(Self::Compaction))
            .or_else(|error| {
                error.downcast::<SummaryError>().map(|cause| Self::Compaction(cause.into()))
            })
            .unwrap_or_else(Self::Engine)
    }
}

impl Error {
    /// Returns whether another turn or program held the session for the whole wait. Nothing was
    /// changed.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Storage(storage::Error::Busy { .. }))
    }

    /// Returns whether the same work may succeed later, in a new turn, with nothing mended first.
    ///
    /// That holds for a busy session, a lost lease or race, a storage outage, a provider's outage or
    /// timeout, and a summariser's failure. A write that met an outage may have landed, so repeat a
    /// message with [`Turn::append_once`](crate::Turn::append_once).
    pub fn is_retryable(&self) -> bool {
        use compaction::Error::{BadSummary, HistoryChanged, Summarizer};
        use storage::Error::{Busy, Conflict, LeaseLost, Unavailable};
        matches!(
            self,
            Self::Storage(Busy { .. } | Conflict { .. } | LeaseLost { .. } | Unavailable { .. })
                | Self::Transcript { cause: turnkeep_transcript::Error::Changed { .. }, .. }
                | Self::Provider { diagnosis: Diagnosis::Transient | Diagnosis::Timeout, .. }
                | Self::Compaction(BadSummary(_) | HistoryChanged)
                | Self::Compaction(Summarizer(SummaryError::Failed(_) | SummaryError::Timeout))
        )
    }

    /// Returns whether the prompt is too large for its model, in tokens or in bytes, after all the
    /// pruning and compaction that could be done.
    pub fn is_context_overflow(&self) -> bool {
        use compaction::Error::{CompactionFailure, ContextOverflow};
        matches!(
            self,
            Self::Compaction(ContextOverflow(_) | CompactionFailure(_))
                | Self::TooManyBytes { .. }
                | Self::Provider {
                    diagnosis: Diagnosis::Overflow(_) | Diagnosis::TooManyBytes { .. },
                    ..
                }
        )
    }

    /// Returns a name for the kind of error that is safe to log. A message may hold a key, which names a
    /// person, or the words of a summariser, which may quote them.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Storage(error) => error.kind(),
            Self::Transcript { .. } => "transcript",
            Self::Row(_) => "row",
            Self::Engine(_) => "engine",
            Self::Provider { .. } => "provider",
            _ if self.is_context_overflow() => "context_overflow",
            Self::Compaction(_) => "compaction",
            _ => "other",
        }
    }

    /// Returns whether a transcript cannot be read, however often that is tried.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Transcript { .. } | Self::Storage(storage::Error::InvalidName { .. }))
    }

    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Storage(storage::Error::Conflict { .. }))
    }
}
