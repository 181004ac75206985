//! Converts a provider's failure into a summariser's error.

use turnkeep_providers::{Classifier, Diagnosis, Failure};

use crate::error::SummaryError;

/// Reads the failure by the built-in rules, so that compaction can tell an overflow from an outage.
///
/// ```
/// use turnkeep_compaction::SummaryError;
/// use turnkeep_providers::Failure;
///
/// let overflow = Failure::new("prompt is too long: 219898 tokens > 200000 maximum");
/// assert_eq!(SummaryError::from(overflow), SummaryError::Overflow);
/// assert_eq!(SummaryError::from(Failure::timeout()), SummaryError::Timeout);
/// assert_eq!(SummaryError::from(Failure::new("no credit")), SummaryError::failed("no credit"));
/// ```
impl From<Failure> for SummaryError {
    fn from(failure: Failure) -> Self {
        match Classifier::default().classify(&failure) {
            Diagnosis::Overflow(_) | Diagnosis::TooManyBytes { .. } => Self::Overflow,
            Diagnosis::Timeout => Self::Timeout,
            _ => Self::failed(failure),
        }
    }
}
