use turnkeep_compaction::SummaryCache;
use turnkeep_context::{Ledger, PromptMark, Shaper};

use crate::stored::{Journal, Log};

/// What is kept in memory of a session between its turns. All of it can be rebuilt from storage.
#[derive(Debug)]
pub(crate) struct Live {
    pub(crate) journal: Journal,
    /// `None` when the branch has changed in a way that the ledger did not follow.
    pub(crate) ledger: Option<Ledger>,
    pub(crate) shaper: Shaper,
    /// The last prompt that was handed out.
    pub(crate) mark: Option<PromptMark>,
    pub(crate) summaries: SummaryCache,
}

impl Live {
    pub(crate) fn new(log: Log, shaper: Shaper) -> Self {
        Self {
            journal: Journal::new(log),
            ledger: None,
            shaper,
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
