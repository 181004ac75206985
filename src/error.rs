use turnkeep_compaction::{Decision, SummaryError};
use turnkeep_context::EngineError;
use turnkeep_context::internal::PlanError;
use turnkeep_providers::{Diagnosis, Failure};
use turnkeep_session_store::SessionKey;
use turnkeep_transcript::EntryId;

/// Why a call failed. Whatever was stored before it is still there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend is busy, unreachable, damaged or full, or the turn lost its lease.
    #[error(transparent)]
    Storage(#[from] turnkeep_storage::Error),
    /// A transcript cannot be read, or cannot take an entry.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Transcript {
        /// The transcript.
        file: String,
        /// What is wrong with it.
        cause: turnkeep_transcript::Error,
    },
    /// A row cannot take a value.
    #[error(transparent)]
    Row(#[from] turnkeep_session_store::Error),
    /// The prompt cannot be made to fit, or a compaction that was needed or asked for failed.
    #[error(transparent)]
    Compaction(#[from] turnkeep_compaction::Error),
    /// The context engine failed where nothing can stand in for it, or needs more than the host offers.
    #[error(transparent)]
    Engine(EngineError),
    /// A model call failed, and [`Turn::recover`](crate::Turn::recover) has no cure for it, or none left.
    #[error("the model call failed: {failure}")]
    #[non_exhaustive]
    Provider {
        /// What the host reported.
        failure: Failure,
        /// What kind of failure it is.
        diagnosis: Diagnosis,
    },
    /// The request is over the provider's limit in bytes, and nothing more can be taken out of it.
    #[error(
        "the request has {bytes} bytes, {message_bytes} of them in messages, and may have {limit}; \
         shorten the system prompt or the last message, or start afresh with /new"
    )]
    #[non_exhaustive]
    TooManyBytes {
        /// The whole request.
        bytes: u64,
        /// Its messages.
        message_bytes: u64,
        /// The most that the provider takes.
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
    /// The entry is not in the model's view.
    #[error("the live context has no entry {id}")]
    #[non_exhaustive]
    NoEntry {
        /// The entry that was asked for.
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

/// An error of ours that passed through an engine comes back as itself.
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
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Storage(turnkeep_storage::Error::Conflict { .. }))
    }
}
