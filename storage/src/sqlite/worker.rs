//! The thread that runs a handle's writes and short reads. Jobs that wait together share a
//! transaction.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use super::database::Database;
use super::failure::{Attempt, Failure};
use super::wal::Wal;
use crate::Error;
use crate::files::disk::At;
use crate::queue::Deadline;

/// The pause before asking for the write lock again. Another process holds it for microseconds.
const LOCK_INTERVAL: Duration = Duration::from_micros(250);
const MAX_LOCK_INTERVAL: Duration = Duration::from_millis(10);
/// The pause before another checkpoint, while a job waits for one.
const SCRUB_INTERVAL: Duration = Duration::from_millis(25);
/// The pause before another try at work that nobody waits for any more.
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
/// The most jobs in one transaction, so that the first callers go on while the rest are served.
const MAX_BATCH: usize = 32;

/// What must follow a job's commit before the job is answered.
#[derive(Clone, Copy, Debug)]
pub(super) enum Flush {
    Nothing,
    Sync,
    /// Empty the WAL, which has old copies of what was deleted. If a reader is in the way, sync it
    /// and empty it later.
    TryScrub,
    /// Empty the WAL, or fail at the deadline.
    Scrub(Deadline),
}

/// Work on the database, and the caller who waits for it.
pub(super) struct Job {
    work: Option<Box<dyn Work>>,
    is_write: bool,
    is_insistent: bool,
    flush: Flush,
    deadline: Deadline,
}

/// A job's closure and its reply, with their types erased.
trait Work: Send {
    /// Runs the closure. It is run again if its transaction is undone.
    fn run(&mut self, db: &Database, flush: &mut Flush) -> Attempt<()>;
    fn answer(&mut self, failure: Option<Error>);
}

/// The typed form of [`Work`].
struct Call<T, Closure> {
    closure: Closure,
    outcome: Option<Result<T, Error>>,
    reply: async_channel::Sender<Result<T, Error>>,
}

impl<T: Send, Closure> Work for Call<T, Closure>
where
    Closure: Fn(&Database, &mut Flush) -> Attempt<T> + Send,
{
    fn run(&mut self, db: &Database, flush: &mut Flush) -> Attempt<()> {
        *flush = Flush::Nothing;
        self.outcome = Some(match (self.closure)(db, flush) {
            Ok(value) => Ok(value),
            Err(Failure::Refused(error)) => Err(error),
            Err(failure) => return Err(failure),
        });
        Ok(())
    }

    fn answer(&mut self, failure: Option<Error>) {
        if let Some(outcome) = failure.map(Err).or(self.outcome.take()) {
            // The caller may have stopped waiting.
            let _ = self.reply.try_send(outcome);
        }
    }
}

impl Job {
    /// Creates a job that changes nothing.
    pub(super) fn read(timeout: Option<Duration>) -> Self {
        let (flush, deadline) = (Flush::Nothing, Deadline::after(timeout));
        Self { work: None, is_write: false, is_insistent: false, flush, deadline }
    }

    /// Creates a job that waits up to `timeout` for the write lock.
    pub(super) fn write(timeout: Option<Duration>) -> Self {
        Self { is_write: true, ..Self::read(timeout) }
    }

    /// Makes the job be tried again after it has failed, for as long as the handle is open.
    pub(super) fn insisting(self) -> Self {
        Self { is_insistent: true, ..self }
    }

    pub(super) fn answer(mut self, failure: Option<Error>) {
        self.reply(failure);
    }

    fn reply(&mut self, failure: Option<Error>) {
        if let Some(work) = &mut self.work {
            work.answer(failure);
        }
    }

    fn run(&mut self, db: &Database) -> Attempt<()> {
        self.work.as_mut().map_or(Ok(()), |work| work.run(db, &mut self.flush))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Job").field("is_write", &self.is_write).finish_non_exhaustive()
    }
}

/// The sending end of a worker's queue. The worker ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub(super) struct Jobs(Arc<Sender<Job>>);

