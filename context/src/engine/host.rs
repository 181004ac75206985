use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use turnkeep_compaction::{
    Budget, CompactOptions, CompactionReport, NewCompaction, SessionTarget, Summarizer,
};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, Draft, EntryId, Item, Message, Rewrite, Scan};

use super::compaction::CompactOutcome;
use super::error::EngineFuture;

/// One session, as an engine reaches it. The host holds the session's lease meanwhile.
///
/// Nothing here takes a session's name, so an engine's call cannot stray into another conversation.
/// Implementations report failures as [`EngineError::host`](crate::EngineError::host) or
/// [`EngineError::summarizer`](crate::EngineError::summarizer).
pub trait EngineHost: Send {
    /// The live part of the transcript, from the last compaction's first kept entry on.
    fn branch(&self) -> &Branch;

    /// The history rebuilt from the branch. Messages meant for one request alone are never in it.
    fn items(&self) -> Vec<Item> {
        self.branch().repaired().into_owned()
    }

    /// The session that compactions have moved the conversation to, if they have.
    fn successor(&self) -> Option<SessionTarget>;

    /// What the host counts tokens with.
    fn estimator(&self) -> &Estimator;

    /// The budget of the model being called, once one is known.
    fn budget(&self) -> Option<Budget>;

    /// The host's summariser. Its errors convert with `?`, and quarantine nobody.
    fn summarizer(&self) -> Option<Arc<dyn Summarizer>>;

    /// Stores state in the transcript, where no model sees it.
    fn append_custom(&mut self, entry: CustomEntry) -> EngineFuture<'_, EntryId>;

    /// Runs built-in compaction and commits its result.
    fn compact_built_in(&mut self, options: CompactOptions) -> EngineFuture<'_, CompactOutcome>;

    /// Commits a compaction that the engine wrote, with the counters, checkpoint and successor of
    /// a built-in one. Pins and standing rules stay in view. Fails if the summary is blank, or if the
    /// first kept entry is not on the branch or parts a tool call from its result.
    fn commit_compaction(
        &mut self,
        compaction: NewCompaction,
    ) -> EngineFuture<'_, CompactionReport>;

    /// Replaces messages by appending a copy of the branch from the first of them on. The old
    /// entries stay in the transcript.
    fn rewrite(&mut self, replacements: Replacements) -> EngineFuture<'_, Maintained>;

    /// Reads a bounded batch of the conversation's whole past, oldest first: every message and
    /// summary, across successors, and never from before a reset. A successor repeats some entries.
    fn read_past(&mut self, cursor: PastCursor) -> EngineFuture<'_, PastBatch>;
}

/// State that an engine keeps in the transcript.
#[derive(Clone, Debug)]
pub struct CustomEntry {
    custom_type: String,
    data: Value,
}

impl CustomEntry {
    /// Start `custom_type` with your engine's id, so that it clashes with nobody's.
    pub fn new(custom_type: impl Into<String>, data: Value) -> Self {
        Self { custom_type: custom_type.into(), data }
    }

    /// The entry to append. For hosts.
    pub fn into_draft(self) -> Draft {
        Draft::custom(&self.custom_type, self.data)
    }
}

/// Messages to put in place of stored ones.
#[derive(Clone, Debug)]
pub struct Replacements {
    messages: Vec<(EntryId, Message)>,
    allowed_suffix: Option<Vec<EntryId>>,
}

impl Replacements {
    /// Those that name no message on the branch are ignored.
    pub fn new(messages: impl IntoIterator<Item = (EntryId, Message)>) -> Self {
        Self { messages: messages.into_iter().collect(), allowed_suffix: None }
    }

    /// Changes nothing unless every entry from the first replaced one on is among `entry_ids`.
    #[must_use]
    pub fn with_allowed_suffix(self, entry_ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { allowed_suffix: Some(entry_ids.into_iter().collect()), ..self }
    }

    /// Calls [`Branch::rewrite`] with them. For hosts.
    pub fn rewrite(self, branch: &Branch, now: SystemTime) -> Scan<Rewrite> {
        branch.rewrite(self.messages, self.allowed_suffix, now)
    }
}

/// What maintenance, or one rewrite, changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Maintained {
    rewritten_entries: u64,
    bytes_freed: u64,
    reason: Option<String>,
}

impl Maintained {
    /// Messages were replaced.
    pub fn rewritten(entries: u64, bytes_freed: u64) -> Self {
        Self { rewritten_entries: entries, bytes_freed, reason: None }
    }

    /// Nothing changed, for this reason.
    pub fn unchanged(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    /// Whether anything changed.
    pub fn is_changed(&self) -> bool {
        self.rewritten_entries > 0
    }

    /// How many messages were replaced.
    pub fn rewritten_entries(&self) -> u64 {
        self.rewritten_entries
    }

    /// By how much the replacements are smaller.
    pub fn bytes_freed(&self) -> u64 {
        self.bytes_freed
    }

    /// Why nothing changed.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

/// A place in a conversation's past. The default is its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PastCursor(u64);

impl PastCursor {
    /// For hosts, which alone know what the number means.
    pub fn new(position: u64) -> Self {
        Self(position)
    }

    /// The number that the host gave.
    pub fn position(self) -> u64 {
        self.0
    }
}

/// Some of a conversation's past.
#[derive(Clone, Debug)]
pub struct PastBatch {
    items: Vec<Item>,
    next: Option<PastCursor>,
}

impl PastBatch {
    /// For hosts. A batch may be empty without being the last.
    pub fn new(items: Vec<Item>, next: Option<PastCursor>) -> Self {
        Self { items, next }
    }

    /// The messages as they were stored, oldest first.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Where to read on, unless this was the end.
    pub fn next(&self) -> Option<PastCursor> {
        self.next
    }
}
