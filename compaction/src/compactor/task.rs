//! One compaction's input.

use std::collections::HashMap;
use std::sync::Arc;

use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, Entry, EntryId, EntryKind, Item};

use super::author::SummaryAuthor;
use crate::{Order, Slot};

/// What a [`Compactor`](crate::Compactor) is to compact, and how.
#[derive(Clone, Debug)]
pub struct CompactionTask<'a> {
    pub(super) branch: &'a Branch,
    pub(super) order: Order,
    shown: Option<&'a [Item]>,
    pub(super) tokens_before: Option<u64>,
    pub(super) focus: &'a str,
    pub(super) agents_md: &'a str,
    pub(super) model_output_limit: Option<u64>,
    pub(super) author: Option<Arc<dyn SummaryAuthor>>,
}

impl<'a> CompactionTask<'a> {
    /// Carries out `order` on the live part of `branch`.
    pub fn new(branch: &'a Branch, order: Order) -> Self {
        Self {
            branch,
            order,
            shown: None,
            tokens_before: None,
            focus: "",
            agents_md: "",
            model_output_limit: None,
            author: None,
        }
    }

    /// The branch's items as the model sees them, after pruning. They give the sizes for the cut,
    /// and a message that is not among them is kept from the summariser too.
    #[must_use]
    pub fn with_shown(self, shown: &'a [Item]) -> Self {
        Self { shown: Some(shown), ..self }
    }

    /// The size of the whole context, where more is known of it than its messages' sizes.
    #[must_use]
    pub fn with_tokens_before(self, tokens_before: u64) -> Self {
        Self { tokens_before: Some(tokens_before), ..self }
    }

    /// What the summary should dwell on, in place of the configured instructions.
    #[must_use]
    pub fn with_focus(self, focus: &'a str) -> Self {
        Self { focus, ..self }
    }

    /// The text of the workspace's `AGENTS.md`.
    #[must_use]
    pub fn with_workspace_instructions(self, agents_md: &'a str) -> Self {
        Self { agents_md, ..self }
    }

    /// The most that the chat model can write, for a summariser that states no limit of its own.
    #[must_use]
    pub fn with_model_output_limit(self, limit: u64) -> Self {
        Self { model_output_limit: Some(limit), ..self }
    }

    /// Has `author` write the body of the summary.
    #[must_use]
    pub fn with_author(self, author: Arc<dyn SummaryAuthor>) -> Self {
        Self { author: Some(author), ..self }
    }

    /// One slot for each live entry.
    pub(super) fn slots(&self, estimator: &Estimator) -> Vec<Slot<Item>> {
        let shown = self.shown.unwrap_or(self.branch.items());
        let sizes: HashMap<&EntryId, u64> = shown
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
