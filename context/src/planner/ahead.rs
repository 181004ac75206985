//! Summaries that are written ahead, and wait in the transcript until a compaction is due.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnkeep_compaction::CompactOptions;
use turnkeep_compaction::internal::{FinishedCompaction, preserved};
use turnkeep_transcript::{Branch, Draft, Entry, EntryKind};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Facts, PromptCache};

const CUSTOM_TYPE: &str = "turnkeep.summary";

/// All that a summary depends on, besides the entries that it covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryBasis {
    /// The window that it was sized for.
    window: u64,
    has_author: bool,
    /// A hash, in hex, of the pins and of the entries that the host has excluded. A summary must not
    /// bring back what the host has since taken out.
    host_choices: String,
}

/// A summary that was written ahead of its compaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadySummary {
    /// What held when its snapshot was taken.
    pub basis: SummaryBasis,
    /// The summary, and what it covers.
    pub compaction: FinishedCompaction,
}

impl ReadySummary {
    /// Returns the entry that stores the summary, unless the branch has that already or has moved on.
    pub fn to_draft(&self, branch: &Branch) -> Option<Draft> {
        let data = json!(self);
        let is_stored = stored(branch).any(|entry| entry.data::<Value>().as_ref() == Some(&data));
        (!is_stored && self.compaction.covers(branch)).then(|| Draft::custom(CUSTOM_TYPE, data))
    }
}

impl PromptCache {
    /// Returns the basis of a summary whose snapshot is taken now.
    pub fn summary_basis(&mut self, facts: &Facts<'_>, has_author: bool) -> SummaryBasis {
        self.read_cuts(facts.branch);
        let pinned = preserved(facts.branch).standing_text();
        let ids = facts.branch.entries().iter().map(Entry::id);
        let excluded = ids.filter(|id| self.cut_log.is_excluded(id)).map(|id| id.as_str());
        let hash = excluded
            .chain([&*pinned])
            .fold(0, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash));
        SummaryBasis {
            window: facts.call.budget().window(),
            has_author,
            host_choices: format!("{hash:x}"),
        }
    }

    /// Returns the branch's summary that was written ahead, if it still holds.
    pub fn ready_summary(
        &mut self,
        facts: &Facts<'_>,
        has_author: bool,
    ) -> Option<FinishedCompaction> {
        let candidates = stored(facts.branch).filter_map(Entry::data::<ReadySummary>);
        let mut covering =
            candidates.filter(|ready| ready.compaction.covers(facts.branch)).peekable();
        covering.peek()?;
        let basis = self.summary_basis(facts, has_author);
        covering.find(|ready| ready.basis == basis).map(|ready| ready.compaction)
    }

    /// Returns the summary that was written ahead as the result of `options`, if it can be that.
    pub fn serve_ahead(
        &mut self,
        facts: &Facts<'_>,
        options: &CompactOptions,
    ) -> Option<FinishedCompaction> {
        let is_usual =
            options.order().takes_summary_written_ahead() && options.instructions().is_none();
        let ready = is_usual.then(|| self.ready_summary(facts, options.has_author()))??;
        Some(ready.serving(options.order().reason(), self.measure(facts).context().total()))
    }
}

/// Returns the entries of the summaries that were written ahead since the last compaction, newest first.
fn stored(branch: &Branch) -> impl Iterator<Item = &Entry> {
    let since =
        branch.entries().iter().rev().take_while(|entry| entry.kind() != EntryKind::Compaction);
    since
        .filter(|entry| entry.kind() == EntryKind::Custom)
        .filter(|entry| entry.custom_type() == Some(CUSTOM_TYPE))
}
