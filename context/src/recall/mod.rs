//! An engine that summarises in layers, and lets the model reread the original messages.
//!
//! It reaches the session only through the public engine contract.

mod author;
mod engine;
mod layers;
mod page;
#[cfg(test)]
mod tests;
pub(crate) mod tools;

pub use engine::RecallEngine;
