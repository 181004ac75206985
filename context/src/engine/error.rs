//! The error and future types of engines and their host.

use std::error::Error;
use std::fmt;
use std::pin::Pin;

use turnkeep_compaction::SummaryError;

/// The boxed error inside an [`EngineError`].
type Cause = Box<dyn Error + Send + Sync>;

/// The boxed future that the methods of an engine and of its host return.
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

/// The kind of an [`EngineError`], which tells whose failure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineErrorKind {
    /// The engine's own error or panic. This is the only kind that quarantines it.
    Engine,
    /// The host could not read or write the session.
    Host,
    /// The host's summariser failed.
    Summarizer,
    /// The caller cancelled the call.
    Cancelled,
    /// The engine requires something that this host does not offer.
    MissingCapabilities,
    /// The id to register is blank, reserved or another owner's.
    IdRefused,
}

impl EngineError {
    /// Creates an error of the engine's own, which quarantines it.
    pub fn new(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Engine, cause)
    }

    /// Creates an error of the host, for implementations of [`EngineHost`](crate::EngineHost).
    pub fn host(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Host, cause)
    }

    /// Creates an error of the host's summariser.
    pub fn summarizer(cause: impl Into<Cause>) -> Self {
        Self::of_kind(EngineErrorKind::Summarizer, cause)
    }

    /// Creates the error of a cancelled call.
    pub fn cancelled() -> Self {
        Self::of_kind(EngineErrorKind::Cancelled, "the call was cancelled")
    }

    pub(super) fn of_kind(kind: EngineErrorKind, cause: impl Into<Cause>) -> Self {
        Self { kind, cause: cause.into() }
    }

    /// Returns the error's kind, which tells whose failure it is.
    pub fn kind(&self) -> EngineErrorKind {
        self.kind
    }

    /// Returns the underlying error, if it is a `T`.
    ///
    /// # Errors
    ///
    /// Returns `self` unchanged if the underlying error has another type.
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
