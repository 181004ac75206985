//! The active branch of a transcript: resuming it, reading its context and appending to it.

mod append;
mod context;
mod draft;
mod reset;
mod resume;
mod rewrite;
mod settings;

use std::borrow::Cow;
use std::collections::HashSet;

pub use append::{Batch, CommitStatus};
use context::Context;
pub use draft::Draft;
pub use rewrite::Rewrite;
pub use settings::ModelRef;
use settings::Settings;

use crate::format::{Damage, Entry, EntryKind, Header, IdSource};
use crate::message::{EntryId, Item};

/// Only the newest custom entries off the branch are held.
const MAX_OFF_BRANCH: usize = 1024;
/// What an entry takes in memory beyond the text of its line.
const ENTRY_OVERHEAD_BYTES: u64 = 1400;

/// The active branch of a transcript, from the first entry that its last compaction or reset keeps
/// to its leaf.
///
/// [`resume`](Self::resume) reads it from the end of a log. To append, [`stage`](Self::stage) some
/// drafts, write the bytes, and [`commit`](Self::commit) the batch. A write that fails leaves the
/// branch as it was.
#[derive(Clone, Debug)]
pub struct Branch {
    header: Option<Header>,
    entries: Vec<Entry>,
    boundary: Option<Entry>,
    off_branch: Vec<Entry>,
    context: Context,
    settings: Settings,
    /// The parent that the next entry will name. After a side entry it is not the leaf.
    pub(crate) cursor: Option<EntryId>,
    /// The ids in the part of the log that was read.
    seen: HashSet<EntryId>,
    has_seen_all: bool,
    ids: IdSource,
    damage: Vec<Damage>,
    entry_bytes: u64,
    log_len: u64,
    /// Whether the log still needs its header.
    is_blank: bool,
    /// Whether the log's last line lacks its newline.
    is_torn: bool,
    is_stale: bool,
}

impl Branch {
    /// Creates the branch of an empty log.
    pub fn empty() -> Self {
        Self {
            header: None,
            entries: Vec::new(),
            boundary: None,
            off_branch: Vec::new(),
            context: Context::default(),
            settings: Settings::initial(),
            cursor: None,
            seen: HashSet::new(),
            has_seen_all: true,
            ids: IdSource::new(None, 0),
            damage: Vec::new(),
            entry_bytes: 0,
            log_len: 0,
            is_blank: true,
            is_torn: false,
            is_stale: false,
        }
    }

    /// Returns the header, or `None` if the log is empty or has lost it.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// Returns whether the log must go through [`migrate`](crate::migrate) before it is written to.
    pub fn needs_migration(&self) -> bool {
        self.header().is_some_and(Header::is_legacy)
    }

    /// Returns the log's length as the branch knows it, which is the next batch's offset.
    pub fn log_len(&self) -> u64 {
        self.log_len
    }

    /// Returns the id of the entry at which the conversation ends.
    pub fn leaf(&self) -> Option<&EntryId> {
        self.entries.last().map(Entry::id)
    }

    /// Returns the live entries of every kind, oldest first. Not every message among them is in
    /// context: [`items`](Self::items) has those that are.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Returns the newest custom entries that are not on the branch, and were written after its
    /// first live entry. Oldest first.
    #[doc(hidden)]
    pub fn off_branch(&self) -> &[Entry] {
        &self.off_branch[self.off_branch.len().saturating_sub(MAX_OFF_BRANCH)..]
    }

    /// Returns the last compaction or reset, which decides where the context starts.
    pub fn boundary(&self) -> Option<&Entry> {
        self.boundary.as_ref()
    }

    /// Returns the compaction whose summary opens the context. `None` if a reset has followed it.
    pub fn compaction(&self) -> Option<&Entry> {
        self.boundary().filter(|entry| entry.kind() == EntryKind::Compaction)
    }

