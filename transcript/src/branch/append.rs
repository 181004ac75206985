//! Encodes new entries for appending, and applies appended entries to a branch.

use std::collections::HashSet;
use std::time::SystemTime;

use super::draft::Place;
use super::settings::Settings;
use super::{Branch, Draft};
use crate::error::Error;
use crate::format::{
    Entry, EntryKind, Header, IdSource, MAX_LINE_BYTES, Record, Reference, Span, decode,
    format_time, is_too_deep,
};
use crate::message::EntryId;

/// A batch of encoded entries, ready to be appended to a log.
#[derive(Clone, Debug)]
#[must_use = "write its bytes, then commit it"]
pub struct Batch {
    offset: u64,
    bytes: Vec<u8>,
    header: Option<Header>,
    entries: Vec<Entry>,
    ids: Vec<EntryId>,
}

impl Batch {
    /// Returns the lines to append, which are empty if every draft's id is already stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the id of each draft, in order.
    pub fn ids(&self) -> &[EntryId] {
        &self.ids
    }
}

/// The state of a branch after an append: up to date, or in need of a resume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a branch that could not follow must be resumed again"]
pub enum CommitStatus {
    /// The branch is up to date, as a fresh resume would find it.
    Current,
    /// The branch is stale: the conversation moved to entries that it does not hold. Staging fails.
    NeedsResume,
}

impl Branch {
    /// Encodes `drafts` as a batch to append to the log, without changing the branch.
    ///
    /// The bytes start with a newline if the log's last line is torn, and with `header` if the log
    /// has nothing yet. A draft whose id the branch [`contains`](Self::contains) is left out.
    ///
    /// # Errors
    ///
    /// [`Error::NeedsResume`] or [`Error::NeedsMigration`] if the branch cannot be written to, and
    /// [`Error::EmptyId`], [`Error::EntryTooLong`] or [`Error::EntryTooDeep`] for an invalid draft.
    pub fn stage(
        &self,
        drafts: impl IntoIterator<Item = Draft>,
        now: SystemTime,
        header: &Header,
    ) -> Result<Batch, Error> {
        self.check_writable()?;
        let mut stage = Stage::new(self, now, header);
        for draft in drafts {
            let id = stage.add(draft)?;
            stage.batch.ids.push(id);
        }
        if stage.batch.entries.is_empty() {
            stage.batch.bytes.clear();
            stage.batch.header = None;
        }
        Ok(stage.batch)
    }

    /// Applies a batch to the branch, once its bytes have been written.
    pub fn commit(&mut self, batch: Batch) -> CommitStatus {
        self.is_stale |= batch.offset != self.log_len;
        if let Some(header) = batch.header {
            self.ids = IdSource::new(Some(&header), 0);
            (self.header, self.is_blank) = (Some(header), false);
        }
        self.follow(batch.entries, &batch.bytes)
    }

    /// Applies the bytes that another writer appended after [`log_len`](Self::log_len).
    pub fn absorb(&mut self, bytes: &[u8]) -> CommitStatus {
        let joins_torn_line = self.is_torn && !bytes.starts_with(b"\n");
        self.is_stale |=
            !bytes.is_empty() && (self.is_blank || self.needs_migration() || joins_torn_line);
        let mut entries = Vec::new();
        let mut offset = self.log_len;
        for line in bytes.split(|&byte| byte == b'\n') {
            self.is_stale |= line.len() as u64 > MAX_LINE_BYTES;
            if self.is_stale {
                break;
            }
            for (_, record) in decode(line, offset) {
                match record {
                    Record::Entry(entry) => entries.push(entry),
                    record => self.is_stale |= record.is_damaged(),
                }
            }
            offset += line.len() as u64 + 1;
        }
        self.follow(entries, bytes)
    }

    pub(super) fn check_writable(&self) -> Result<(), Error> {
        if self.is_stale {
            return Err(Error::NeedsResume);
        }
        if self.needs_migration() {
            return Err(Error::NeedsMigration);
        }
        Ok(())
    }

    fn follow(&mut self, entries: Vec<Entry>, bytes: &[u8]) -> CommitStatus {
        self.log_len += bytes.len() as u64;
        self.is_torn = bytes.last().map_or(self.is_torn, |&byte| byte != b'\n');
        self.ids.grow_to(self.log_len);
        self.is_stale = self.is_stale || !entries.into_iter().all(|entry| self.take(entry));
        if self.is_stale { CommitStatus::NeedsResume } else { CommitStatus::Current }
    }

