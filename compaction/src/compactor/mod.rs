//! The compactor, which runs a compaction with the host's hook, providers and summariser.

mod author;
mod driver;
mod extension;
mod finished;
mod options;
mod report;
mod run;
mod summarizer;
mod task;
#[cfg(test)]
mod tests;
mod written;

pub use author::{AuthorFuture, Authored, SummaryAuthor, SummarySpan};
pub use extension::{
    CompactionHook, CompactionProvider, HookFuture, HookVerdict, PendingCompaction, ProviderFuture,
};
pub use finished::{FinishedCompaction, Summarized, SummarySource};
pub use options::{CompactOptions, CompactTarget};
pub use report::{CompactionReport, SessionTarget};
pub use run::Compactor;
pub use summarizer::{Extractive, Summarizer, SummaryFuture};
pub use task::CompactionTask;
pub use written::NewCompaction;
