//! A host's report of a failed model call.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::sizes::stated_delay;

/// A failed model call: its error text, HTTP status and headers, or a timeout or a broken connection.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use turnkeep::Failure;
///
/// let failure = Failure::new("Slow down.").with_status(429).with_header("Retry-After", "20");
/// assert_eq!(failure.retry_after(SystemTime::now()), Some(Duration::from_secs(20)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: Box<str>,
    status: Option<u16>,
    pub(super) cause: Cause,
    wait: Option<Wait>,
    pub(super) should_retry: Option<bool>,
}

/// Where a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The text is the provider's, or a client's, and says what happened.
    Reported,
    Timeout,
    Transport,
    /// The provider answered in a form that we cannot read.
    #[cfg_attr(not(feature = "wire"), expect(dead_code, reason = "only the decoders read answers"))]
    Unreadable,
}

/// How long a provider asks to be left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    For(Duration),
    Until(SystemTime),
}

impl Failure {
    /// Creates a failure from the provider's error text. Pass the whole body if you have it.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into().into(),
            status: None,
            cause: Cause::Reported,
            wait: None,
            should_retry: None,
        }
    }

    /// Creates a failure for a call that timed out in the host.
    pub fn timeout() -> Self {
        Self { cause: Cause::Timeout, ..Self::new("the model did not answer in time") }
    }

    /// Creates a failure for a connection that could not be made or that broke. It is worth a retry,
    /// whatever the HTTP client's words for it are.
    #[doc(alias = "network", alias = "connection")]
    pub fn transport(cause: impl fmt::Display) -> Self {
        Self { cause: Cause::Transport, ..Self::new(cause.to_string()) }
    }

    #[cfg(feature = "wire")]
    pub(crate) fn unreadable(message: String) -> Self {
        Self { cause: Cause::Unreadable, ..Self::new(message) }
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Sets how long the provider asks the host to wait before a retry.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        Self { wait: Some(Wait::For(delay)), ..self }
    }

    /// Reads a header of the response. Pass them all: any but `Retry-After`, `retry-after-ms` and
    /// `x-should-retry` is ignored, and so is a value that does not parse.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        let value = value.trim();
        let delay = |unit: f64| {
            Duration::try_from_secs_f64(value.parse::<f64>().ok()? * unit).ok().map(Wait::For)
        };
        let date = || {
            let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_secs(time.as_second().try_into().ok()?))
                .map(Wait::Until)
        };
        match name.to_ascii_lowercase().as_str() {
            "retry-after-ms" => self.wait = delay(0.001).or(self.wait),
            "retry-after" => self.wait = self.wait.or_else(|| delay(1.0)).or_else(date),
            "x-should-retry" => self.should_retry = value.parse().ok(),
            _ => {}
        }
        self
    }

    /// Returns the error text.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns the HTTP status, if there was one.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Returns whether the call timed out in the host.
    pub fn is_timeout(&self) -> bool {
        self.cause == Cause::Timeout
    }

    /// Returns how long from `now` the provider asks the host to wait, in a header or in the error's text.
    pub fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        match self.wait {
            Some(Wait::For(delay)) => Some(delay),
            Some(Wait::Until(time)) => Some(time.duration_since(now).unwrap_or_default()),
            None => stated_delay(&super::wording::Wording::new(&self.message, None).text),
        }
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(formatter, "{} (status {status})", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}
