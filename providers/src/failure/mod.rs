//! Failed model calls, told apart by what would cure them.

mod classifier;
mod diagnosis;
mod sizes;
#[cfg(test)]
mod tests;
mod wording;

pub use classifier::{Classifier, Failure};
pub use diagnosis::{Diagnosis, Overflow};
