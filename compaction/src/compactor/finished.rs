//! The result of running the compactor, before it is stored.

use serde_json::Value;
use turnkeep_transcript::{Branch, Draft, Entry, EntryId, Role};

use crate::{CompactionReason, Error, Summary};

/// The outcome of a [`Compactor`](super::Compactor) run that did not fail.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it is made once a compaction, and matched at once")]
pub enum Summarized {
    /// There was nothing to summarise, or too little for a summary to be smaller.
    Nothing,
    /// The hook vetoed the compaction.
    Vetoed,
    /// A summary is ready to be stored.
    Done(FinishedCompaction),
}

/// The writer of a summary, which shows any fallback.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SummarySource {
    /// The hook supplied the summary.
    Hook,
    /// The provider that the settings select.
    Provider,
    /// The host's summariser.
    Summarizer,
    /// The host's summariser, because the selected provider was unknown or failed.
    SummarizerAfterProvider,
    /// The extractive fallback, after this error.
    Extractive(Error),
}

/// A summary that has not been stored yet.
#[derive(Clone, Debug)]
pub struct FinishedCompaction {
    pub(super) summary: Summary,
    pub(super) details: Value,
    pub(super) source: SummarySource,
    pub(super) reason: CompactionReason,
    pub(super) tokens_before: u64,
    pub(super) coverage: Coverage,
}

impl FinishedCompaction {
    /// Returns the entry to append to the branch as it is now. Whatever was appended meanwhile is
    /// kept. Fails if what the summary covers is no longer the branch's history.
    pub fn draft(&self, branch: &Branch) -> Result<Draft, Error> {
        let draft = Draft::compaction(
            self.summary.text(),
            self.coverage.first_kept(branch)?,
            self.tokens_before,
        )
        .with_details(self.details.clone());
        Ok(if self.source == SummarySource::Hook { draft.from_hook() } else { draft })
    }
}

/// The entries that a summary replaces, kept to detect a history that changed before the commit.
#[derive(Clone, Debug)]
pub(super) struct Coverage {
    boundary: Option<EntryId>,
    entries: Vec<EntryId>,
}

impl Coverage {
    pub(super) fn new(branch: &Branch, first_kept: Option<usize>) -> Self {
        let entries = branch.entries();
        let cut = first_kept.unwrap_or(entries.len());
        // The cut passes over excluded results, which belong with their call all the same.
        let kept = entries.iter().enumerate().skip(cut);
        let last_result = kept
            .filter_map(|(index, entry)| Some((index, entry.item()?)))
            .take_while(|(_, item)| item.message().role() == Role::ToolResult)
            .last();
        let covered = entries.iter().take(last_result.map_or(cut, |(index, _)| index + 1));
        Self {
            boundary: branch.boundary().map(Entry::id).cloned(),
            entries: covered.map(Entry::id).cloned().collect(),
        }
    }

    fn first_kept(&self, branch: &Branch) -> Result<Option<EntryId>, Error> {
        let (covered, kept) =
            branch.entries().split_at_checked(self.entries.len()).ok_or(Error::HistoryChanged)?;
        let is_same_history = branch.boundary().map(Entry::id) == self.boundary.as_ref()
            && covered.iter().map(Entry::id).eq(&self.entries);
        let parts_call_from_result = kept
            .iter()
            .find_map(Entry::item)
            .is_some_and(|item| item.message().role() == Role::ToolResult);
        if !is_same_history || parts_call_from_result {
            return Err(Error::HistoryChanged);
        }
        Ok(kept.first().map(Entry::id).cloned())
    }
}
