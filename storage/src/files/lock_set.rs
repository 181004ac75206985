//! The set of transcript locks that one writer holds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::log_lock::{self, LogLock};

use crate::{Error, LockSettings};

/// The transcript locks of one writer. Dropping it does file work.
#[derive(Debug)]
pub(super) struct LockSet {
    pub(super) settings: LockSettings,
    /// Held for the whole of a write, so that no lock is given up under it. Locks are still
    /// touched meanwhile, however slow the disk.
    writing: Mutex<()>,
    last_progress: Mutex<Instant>,
    held: Mutex<HashMap<PathBuf, LogLock>>,
}

/// A guard for one write, during which no lock is released.
pub(super) struct Writing<'a> {
    locks: &'a LockSet,
    _exclusive: MutexGuard<'a, ()>,
}

impl LockSet {
    pub(super) fn new(settings: LockSettings) -> Self {
        let last_progress = Mutex::new(Instant::now());
        Self { settings, writing: Mutex::new(()), last_progress, held: Mutex::default() }
    }

    pub(super) fn progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }

    /// Waits for the writer's earlier writes, which may have outlived their futures.
    pub(super) fn begin_write(&self) -> Writing<'_> {
        let _exclusive = self.writing.lock();
        Writing { locks: self, _exclusive }
    }

    /// Releases every lock if the writer has stalled, and otherwise touches them.
    pub(super) fn tend(&self) {
        let idle = self.writing.try_lock();
        if idle.is_some() && self.last_progress.lock().elapsed() > self.settings.max_hold() {
            self.release_all();
        }
        drop(idle);
        self.held.lock().retain(|_, lock| lock.touch());
    }

    pub(super) fn release_all(&self) {
        self.held.lock().clear();
    }
}

impl Writing<'_> {
    /// Locks `log` unless its lock is still held.
    pub(super) fn lock(&self, log: &Path) -> Result<(), Error> {
        if !log_lock::is_lockable(log) {
            return Ok(());
        }
        let mut held = self.locks.held.lock();
        if held.get(log).is_some_and(LogLock::is_held) {
            return Ok(());
        }
        held.remove(log);
        let lock = LogLock::try_acquire(log, self.locks.settings)?;
        held.insert(log.to_owned(), lock.ok_or_else(|| Error::busy(log.display()))?);
        Ok(())
    }

    /// Releases the lock of a log that has gone.
    pub(super) fn unlock(&self, log: &Path) {
        self.locks.held.lock().remove(log);
    }
}
