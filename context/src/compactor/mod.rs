//! Runs a compaction with the host's hook, providers and summariser.

mod author;
mod driver;
mod extension;
mod finished;
mod pins;
mod run;
mod summarizer;
mod task;
#[cfg(test)]
mod tests;

pub use author::{AuthorFuture, Authored, SummaryAuthor, SummarySpan};
pub use extension::{
    CompactionHook, CompactionProvider, HookFuture, HookVerdict, PendingCompaction, ProviderFuture,
};
pub use finished::{CompactionResult, FinishedCompaction, SummarySource};
pub use pins::{check_pin, pins};
pub use run::Compactor;
pub use summarizer::{Extractive, Summarizer, SummaryFuture};
pub use task::CompactionTask;