impl Jobs {
    /// Queues a job at once. It runs to its end whether or not anybody awaits it.
    pub(super) fn run<T, Closure>(
        &self,
        job: Job,
        closure: Closure,
    ) -> impl Future<Output = Result<T, Error>> + use<T, Closure>
    where
        T: Send + 'static,
        Closure: Fn(&Database, &mut Flush) -> Attempt<T> + Send + 'static,
    {
        let (reply, outcome) = async_channel::bounded(1);
        let work: Box<dyn Work> = Box::new(Call { closure, outcome: None, reply });
        // If the worker has gone, the job is dropped, and with it the reply's sender.
        let _ = self.0.send(Job { work: Some(work), ..job });
        let stopped = |_| Error::Unavailable { reason: "the database's thread has stopped".into() };
        async move { outcome.recv().await.map_err(stopped)? }
    }
}

/// The owner of a worker. Dropping it closes the database, unless a lease still needs it.
#[derive(Debug)]
pub(super) struct WorkerThread {
    pub(super) jobs: Jobs,
    thread: Option<JoinHandle<()>>,
}

impl WorkerThread {
    pub(super) fn start(db: Database) -> Result<Self, Error> {
        let path = Arc::clone(&db.path);
        // The worker does its own waiting, so that it can serve reads meanwhile.
        db.connection.busy_timeout(Duration::ZERO).map_err(|e| Failure::from(e).about(&path))?;
        let (sender, queue) = mpsc::channel();
        let jobs = Jobs(Arc::new(sender));
        let worker = Worker {
            wal: Arc::new(Wal::of(&path)),
            db,
            senders: Arc::downgrade(&jobs.0),
            blocked: Vec::new(),
            lock_interval: LOCK_INTERVAL,
            chores: Vec::new(),
            chores_due: Instant::now(),
            scrub_due: None,
            scrubbing: Vec::new(),
        };
        let builder = thread::Builder::new().name("turnkeep-sqlite".into());
        Ok(Self { jobs, thread: Some(builder.spawn(move || worker.serve(&queue)).at(&path)?) })
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        let Jobs(sender) = mem::replace(&mut self.jobs, Jobs(Arc::new(mpsc::channel().0)));
        let was_last = Arc::into_inner(sender).is_some();
        // A waker can drop a task, and so the handle, on the worker itself.
        let thread = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        if let Some(thread) = thread.filter(|_| was_last) {
            let _ = thread.join();
        }
    }
}

/// The state of the worker's thread.
struct Worker {
    // Declared first, so that it is closed before SQLite deletes the file.
    wal: Arc<Wal>,
    db: Database,
    /// The handle has one sender, and each lease another.
    senders: std::sync::Weak<Sender<Job>>,
    /// Jobs that wait for another process's lock, in the order in which they came.
    blocked: Vec<Job>,
    lock_interval: Duration,
    /// Insistent jobs that have failed.
    chores: Vec<Job>,
    chores_due: Instant,
    /// When to try next, while the WAL holds text that was deleted.
    scrub_due: Option<Instant>,
    scrubbing: Vec<Job>,
}

impl Worker {
    fn serve(mut self, queue: &Receiver<Job>) {
        loop {
            let next = match self.next_wake() {
                Some(at) => queue.recv_timeout(at.saturating_duration_since(Instant::now())),
                None => queue.recv().map_err(RecvTimeoutError::from),
            };
            let is_closed = matches!(next, Err(RecvTimeoutError::Disconnected));
            let mut batch = mem::take(&mut self.blocked);
            if !self.chores.is_empty() && self.chores_due <= Instant::now() {
                batch.append(&mut self.chores);
            }
            batch.extend(next.into_iter().chain(queue.try_iter()).take(MAX_BATCH));
            self.run(batch);
            self.scrub_if_due();
            if is_closed {
                return;
            }
        }
    }

    fn next_wake(&self) -> Option<Instant> {
        let lock = (!self.blocked.is_empty()).then(|| Instant::now() + self.lock_interval);
        let chores = (!self.chores.is_empty()).then_some(self.chores_due);
        [lock, chores, self.scrub_due].into_iter().flatten().min()
    }

