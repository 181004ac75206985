//! Syncs of the write-ahead log, which commits share, and the checkpoint that empties it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::database::Database;
use super::failure::Attempt;
use super::worker::Job;
use crate::Error;
use crate::files::disk::{self, At};

/// How long one checkpoint keeps writers out while it waits for readers to end.
const READER_PATIENCE: Duration = Duration::from_millis(5);

/// The write-ahead log, and the commits that wait for it to reach the disk.
///
/// SQLite would sync while it held the write lock. Doing it here lets the next commits go ahead
/// meanwhile, and then share one sync.
#[derive(Debug)]
pub(super) struct Wal {
    path: PathBuf,
    /// SQLite has no lock on this file that closing it could drop, and keeps the file for as long
    /// as any connection is open.
    file: OnceLock<File>,
    /// `None` while no thread is syncing.
    waiting: Mutex<Option<Vec<Job>>>,
    /// The system may drop the bytes that it failed to write, and report success the next time.
    /// Every later commit depends on them, until a checkpoint has emptied the log.
    failure: Mutex<Option<Error>>,
}

impl Wal {
    pub(super) fn of(database: &Path) -> Self {
        let path = disk::with_suffix(database, "-wal");
        Self { path, file: OnceLock::new(), waiting: Mutex::default(), failure: Mutex::default() }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.lock().is_some()
    }

    /// Answers the jobs after a sync: on this thread if it `is_idle`, which saves waking another.
    pub(super) fn sync_for(self: &Arc<Self>, jobs: Vec<Job>, is_idle: bool) {
        if jobs.is_empty() {
            return;
        }
        let mut waiting = self.waiting.lock();
        let is_running = waiting.is_some();
        waiting.get_or_insert_default().extend(jobs);
        drop(waiting);
        match (is_running, is_idle) {
            (true, _) => {}
            (false, true) => self.drain(),
            (false, false) => {
                let wal = Arc::clone(self);
                blocking::unblock(move || wal.drain()).detach();
            }
        }
    }

    /// Moves the log into the database and cuts it to nothing. Returns false if another connection
    /// is still using it.
    pub(super) fn empty(&self, db: &Database) -> Attempt<bool> {
        db.connection.busy_timeout(READER_PATIENCE)?;
        let outcome = db.first::<(bool,)>("PRAGMA wal_checkpoint(TRUNCATE)", []);
        db.connection.busy_timeout(Duration::ZERO)?;
        if outcome? != Some((false,)) {
            return Ok(false);
        }
        *self.failure.lock() = None;
        // Or a power cut could bring the old content back.
        self.sync()?;
        Ok(true)
    }

    fn drain(&self) {
        loop {
            let mut waiting = self.waiting.lock();
            let jobs = waiting.replace(Vec::new()).unwrap_or_default();
            if jobs.is_empty() {
                return *waiting = None;
            }
            drop(waiting);
            let failure = self.sync().err();
            jobs.into_iter().for_each(|job| job.answer(failure.clone()));
        }
    }

    fn sync(&self) -> Result<(), Error> {
        self.failure.lock().clone().map_or(Ok(()), Err)?;
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let file = disk::private().open(&self.path).at(&self.path)?;
                self.file.get_or_init(|| file)
            }
        };
        file.sync_data().at(&self.path).inspect_err(|error| {
            *self.failure.lock() = Some(error.clone());
        })
    }
}
