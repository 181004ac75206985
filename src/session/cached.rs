use turnkeep_compaction::SummaryCache;
use turnkeep_context::{CutLog, PromptBuilder, PromptFingerprint};

use crate::store::{Journal, Log};

/// What is kept in memory of a session between its turns. All of it can be rebuilt from storage.
#[derive(Debug)]
pub(crate) struct CachedSession {
    pub(crate) journal: Journal,
    /// `None` when the branch has changed in a way that the ledger did not follow.
    pub(crate) cut_log: Option<CutLog>,
    pub(crate) builder: PromptBuilder,
    /// The last prompt that was handed out.
    pub(crate) mark: Option<PromptFingerprint>,
    pub(crate) summaries: SummaryCache,
}

impl CachedSession {
    pub(crate) fn new(log: Log, builder: PromptBuilder) -> Self {
        Self {
            journal: Journal::new(log),
            cut_log: None,
            builder,
            mark: None,
            summaries: SummaryCache::default(),
        }
    }

    /// The shaper's trimmed and repaired copies are at most as large as the messages.
    pub(crate) fn bytes_held(&self) -> u64 {
        let messages = self.journal.branch().bytes_held().saturating_mul(2);
        messages.saturating_add(self.summaries.bytes_held())
    }
}
