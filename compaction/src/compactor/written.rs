//! A compaction that a hook or an engine wrote.

use serde_json::Value;
use turnkeep_transcript::{Branch, Draft, Entry, EntryId};

use crate::plan::cut::can_keep_from;
use crate::{Error, Flaw, Slot};

/// A compaction that a hook or an engine wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCompaction {
    pub(super) summary: String,
    first_kept: Option<EntryId>,
    pub(super) details: Option<Value>,
}

impl NewCompaction {
    /// Creates a compaction whose `summary` replaces everything before `first_kept`. With `None` it
    /// replaces everything.
    pub fn new(summary: impl Into<String>, first_kept: Option<EntryId>) -> Self {
        Self { summary: summary.into(), first_kept, details: None }
    }

    /// Sets state to store with the summary. A hook's must be an object.
    #[must_use]
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Returns the entry to append to `branch`, whose context has `tokens_before`. Fails if the
    /// summary is blank, or if the tail cannot begin at the first kept entry.
    #[doc(hidden)]
    pub fn into_draft(self, branch: &Branch, tokens_before: u64) -> Result<Draft, Error> {
        if self.summary.trim().is_empty() {
            return Err(Flaw::Blank.into());
        }
        let slot = |entry: &Entry| {
            entry.message().map_or(Slot::Other, |message| Slot::Message(message.clone(), 0))
        };
        let slots: Vec<_> = branch.entries().iter().map(slot).collect();
        if self.first_kept_index(branch)?.is_some_and(|index| !can_keep_from(&slots, index)) {
            return Err(Error::BadCut);
        }
        let draft = Draft::compaction(&self.summary, self.first_kept, tokens_before);
        Ok(self.details.into_iter().fold(draft, Draft::with_details))
    }

    pub(super) fn first_kept_index(&self, branch: &Branch) -> Result<Option<usize>, Error> {
        let find = |id| branch.entries().iter().position(|entry| entry.id() == id);
        self.first_kept.as_ref().map(|id| find(id).ok_or(Error::BadCut)).transpose()
    }
}
