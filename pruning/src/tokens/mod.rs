//! Sizes in tokens: estimated from text, and anchored on what a provider reported.

mod context_size;
mod estimator;
mod profile;
#[cfg(test)]
mod tests;
mod weights;

pub use context_size::{ContextSize, newest_usage};
pub use estimator::{Estimator, Tokenizer};