    fn run(&mut self, mut batch: Vec<Job>) {
        if batch.is_empty() {
            return;
        }
        let writes = batch.iter().any(|job| job.is_write);
        let (db, begin) = (&self.db, if writes { "BEGIN IMMEDIATE" } else { "BEGIN" });
        match db.transaction(begin, || batch.iter_mut().try_for_each(|job| job.run(db))) {
            Ok(()) => {
                if writes {
                    self.lock_interval = LOCK_INTERVAL;
                }
                self.finish(batch);
            }
            Err(failure) if failure.is_busy() => {
                let reads = batch.extract_if(.., |job| writes && !job.is_write).collect();
                self.block(batch);
                self.run(reads);
            }
            // One job's failure, such as an append that the disk has no room for, is its own.
            Err(_) if batch.len() > 1 => {
                for job in batch {
                    match job.is_write && !self.blocked.is_empty() {
                        true => self.blocked.push(job),
                        false => self.run(vec![job]),
                    }
                }
            }
            Err(failure) => {
                let error = failure.about(&self.db.path);
                if writes && matches!(error, Error::Io { .. }) {
                    // The WAL may be what has filled the disk.
                    let _ = self.wal.empty(&self.db);
                }
                batch.into_iter().for_each(|job| self.fail(job, error.clone()));
            }
        }
    }

    fn block(&mut self, jobs: Vec<Job>) {
        self.lock_interval = self.lock_interval.mul_f32(1.1).min(MAX_LOCK_INTERVAL);
        for job in jobs {
            if job.deadline.has_passed() {
                let busy = job.deadline.busy(self.db.path.display().to_string());
                self.fail(job, busy);
            } else {
                self.blocked.push(job);
            }
        }
    }

    fn fail(&mut self, mut job: Job, error: Error) {
        job.reply(Some(error));
        if job.is_insistent {
            self.chores_due = Instant::now() + CHORE_INTERVAL;
            self.chores.push(job);
        }
    }

    /// Answers the jobs of a transaction that has committed, each after its flush.
    fn finish(&mut self, batch: Vec<Job>) {
        let mut syncing = Vec::new();
        for job in batch {
            match job.flush {
                Flush::Nothing => job.answer(None),
                Flush::Sync if !self.wal.has_failed() => syncing.push(job),
                Flush::Sync | Flush::TryScrub | Flush::Scrub(_) => {
                    self.scrub_due = Some(Instant::now());
                    self.scrubbing.push(job);
                }
            }
        }
        self.wal.sync_for(syncing, self.senders.strong_count() <= 2);
    }

    fn scrub_if_due(&mut self) {
        if self.scrub_due.is_none_or(|due| due > Instant::now()) {
            return;
        }
        let outcome = match self.wal.empty(&self.db) {
            Err(failure) if failure.is_busy() => Ok(false),
            outcome => outcome.map_err(|failure| failure.about(&self.db.path)),
        };
        let mut syncing = Vec::new();
        for job in mem::take(&mut self.scrubbing) {
            match (&outcome, job.flush) {
                (Ok(true), _) => job.answer(None),
                (Err(error), Flush::Scrub(_)) => job.answer(Some(error.clone())),
                (Ok(false), Flush::Scrub(deadline)) if deadline.has_passed() => {
                    let path = self.db.path.display();
                    let what = format!("the WAL of {path}, which still has deleted text,");
                    job.answer(Some(deadline.busy(what)));
                }
                (Ok(false), Flush::Scrub(_)) => self.scrubbing.push(job),
                _ => syncing.push(job),
            }
        }
        self.wal.sync_for(syncing, false);
        let pause = if self.scrubbing.is_empty() { CHORE_INTERVAL } else { SCRUB_INTERVAL };
        self.scrub_due = (!matches!(outcome, Ok(true))).then(|| Instant::now() + pause);
    }
}
