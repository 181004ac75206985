//! What a host has shown about the optional steps of a turn, so that no compaction waits for one in vain.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// The host's last use of background work and of memory flushes, in this process.
#[derive(Debug, Default)]
pub(crate) struct Habits {
    /// `None` until the host has asked for background work, or dropped some.
    runs_background: Mutex<Option<bool>>,
    declines_flushes: AtomicBool,
}

impl Habits {
    /// Notes that the host asked for background work. That counts until it is seen to run or drop some.
    pub(crate) fn note_background_asked(&self) {
        self.runs_background.lock().get_or_insert(true);
    }

    pub(crate) fn note_background(&self, is_run: bool) {
        *self.runs_background.lock() = Some(is_run);
    }

    pub(crate) fn runs_background(&self) -> bool {
        *self.runs_background.lock() == Some(true)
    }

    pub(crate) fn note_flush(&self, is_declined: bool) {
        self.declines_flushes.store(is_declined, Ordering::Relaxed);
    }

    pub(crate) fn declines_flushes(&self) -> bool {
        self.declines_flushes.load(Ordering::Relaxed)
    }
}
