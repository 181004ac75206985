//! Classifies a provider's error by the host's rules, then by the built-in patterns.

use std::fmt;
use std::sync::Arc;

use super::diagnosis::{Diagnosis, Overflow};
use super::report::{Cause, Failure};
use super::sizes::{Sizes, byte_limit, unaffordable_request};
use super::wording::Wording;

/// A stated limit below this is that of one field, which no change to the history would meet.
const LEAST_REQUEST_BYTES: u64 = 8 << 10;
/// The window of an account that has not paid for Anthropic's long context.
const STANDARD_WINDOW: u64 = 200_000;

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

/// Applies the built-in rules, and then the provider's own word on a retry.
fn diagnose(failure: &Failure) -> Diagnosis {
    match failure.cause {
        Cause::Timeout => return Diagnosis::Timeout,
        Cause::Transport => return Diagnosis::Transient,
        Cause::Unreadable => return Diagnosis::Permanent,
        Cause::Reported => {}
    }
    match (
        diagnose_wording(&Wording::new(failure.message(), failure.status())),
        failure.should_retry,
    ) {
        (Diagnosis::Transient | Diagnosis::Timeout, Some(false)) => Diagnosis::Permanent,
        (Diagnosis::Permanent, Some(true)) => Diagnosis::Transient,
        (diagnosis, _) => diagnosis,
    }
}

/// Classifies an error by its text. The order matters: billing and rate errors borrow the words of
/// overflow, some size limits borrow theirs, and gateways pass overflows on with a 500.
fn diagnose_wording(wording: &Wording) -> Diagnosis {
    if wording.is_bad_sample() {
        Diagnosis::Transient
    } else if wording.is_long_context_gate() {
        Diagnosis::Overflow(Overflow::default().with_limit(STANDARD_WINDOW))
    } else if let Some((limit, requested)) = unaffordable_request(&wording.text) {
        Diagnosis::Overflow(Overflow::default().with_limit(limit).with_total_tokens(requested))
    } else if wording.is_too_many_messages() {
        Diagnosis::Overflow(Overflow::default())
    } else if wording.is_billing() || wording.is_misconfiguration() {
        Diagnosis::Permanent
    } else if wording.is_rate_limit() {
        if wording.is_lasting_limit() { Diagnosis::Permanent } else { Diagnosis::Transient }
    } else if wording.is_prose() {
        Diagnosis::Permanent
    } else if wording.is_refused_image() {
        Diagnosis::RefusedImage
    } else if wording.is_overflow() {
        overflow(wording)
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