    /// Applies one entry, or returns false if it leads away from the entries held.
    fn take(&mut self, entry: Entry) -> bool {
        if entry.kind() == EntryKind::Leaf || !self.seen.insert(entry.id().clone()) {
            return false;
        }
        self.ids.observe(entry.id().as_str());
        let cursor = self.cursor.replace(entry.id().clone());
        if entry.kind().is_link() || entry.is_side() {
            if entry.kind() == EntryKind::Custom {
                self.push_off_branch(entry);
            }
            return true;
        }
        let parent = entry.parent();
        let is_parent = |id: Option<&EntryId>| parent.id() == id.map(EntryId::as_str);
        if parent != Reference::Absent && !is_parent(cursor.as_ref()) && !is_parent(self.leaf()) {
            return false;
        }
        self.push(entry.clone());
        if self.entries.len() == 1 {
            self.release_older();
        }
        if entry.kind().is_boundary() {
            let named = entry.first_kept_entry_id().unwrap_or_else(|| entry.id().clone());
            match self.entries.iter().position(|kept| *kept.id() == named) {
                Some(first_kept) => self.start_at(first_kept),
                None => return false,
            }
        } else {
            self.context.push(&entry);
        }
        true
    }
}

/// A batch builder, with the branch state that its entries so far would leave.
struct Stage<'a> {
    branch: &'a Branch,
    batch: Batch,
    staged: HashSet<EntryId>,
    ids: IdSource,
    leaf: Option<EntryId>,
    cursor: Option<EntryId>,
    settings: Settings,
    now: SystemTime,
    timestamp: String,
}

impl<'a> Stage<'a> {
    fn new(branch: &'a Branch, now: SystemTime, header: &Header) -> Self {
        let mut bytes = Vec::with_capacity(1024);
        if branch.is_torn {
            bytes.push(b'\n');
        }
        let header = branch.is_blank.then(|| header.clone());
        let mut ids = branch.ids.clone();
        if let Some(header) = &header {
            bytes.extend(header.to_json().bytes().chain([b'\n']));
            ids = IdSource::new(Some(header), 0);
        }
        Self {
            branch,
            batch: Batch {
                offset: branch.log_len,
                bytes,
                header,
                entries: Vec::new(),
                ids: Vec::new(),
            },
            staged: HashSet::new(),
            ids,
            leaf: branch.leaf().cloned(),
            cursor: branch.cursor.clone(),
            settings: branch.settings.clone(),
            now,
            timestamp: format_time(now),
        }
    }

    fn add(&mut self, draft: Draft) -> Result<EntryId, Error> {
        let is_taken = |id: &str| self.branch.seen.contains(id) || self.staged.contains(id);
        let id = match draft.id() {
            Some(id) if id.as_str().is_empty() => return Err(Error::EmptyId),
            Some(id) if is_taken(id.as_str()) => return Ok(id.clone()),
            Some(id) => id.clone(),
            None => self.ids.fresh(is_taken),
        };
        self.staged.insert(id.clone());
        let parent = draft.parent.clone().unwrap_or_else(|| self.cursor.clone());
        if draft.parent.is_some() && parent != self.leaf {
            self.settings = Settings::default();
            // To name the cursor is to hang from the leaf, so the leaf has to go there first.
            if parent == self.cursor {
                self.add(Draft::leaf(parent.clone()))?;
            }
        }
        let (now, timestamp, settings) = (self.now, &self.timestamp, &self.settings);
        let place = Place { id: &id, parent: parent.as_ref(), now, timestamp, settings };
        let fields = draft.into_fields(&place);

        let bytes = &mut self.batch.bytes;
        let start = bytes.len();
        fields.write_json(bytes);
        check_line(&bytes[start..])?;
        let span = Span::of(self.batch.offset + start as u64, &bytes[start..]);
        bytes.push(b'\n');
        self.advance(Entry::new(id.clone(), fields, span));
        Ok(id)
    }

    fn advance(&mut self, entry: Entry) {
        if entry.kind() == EntryKind::Leaf {
            self.leaf = entry.target_id();
            self.settings = Settings::default();
        } else if !entry.is_side() {
            self.leaf = Some(entry.id().clone());
            self.settings.apply(&entry);
        }
        // A leaf entry stands for wherever the leaf now is, even if its target was unknown.
        self.cursor = Some(entry.id().clone());
        self.batch.entries.push(entry);
    }
}

/// Refuses a line that no reader would accept.
pub(super) fn check_line(line: &[u8]) -> Result<(), Error> {
    let bytes = line.len() as u64;
    if bytes > MAX_LINE_BYTES {
        return Err(Error::EntryTooLong { bytes });
    }
    if is_too_deep(line) {
        return Err(Error::EntryTooDeep);
    }
    Ok(())
}
