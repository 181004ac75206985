//! The files backend's state for one lease.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use turnkeep_session_store::SessionKey;

use super::claim::Claim;
use super::disk::{self, At};
use super::folder::Folder;
use super::lock_set::{LockSet, Writing};
use super::log_file::LogFile;
use super::{pool, watchdog};
use crate::queue::{Deadline, KeyQueue, Ticket};
use crate::{Error, Hold, LeaseRequest};

/// The claim and locks of one lease, shared with its writes in flight. The key is freed only when
/// all have dropped it, so a write whose future was dropped cannot land in the next holder's time.
#[derive(Debug)]
pub(super) struct FileLease {
    pub(super) folder: Arc<Folder>,
    key: SessionKey,
    timeout: Option<Duration>,
    /// The logs that were written, each with whether its name is new or has gone.
    unsynced: Mutex<HashMap<PathBuf, bool>>,
    /// The system may drop the bytes that it failed to write, and report success the next time.
    failed_sync: OnceLock<Error>,
    pub(super) locks: Arc<LockSet>,
    claim: OnceLock<Claim>,
    ticket: Option<Ticket>,
}

impl Hold for Arc<FileLease> {
    fn progress(&self) {
        self.locks.progress();
    }
}

impl FileLease {
    /// Claims the key against other processes, once `ticket` holds it in this one.
    pub(super) async fn begin(
        folder: Arc<Folder>,
        request: &LeaseRequest<'_>,
        ticket: Ticket,
        deadline: Deadline,
    ) -> Result<Arc<Self>, Error> {
        let file_lease = Arc::new(Self {
            folder,
            key: request.key().clone(),
            timeout: request.timeout(),
            unsynced: Mutex::default(),
            failed_sync: OnceLock::new(),
            locks: Arc::new(LockSet::new(request.settings())),
            claim: OnceLock::new(),
            ticket: Some(ticket),
        });
        let claimant = file_lease.clone();
        pool::retry(deadline, move || claimant.try_claim()).await?;
        Ok(file_lease)
    }

    fn try_claim(&self) -> Result<(), Error> {
        let claim = self.folder.claims.try_claim(self.key.as_str())?;
        let claim = claim.ok_or_else(|| Error::busy(format_args!("session {}", self.key)))?;
        self.claim.get_or_init(|| claim);
        watchdog::watch(&self.locks).at(self.folder.path())
    }

    pub(super) fn is_from(&self, queue: &KeyQueue) -> bool {
        self.ticket.as_ref().is_some_and(|ticket| ticket.is_from(queue))
    }

    /// Returns the deadline for a wait that starts now.
    pub(super) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    /// Notes progress, and fails if the claim has been removed by hand and may be another's.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.locks.progress();
        let is_held = self.claim.get().is_some_and(Claim::is_held);
        if is_held { Ok(()) } else { Err(Error::LeaseLost { key: self.key.clone() }) }
    }

    pub(super) fn begin_write(&self) -> Result<Writing<'_>, Error> {
        let writing = self.locks.begin_write();
        self.check().map(|()| writing)
    }

    pub(super) fn note_unsynced(&self, log: PathBuf, changes_folder: bool) {
        *self.unsynced.lock().entry(log).or_default() |= changes_folder;
    }

    /// Syncs each log that was appended to, and its folder, in case the log is new or was removed.
    ///
    /// If a rewrite of the store follows, that syncs the store's folder, which is soon enough for a
    /// log that an earlier writer made and may not have synced.
    pub(super) fn sync(&self, rewrite_follows: bool) -> Result<(), Error> {
        let _writing = self.begin_write()?;
        self.failed_sync.get().cloned().map_or(Ok(()), Err)?;
        let mut unsynced = self.unsynced.lock();
        for path in unsynced.keys() {
            // One that has gone was either removed or synced by its rename.
            if let Some(log) = LogFile::open(path, File::options().write(true))? {
                log.sync().map_err(|error| self.failed_sync.get_or_init(|| error).clone())?;
            }
        }
        let can_wait = |path: &Path| rewrite_follows && disk::parent(path) == self.folder.path();
        unsynced.iter_mut().for_each(|(path, is_due)| *is_due |= !can_wait(path));
        let due = unsynced.iter().filter(|(_, is_due)| **is_due);
        for folder in HashSet::<_>::from_iter(due.map(|(path, _)| disk::parent(path))) {
            disk::if_present(disk::sync_folder(folder)).at(folder)?;
        }
        // The others stay, in case the rewrite fails.
        unsynced.retain(|_, is_due| !*is_due);
        Ok(())
    }

    /// Frees the key and waits for that, unless a write in flight is left to do so.
    pub(super) async fn end(self: Arc<Self>) -> Result<(), Error> {
        match Arc::into_inner(self).and_then(|mut file_lease| file_lease.start_ending()) {
            Some(ending) => ending.await,
            None => Ok(()),
        }
    }

    /// Starts releasing the locks, the claim and the ticket, in that order. Later calls return
    /// `None`.
    fn start_ending(&mut self) -> Option<impl Future<Output = Result<(), Error>> + use<>> {
        let ticket = self.ticket.take()?;
        let (locks, claim) = (self.locks.clone(), self.claim.take()?);
        Some(pool::start(move || {
            locks.release_all();
            let ended = claim.end();
            drop(ticket);
            ended
        }))
    }
}

impl Drop for FileLease {
    fn drop(&mut self) {
        self.start_ending();
    }
}
