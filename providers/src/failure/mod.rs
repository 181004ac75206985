//! Error classification for failed model calls.

mod classifier;
mod diagnosis;
mod report;
mod sizes;
#[cfg(test)]
mod tests;
mod wording;

pub use classifier::Classifier;
pub use diagnosis::{Diagnosis, Overflow};
pub use report::Failure;
