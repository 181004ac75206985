//! The result of running the compactor, before it is stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnkeep_transcript::{Branch, Draft, Entry, EntryId, Role, Usage};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::trigger::budget::total;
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

/// The stored form of a [`SummarySource`]. A summary that is written ahead has time to try again, so
/// it is made of excerpts only if there is no summariser.
#[derive(Serialize, Deserialize)]
#[serde(remote = "SummarySource", rename_all = "camelCase")]
enum StoredSource {
    Hook,
    Provider,
    Summarizer,
    SummarizerAfterProvider,
    Extractive(#[serde(skip, default = "no_summarizer")] Error),
}

fn no_summarizer() -> Error {
    Error::NoSummarizer
}

/// A summary that has not been committed yet. One that is written ahead is serialised until it is due.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedCompaction {
    pub(super) summary: Summary,
    pub(super) details: Value,
    #[serde(with = "StoredSource")]
    pub(super) source: SummarySource,
    /// The input, output, cache-read and cache-write tokens of all its calls.
    pub(super) usage: Option<[u64; 4]>,
    #[serde(skip, default = "threshold")]
    pub(super) reason: CompactionReason,
    pub(super) tokens_before: u64,
    pub(super) coverage: Coverage,
    /// All the entries of the snapshot, if the summariser was offered the kept tail too.
    pub(super) seen: Option<Coverage>,
}

fn threshold() -> CompactionReason {
    CompactionReason::Threshold
}

impl FinishedCompaction {
    /// Sets the tokens that the summariser's calls were billed for, each of which `calls` gives.
    #[must_use]
    pub fn with_usage(self, calls: &[Usage]) -> Self {
        let sum = |count: fn(Usage) -> u64| total(calls.iter().copied().map(count));
        let usage = [Usage::input, Usage::output, Usage::cache_read, Usage::cache_write].map(sum);
        Self { usage: Some(usage).filter(|_| !calls.is_empty()), ..self }
    }

    /// Makes a summary that was written ahead the result of the compaction that is now due.
    #[must_use]
    pub fn serving(self, reason: CompactionReason, tokens_before: u64) -> Self {
        Self { reason, tokens_before, ..self }
    }

    /// Returns whether what the summary covers is still the branch's history.
    pub fn covers(&self, branch: &Branch) -> bool {
        self.first_kept(branch).is_ok()
    }

    fn first_kept(&self, branch: &Branch) -> Result<Option<EntryId>, Error> {
        // A message that has been rewritten since must not come back through the summary.
        if self.seen.as_ref().is_some_and(|seen| !seen.begins(branch)) {
            return Err(Error::HistoryChanged);
        }
        self.coverage.first_kept(branch)
    }

    /// Returns the entry to append to the branch as it is now. Whatever was appended meanwhile is
    /// kept. Fails if what the summary covers is no longer the branch's history.
    pub fn draft(&self, branch: &Branch) -> Result<Draft, Error> {
        let draft =
            Draft::compaction(self.summary.text(), self.first_kept(branch)?, self.tokens_before)
                .with_details(self.details.clone());
        Ok(if self.source == SummarySource::Hook { draft.from_hook() } else { draft })
    }
}

/// The entries that a summary replaces, kept to detect a history that changed before the commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Coverage {
    boundary: Option<EntryId>,
    count: usize,
    /// A hash of the entries' ids, in hex.
    ids: String,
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
        Self::of(branch, &entries[..last_result.map_or(cut, |(index, _)| index + 1)])
    }

    pub(super) fn of(branch: &Branch, covered: &[Entry]) -> Self {
        // A summary that was begun before a purge must not bring the text back.
        let mix = |hash: u64, entry: &Entry| {
            xxh3_64_with_seed(entry.id().as_str().as_bytes(), hash ^ u64::from(entry.is_purged()))
        };
        Self {
            boundary: branch.boundary().map(Entry::id).cloned(),
            count: covered.len(),
            ids: format!("{:x}", covered.iter().fold(0, mix)),
        }
    }

    fn begins(&self, branch: &Branch) -> bool {
        branch.entries().get(..self.count).is_some_and(|covered| Self::of(branch, covered) == *self)
    }

    fn first_kept(&self, branch: &Branch) -> Result<Option<EntryId>, Error> {
        let kept = branch.entries().get(self.count..).unwrap_or_default();
        let parts_call_from_result = kept
            .iter()
            .find_map(Entry::item)
            .is_some_and(|item| item.message().role() == Role::ToolResult);
        if !self.begins(branch) || parts_call_from_result {
            return Err(Error::HistoryChanged);
        }
        Ok(kept.first().map(Entry::id).cloned())
    }
}
