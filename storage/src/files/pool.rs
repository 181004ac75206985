//! Runs file work away from the host's executor.

use std::time::Duration;

use async_lock::Semaphore;

use crate::Error;
use crate::queue::Deadline;

/// Each job has a few files open, so this bounds the descriptors as well as the threads.
static JOBS: Semaphore = Semaphore::new(64);

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `job` on the blocking pool. If the future is dropped, a job that has begun runs to its end.
pub(super) async fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    let permit = JOBS.acquire().await;
    blocking::unblock(move || {
        let _permit = permit;
        job()
    })
    .await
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
        (outcome, job) = run(move || (job(), job)).await;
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
