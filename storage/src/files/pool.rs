//! Runs file work away from the host's executor.

use std::time::Duration;

use async_lock::Semaphore;

use crate::Error;
use crate::queue::Deadline;

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The limit on concurrent jobs, which bounds open descriptors as well as threads.
static JOBS: Semaphore = Semaphore::new(64);

/// Runs `job` on another thread, when there is room for it.
pub(crate) async fn run<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let permit = JOBS.acquire().await;
    let started = start(move || {
        let _permit = permit;
        job()
    });
    started.await
}

/// Starts `job` on another thread at once. It runs to its end whether or not anybody awaits it.
pub(super) fn start<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> {
    let (reply, outcome) = async_channel::bounded(1);
    // Dropping the task itself would cancel a job that no thread has taken up yet.
    blocking::unblock(move || drop(reply.try_send(job()))).detach();
    let stopped = |_| Error::Unavailable { reason: "a file operation was cut short".into() };
    async move { outcome.recv().await.map_err(stopped)? }
}

/// Retries `job` for as long as it fails as [`Error::Busy`], until the deadline. No thread is held
/// between attempts.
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
