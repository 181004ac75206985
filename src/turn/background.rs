//! The background work that a turn hands to its host.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;

use crate::Error;
use crate::summaries::BackgroundHabit;

/// The boxed future inside a [`Background`].
type Work = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

/// A future that writes a session's next summary or runs its engine's maintenance, to spawn on the
/// host's executor.
///
/// It may be dropped at any time, and the work is then done inside a later turn. Its error is for
/// the log alone.
///
/// A summary is written from a snapshot with no lease held, and any replica commits it when the
/// compaction is due.
///
/// | If | Then |
/// | --- | --- |
/// | The host never asks for the work, or drops it | Turns compact for themselves. turnkeep goes by what the host last did in this process. |
/// | The summariser fails | The next turn hands the work out again. `extractiveFallback` serves only a turn that cannot wait. |
/// | A pin changes, an entry is excluded, the history is rewritten or the window changes | The summary is void, and is written again. |
/// | Another replica is writing it | The row says so, and none is started. A prompt that does not fit cannot join that run, so its turn writes its own. |
/// | The session is reset or erased | The summary is void, and its run ends within about a second. |
#[must_use = "a future does nothing unless it is spawned or awaited"]
pub struct Background {
    // The mutex is never locked: it makes a report that holds the future `Sync`.
    work: Mutex<Work>,
    /// Where to note whether the host runs a summary or drops it, until the work is done.
    habit: Option<Arc<BackgroundHabit>>,
}

impl Background {
    pub(super) fn new(
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
        habit: Option<Arc<BackgroundHabit>>,
    ) -> Self {
        Self { work: Mutex::new(Box::pin(work)), habit }
    }
}

impl Future for Background {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.habit.iter().for_each(|habit| habit.note(true));
        let outcome = ready!(self.work.get_mut().as_mut().poll(context));
        self.habit = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.habit.iter().for_each(|habit| habit.note(false));
    }
}

impl fmt::Debug for Background {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Background").finish_non_exhaustive()
    }
}