    /// Returns the context as it is stored: the summary, if any, and the messages after it.
    ///
    /// It lacks what a reset cleared, and the messages marked `excludeFromContext`. A shell command
    /// with that mark is listed, and [`Message::for_model`](crate::Message::for_model) drops it.
    pub fn items(&self) -> &[Item] {
        &self.context.plain
    }

    /// Returns the context with in-memory repairs applied. It has no blank or corrupt content, and
    /// has the results that some APIs require. The replies that a reset kept lose their token
    /// counts and signatures. Untouched messages are shared with [`items`](Self::items).
    pub fn repaired(&self) -> Cow<'_, [Item]> {
        self.context.repaired()
    }

    /// Returns the model last used or chosen, if the part that was read names one.
    pub fn model(&self) -> Option<&ModelRef> {
        self.settings.model.as_ref()
    }

    /// Returns the thinking level, or `None` if it was set before the part that was read.
    /// [`resume_with_settings`](Self::resume_with_settings) finds it in that case.
    pub fn thinking_level(&self) -> Option<&str> {
        self.settings.thinking_level.as_deref()
    }

    /// Returns whether the part of the log that was read has an entry with this id.
    pub fn contains(&self, id: &EntryId) -> bool {
        self.seen.contains(id)
    }

    /// Returns whether the whole log was read, so that [`contains`](Self::contains) covers it all.
    #[doc(hidden)]
    pub fn has_seen_all(&self) -> bool {
        self.has_seen_all
    }

    /// Returns the faults in the part of the log that was read, up to a thousand.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Returns the approximate memory use in bytes, for bounding a cache.
    #[doc(hidden)]
    pub fn bytes_held(&self) -> u64 {
        self.entry_bytes + (size_of::<Self>() + self.seen.capacity() * size_of::<EntryId>()) as u64
    }

    /// Returns the entries after the one with this id, or all, if the log has nothing else after it.
    pub(crate) fn written_after(&self, id: Option<&EntryId>) -> Option<&[Entry]> {
        let Some(id) = id else {
            return (self.has_seen_all && self.seen.len() == self.entries.len())
                .then_some(&self.entries);
        };
        let position = self.entries.iter().rposition(|entry| entry.id() == id)?;
        let next_offsets = self.entries[position + 1..].iter().map(|entry| entry.span().offset);
        let ends = self.entries[position..].iter().map(|entry| entry.span().end() + 1);
        ends.eq(next_offsets.chain([self.log_len])).then_some(&self.entries[position + 1..])
    }

    fn push(&mut self, entry: Entry) {
        self.settings.apply(&entry);
        self.entry_bytes += weight(&entry);
        self.entries.push(entry);
    }

    fn push_off_branch(&mut self, entry: Entry) {
        self.entry_bytes += weight(&entry);
        self.off_branch.push(entry);
        if self.off_branch.len() >= 2 * MAX_OFF_BRANCH {
            let dropped = self.off_branch.drain(..MAX_OFF_BRANCH);
            self.entry_bytes -= dropped.map(|entry| weight(&entry)).sum::<u64>();
        }
    }

    /// Drops the entries before `first_kept`, and builds the context from the rest.
    fn start_at(&mut self, first_kept: usize) {
        self.entries.drain(..first_kept);
        self.boundary = self.entries.iter().rfind(|entry| entry.kind().is_boundary()).cloned();
        self.context = Context::of(&self.entries, self.boundary.as_ref());
        self.release_older();
    }

    fn release_older(&mut self) {
        let start = self.start_offset();
        self.off_branch.retain(|entry| entry.span().offset >= start);
        self.entry_bytes = self.entries.iter().chain(&self.off_branch).map(weight).sum();
    }

    fn start_offset(&self) -> u64 {
        self.entries.first().map_or(0, |entry| entry.span().offset)
    }
}

fn weight(entry: &Entry) -> u64 {
    entry.span().len + ENTRY_OVERHEAD_BYTES
}
