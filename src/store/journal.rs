//! Appends to a transcript, and keeps its live branch in step with the log.

use std::time::SystemTime;

use turnkeep_storage::{self as storage, Lease, Position};
use turnkeep_transcript::{Branch, CommitStatus, Draft, EntryId, Header, migrate};

use super::{Log, Temporary};
use crate::Error;

/// When another writer has added more than this, a fresh resume reads less than catching up would.
const MAX_CATCH_UP_BYTES: u64 = 4 << 20;

/// A transcript that is open for appending: its live branch, and the log position that it reflects.
#[derive(Debug)]
pub(crate) struct Journal {
    log: Log,
    branch: Branch,
    /// `None` until the log exists.
    end: Option<Position>,
    /// Set across each write. If that fails or its future is dropped, the bytes may or may not be
    /// there, and only the log can say.
    in_doubt: bool,
    /// Whether a write may still be on its way, because its future was dropped or its answer lost.
    has_unanswered_write: bool,
    /// Whether the log's index has been brought up to date since the branch was resumed. The branch
    /// knows all later ids itself, so any cached index then has the rest.
    is_indexed: bool,
}

impl Journal {
    /// Creates a journal that has read nothing yet.
    pub(crate) fn new(log: Log) -> Self {
        Self {
            log,
            branch: Branch::empty(),
            end: None,
            in_doubt: true,
            has_unanswered_write: false,
            is_indexed: false,
        }
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }

    pub(crate) fn branch(&self) -> &Branch {
        &self.branch
    }

    /// Returns whether an earlier write may land after the log has been read. The next write then
    /// fails as a conflict, through no other writer's doing, and is worth one more try.
    pub(crate) fn has_unanswered_write(&self) -> bool {
        self.has_unanswered_write
    }

    /// Notes that others may have written since the journal was last used.
    pub(crate) fn mark_stale(&mut self) {
        self.in_doubt = true;
    }

    /// Reads the log's changes if the journal may be stale, and returns whether there were any.
    pub(crate) async fn catch_up(&mut self) -> Result<bool, Error> {
        if !self.in_doubt {
            return Ok(false);
        }
        let known = self.end;
        if !self.absorb_growth().await? {
            let mut reading = self.log.reading(Branch::resume());
            self.branch = reading.finish().await?;
            self.end = reading.end();
            self.is_indexed = false;
        }
        self.in_doubt = false;
        Ok(self.end != known)
    }

    async fn absorb_growth(&mut self) -> Result<bool, Error> {
        let Some(known) = self.end else { return Ok(false) };
        let Some(growth) = self.log.growth(known, MAX_CATCH_UP_BYTES).await? else {
            return Ok(false);
        };
        let is_whole = known.len() + growth.bytes().len() as u64 == growth.end().len();
        let absorbed = is_whole
            && (growth.bytes().is_empty()
                || self.branch.absorb(growth.bytes()) == CommitStatus::Current);
        self.end = absorbed.then_some(growth.end());
        Ok(absorbed)
    }

    /// Returns whether any entry of the file has this id, on the live branch or not.
    pub(crate) async fn contains(&mut self, id: &EntryId) -> Result<bool, Error> {
        if self.branch.contains(id) {
            return Ok(true);
        }
        if self.branch.has_seen_all() {
            return Ok(false);
        }
        let cached = if self.is_indexed { self.log.cached_index().await } else { None };
        let index = match cached {
            Some(index) => index,
            None => self.log.index().await?.1,
        };
        self.is_indexed = true;
        Ok(index.contains(id))
    }

    /// Appends entries in one write, after `header` if the log is empty.
    pub(crate) async fn append(
        &mut self,
        lease: &Lease,
        drafts: Vec<Draft>,
        header: &Header,
        now: SystemTime,
    ) -> Result<Vec<EntryId>, Error> {
        self.make_writable(lease).await?;
        let staged = self.branch.stage(drafts, now, header);
        let batch = staged.map_err(|cause| self.log.unreadable(cause))?;
        let ids = batch.ids().to_vec();
        if !batch.bytes().is_empty() {
            let end = self.write(lease, batch.bytes()).await?;
            if self.branch.commit(batch) == CommitStatus::Current {
                (self.end, self.in_doubt) = (Some(end), false);
            } else {
                self.end = None;
                self.catch_up().await?;
            }
        }
        Ok(ids)
    }

    /// Appends lines that a scan of the current branch made.
    pub(crate) async fn append_lines(&mut self, lease: &Lease, lines: &[u8]) -> Result<(), Error> {
        self.write(lease, lines).await?;
        self.catch_up().await.map(drop)
    }

    /// Catches up, and replaces a file of an older format with the current one.
    pub(crate) async fn make_writable(&mut self, lease: &Lease) -> Result<(), Error> {
        self.catch_up().await?;
        if self.branch.needs_migration() {
            let (_, migrated) = self.log.copy(lease, migrate()).await?;
            self.replace(lease, migrated).await?;
        }
        Ok(())
    }

    /// Replaces the log, as the journal knows it, with a copy.
    pub(crate) async fn replace(&mut self, lease: &Lease, copy: Temporary) -> Result<(), Error> {
        self.in_doubt = true;
        copy.keep_as(lease, self.log.name(), self.end).await?;
        self.catch_up().await.map(drop)
    }

    async fn write(&mut self, lease: &Lease, bytes: &[u8]) -> Result<Position, Error> {
        self.in_doubt = true;
        let earlier = std::mem::replace(&mut self.has_unanswered_write, true);
        let written = self.log.append(lease, self.end, bytes).await;
        self.has_unanswered_write = match &written {
            // The log has moved on from where any earlier write expects it to end.
            Ok(_) | Err(Error::Storage(storage::Error::Conflict { .. })) => false,
            Err(Error::Storage(storage::Error::Unavailable { .. })) => true,
            Err(_) => earlier,
        };
        written
    }
}
