//! The snapshot of a session that one compaction works from.

use std::collections::HashMap;

use serde_json::Value;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, Entry, EntryId, EntryKind, Item};

use super::options::CompactOptions;
use crate::carry::pins;
use crate::summarize::offer::CachedPrefix;
use crate::{Brief, CompactionSettings, Slot};

/// A snapshot of a session, with all that a [`Compactor`](super::Compactor) needs to summarise it.
///
/// It borrows nothing, so the summary can be written without the session's lease.
#[derive(Clone, Debug)]
pub struct CompactionTask {
    /// The live part of the transcript.
    pub branch: Branch,
    /// The branch's items as the model sees them, after pruning. They give the sizes for the cut,
    /// and a message that is not among them is kept from the summariser too.
    pub shown: Vec<Item>,
    /// The request for this compaction.
    pub options: CompactOptions,
    /// The size of the whole context, where more is known of it than its messages' sizes.
    pub tokens_before: Option<u64>,
    /// The text of the workspace's `AGENTS.md`.
    pub workspace_instructions: String,
    /// The chat model's output limit, for a summariser that states no limit of its own.
    pub model_output_limit: Option<u64>,
    /// The chat's last prompt, if its provider still has that cached.
    pub cached_prefix: Option<CachedPrefix>,
}

impl CompactionTask {
    /// Returns the plan's input. `previous_details` are those of the branch's last compaction.
    pub(super) fn brief<'a>(
        &'a self,
        settings: &'a CompactionSettings,
        estimator: &'a Estimator,
        previous_details: Option<&'a Value>,
    ) -> Brief<'a> {
        let mut brief = Brief::new(settings, estimator, self.options.order())
            .with_pin_changes(pins::changes(&self.branch))
            .with_focus(self.options.instructions().unwrap_or_default())
            .with_workspace_instructions(&self.workspace_instructions);
        brief.ended_rules = pins::ended_rules(&self.branch);
        if let Some(summary) = self.branch.compaction().and_then(Entry::summary) {
            brief = brief.with_previous(summary, previous_details);
        }
        self.tokens_before.into_iter().fold(brief, Brief::with_tokens_before)
    }

    /// Returns one slot for each live entry.
    pub(super) fn slots(&self, estimator: &Estimator) -> Vec<Slot<Item>> {
        let sizes: HashMap<&EntryId, u64> = self
            .shown
            .iter()
            .filter_map(|item| Some((item.entry_id()?, estimator.message(item))))
            .collect();
        let slot = |entry: &Entry| match (entry.kind(), sizes.get(entry.id())) {
            // The live entries begin with the first that was kept.
            (EntryKind::Compaction, _) => Slot::Compaction { first_kept: Some(0) },
            (_, Some(tokens)) => {
                entry.item().map_or(Slot::Other, |item| Slot::Message(item, *tokens))
            }
            (_, None) => Slot::Other,
        };
        self.branch.entries().iter().map(slot).collect()
    }
}
