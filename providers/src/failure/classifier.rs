//! Classifies a provider's error by the host's rules, then by the built-in patterns.

use std::fmt;
use std::sync::Arc;

use super::diagnosis::{Diagnosis, Overflow};
use super::sizes::{Sizes, byte_limit};
use super::wording::Wording;

/// A stated limit below this is that of one field, which no change to the history would meet.
const LEAST_REQUEST_BYTES: u64 = 8 << 10;

/// A failed model call: its error text and HTTP status, or a timeout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: String,
    status: Option<u16>,
    is_timeout: bool,
}

impl Failure {
    /// Creates a failure from the provider's error text. Pass the whole body if you have it.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: None, is_timeout: false }
    }

    /// Creates a failure for a call that timed out in the host.
    pub fn timeout() -> Self {
        Self { is_timeout: true, ..Self::new("the model did not answer in time") }
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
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
        self.is_timeout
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

/// A host's classification rule, which returns `None` for a failure that it does not recognise.
type Rule = dyn Fn(&Failure) -> Option<Diagnosis> + Send + Sync;

/// Classifies a provider's error as a context overflow, a retryable fault or another [`Diagnosis`].
///
/// ```
/// use turnkeep_providers::{Classifier, Diagnosis, Failure};
///
/// let classifier = Classifier::default()
///     .with_rule(|failure| failure.message().contains("E_WARMUP").then_some(Diagnosis::Transient));
/// assert_eq!(classifier.classify(&Failure::new("E_WARMUP")), Diagnosis::Transient);
///
/// let failure = Failure::new("prompt is too long: 219898 tokens > 200000 maximum");
/// let Diagnosis::Overflow(overflow) = classifier.classify(&failure) else { unreachable!() };
/// assert_eq!(overflow.limit(), Some(200_000));
/// ```
#[derive(Clone, Default)]
pub struct Classifier {
    rules: Vec<Arc<Rule>>,
}

impl Classifier {
    /// Adds a classification rule. Rules are asked in the order added, before the built-in ones.
    #[must_use]
    pub fn with_rule(
        mut self,
        rule: impl Fn(&Failure) -> Option<Diagnosis> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }

    /// Classifies a failure, with [`Diagnosis::Permanent`] as the fallback.
    pub fn classify(&self, failure: &Failure) -> Diagnosis {
        self.rules.iter().find_map(|rule| rule(failure)).unwrap_or_else(|| diagnose(failure))
    }
}

impl fmt::Debug for Classifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Classifier").field("rules", &self.rules.len()).finish()
    }
}

/// Applies the built-in rules. The order matters: billing and rate errors borrow the words of
/// overflow, and gateways pass overflows on with a 500.
fn diagnose(failure: &Failure) -> Diagnosis {
    if failure.is_timeout {
        return Diagnosis::Timeout;
    }
    let wording = Wording::new(&failure.message, failure.status);
    if wording.is_billing() || wording.is_misconfiguration() {
        Diagnosis::Permanent
    } else if wording.is_rate_limit() {
        Diagnosis::Transient
    } else if wording.is_prose() {
        Diagnosis::Permanent
    } else if wording.is_refused_image() {
        Diagnosis::RefusedImage
    } else if wording.is_overflow() {
        overflow(&wording)
    } else if wording.is_too_many_bytes() {
        match byte_limit(&wording.text) {
            Some(..LEAST_REQUEST_BYTES) => Diagnosis::Permanent,
            limit => Diagnosis::TooManyBytes { limit },
        }
    } else if wording.is_refused_history() {
        Diagnosis::RefusedHistory
    } else if wording.is_timeout() {
        Diagnosis::Timeout
    } else if wording.is_outage() {
        Diagnosis::Transient
    } else {
        Diagnosis::Permanent
    }
}

fn overflow(wording: &Wording) -> Diagnosis {
    if wording.may_be_bytes() {
        let byte_limit = byte_limit(&wording.text).filter(|&limit| limit >= LEAST_REQUEST_BYTES);
        return Diagnosis::Overflow(Overflow {
            may_be_bytes: true,
            byte_limit,
            ..Overflow::default()
        });
    }
    let sizes = Sizes::read(&wording.text);
    if sizes.output_fills_the_window() {
        return Diagnosis::Permanent;
    }
    Diagnosis::Overflow(Overflow {
        prompt_tokens: sizes.prompt,
        total_tokens: sizes.total,
        limit: sizes.limit,
        ..Overflow::default()
    })
}
