use std::error::Error;
use std::fmt;
use std::pin::Pin;

use turnkeep_compaction::SummaryError;

type Cause = Box<dyn Error + Send + Sync>;

/// What an engine's members and its host's methods return.
pub type EngineFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, EngineError>> + Send + 'a>>;

/// A failure of an engine, or of something that it called.
///
/// Pass the host's errors on as they are, with `?`. Their kind is what spares the engine a
/// quarantine.
#[derive(Debug)]
pub struct EngineError {
    kind: EngineErrorKind,
    cause: Cause,
}

/// Whose failure an [`EngineError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineErrorKind {
    /// The engine's own error or panic. This is the only kind that quarantines it.
    Engine,
    /// The host could not read or write the session.
    Host,
    /// The host's summariser failed.
    Summarizer,
    /// The caller gave up.
    Cancelled,
    /// The engine requires something that this host does not offer.
    MissingCapabilities,
    /// The id is blank, reserved or another owner's.
    IdRefused,
}

impl EngineError {
    /// The engine's own failure.
    pub fn new(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Engine, cause)
    }

    /// A failure of the host, for implementations of [`EngineHost`](crate::EngineHost).
    pub fn host(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Host, cause)
    }

    /// A failure of the host's summariser.
    pub fn summarizer(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Summarizer, cause)
    }

    /// The caller gave up.
    pub fn cancelled() -> Self {
        Self::of_kind(EngineErrorKind::Cancelled, "the call was cancelled")
    }

    pub(super) fn of_kind(kind: EngineErrorKind, cause: impl Into<Cause>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// Whose failure this is.
    pub fn kind(&self) -> EngineErrorKind {
        self.kind
    }

    /// Gives back the error that this was made from, if it is a `T`.
    pub fn downcast<T: Error + 'static>(self) -> Result<T, Self> {
        let Self { kind, cause } = self;
        cause.downcast().map(|cause| *cause).map_err(|cause| Self { kind, cause })
    }
}

impl From<SummaryError> for EngineError {
    fn from(error: SummaryError) -> Self {
        match error {
            SummaryError::Cancelled => Self::of_kind(EngineErrorKind::Cancelled, error),
            _ => Self::summarizer(error),
        }
    }
}

impl fmt::Display for EngineError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(formatter)
    }
}

impl Error for EngineError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}
