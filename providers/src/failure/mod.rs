//! Error classification for failed model calls.

mod classifier;
mod diagnosis;
mod sizes;
#[cfg(test)]
mod tests;
mod wording;

pub use classifier::{Classifier, Failure};
pub use diagnosis::{Diagnosis, Overflow};
