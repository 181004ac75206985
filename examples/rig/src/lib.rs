//! Durable, compacted memory for a rig agent.

pub mod convert;
mod keeper;
mod summarizer;

pub use keeper::Keeper;
pub use summarizer::summarizer;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = BoxError> = std::result::Result<T, E>;
