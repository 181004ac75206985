//! Tells whether a host runs background work, so that no compaction waits for a summary in vain.

use parking_lot::Mutex;

/// What the host last did with a summary that it was handed. `None` until it first asks for one.
#[derive(Debug, Default)]
pub(crate) struct BackgroundHabit(Mutex<Option<bool>>);

impl BackgroundHabit {
    /// Notes that the host asked for background work. That counts until it is seen to run or drop some.
    pub(crate) fn note_asked(&self) {
        self.0.lock().get_or_insert(true);
    }

    pub(crate) fn note(&self, is_run: bool) {
        *self.0.lock() = Some(is_run);
    }

    pub(crate) fn runs_work(&self) -> bool {
        *self.0.lock() == Some(true)
    }
}
