//! Token counts, estimated from text and combined with a provider's reported usage.

mod context_size;
mod estimator;
mod media;
mod profile;
#[cfg(test)]
mod tests;
mod weights;

pub use context_size::{ContextSize, newest_usage};
pub use estimator::{Estimator, Tokenizer};
