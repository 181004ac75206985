//! Runs a compaction with the host's hook, providers and summariser.

mod summarizer;

pub use summarizer::{Summarizer, SummaryFuture};
