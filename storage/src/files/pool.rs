//! Runs file work away from the host's executor.
//!
//! Waking a thread takes several times as long as an append, and a turn's file operations come in
//! quick runs. So one thread stands by for a moment after its job, and a caller that finds it there
//! polls for a moment before it goes to sleep.

use std::time::{Duration, Instant};

use async_channel::Receiver;
use async_lock::Semaphore;
use futures_lite::future;
use parking_lot::Mutex;

use crate::Error;
use crate::queue::Deadline;

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// About what putting a thread to sleep and waking it costs, so waiting in vain at most doubles that.
const MOMENT: Duration = Duration::from_micros(100);

/// How long a thread that is standing by on another core takes to notice a job.
const TAKE_UP: Duration = Duration::from_micros(5);

/// Each job has a few files open, so this bounds the descriptors as well as the threads.
static JOBS: Semaphore = Semaphore::new(64);

static STANDBY: Mutex<Standby> = Mutex::new(Standby::Nobody);

enum Standby {
    Nobody,
    Waiting,
    Given(Work),
}

/// Does a job and returns the step that delivers its result, so that the thread can be standing by
/// before the caller comes back with the next.
type Work = Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>;

/// A job that runs to its end whether or not anybody waits for it.
pub(super) struct Started<T> {
    outcome: Receiver<Result<T, Error>>,
    is_imminent: bool,
}

/// Runs `job` on another thread, when there is room for it.
pub(super) async fn run<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let permit = JOBS.acquire().await;
    let started = start(move || {
        let _permit = permit;
        job()
    });
    started.outcome().await
}

/// Starts `job` on another thread at once.
pub(super) fn start<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Started<T> {
    let (reply, outcome) = async_channel::bounded(1);
    let work: Work = Box::new(move || {
        let result = job();
        Box::new(move || drop(reply.try_send(result)))
    });
    let mut standby = STANDBY.lock();
    let is_imminent = matches!(*standby, Standby::Waiting);
    if is_imminent {
        *standby = Standby::Given(work);
    } else {
        drop(standby);
        blocking::unblock(move || serve(work)).detach();
    }
    Started { outcome, is_imminent }
}

impl<T> Started<T> {
    pub(super) async fn outcome(self) -> Result<T, Error> {
        let since = Instant::now();
        while self.is_imminent && self.outcome.is_empty() && is_worth_polling(since.elapsed()) {
            future::yield_now().await;
        }
        let stopped = |_| Error::Unavailable { reason: "a file operation was cut short".into() };
        self.outcome.recv().await.map_err(stopped)?
    }
}

/// A thread that is slow to take up its job is not running, and may need the caller's core.
fn is_worth_polling(waited: Duration) -> bool {
    waited < TAKE_UP || (waited < MOMENT && !matches!(*STANDBY.lock(), Standby::Given(_)))
}

fn serve(first: Work) {
    let mut next = Some(first);
    while let Some(work) = next {
        let deliver = work();
        let stands_by = begin_standby();
        deliver();
        next = stands_by.then(stand_by).flatten();
    }
}

/// Returns false if another thread is standing by already.
fn begin_standby() -> bool {
    let mut standby = STANDBY.lock();
    let is_vacant = matches!(*standby, Standby::Nobody);
    if is_vacant {
        *standby = Standby::Waiting;
    }
    is_vacant
}

fn stand_by() -> Option<Work> {
    let since = Instant::now();
    while matches!(*STANDBY.lock(), Standby::Waiting) && since.elapsed() < MOMENT {
        std::thread::yield_now();
    }
    match std::mem::replace(&mut *STANDBY.lock(), Standby::Nobody) {
        Standby::Given(work) => Some(work),
        Standby::Nobody | Standby::Waiting => None,
    }
}

/// Runs `job` again for as long as it finds something busy, until the deadline.
/// No thread is held between attempts.
pub(super) async fn retry<T, Job>(deadline: Deadline, mut job: Job) -> Result<T, Error>
where
    T: Send + 'static,
    Job: FnMut() -> Result<T, Error> + Send + 'static,
{
    loop {
        let outcome;
        (outcome, job) = run(move || Ok((job(), job))).await?;
        let Err(Error::Busy { what, .. }) = outcome else { return outcome };
        if !deadline.pause(RETRY_INTERVAL).await {
            return Err(deadline.busy(what));
        }
    }
}

/// What a job for [`retry`] returns when another writer is in its way.
pub(super) fn busy(what: impl ToString) -> Error {
    Error::Busy { what: what.to_string(), waited: Duration::ZERO }
}
