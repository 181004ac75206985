//! Group commit for a store: swaps that wait together share one write.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use async_channel::Sender;
use parking_lot::Mutex;

use super::file_lease::FileLease;
use super::folder::Folder;
use super::store::Store;
use crate::queue::Deadline;
use crate::{Durability, Error, LockSettings, RowChange, RowVersion, SwapRows};

/// Another process holds the store's lock for one write, which takes milliseconds.
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// The result of one swap.
type Outcome = Result<Vec<Option<RowVersion>>, Error>;

/// The swaps that wait for the next write, or `None` while no thread is writing.
#[derive(Debug, Default)]
pub(super) struct CommitQueue(Mutex<Option<Vec<Swap>>>);

/// A queued swap, with the channel for its result.
#[derive(Debug)]
struct Swap {
    changes: Vec<RowChange>,
    durability: Durability,
    is_provisional: bool,
    fence: Option<Arc<FileLease>>,
    deadline: Deadline,
    reply: Sender<Outcome>,
}

impl Folder {
    /// Queues a swap, and waits for the write that it is part of.
    pub(super) async fn swap_rows(
        self: Arc<Self>,
        request: &SwapRows<'_>,
        fence: Option<Arc<FileLease>>,
    ) -> Outcome {
        if request.changes().is_empty() {
            return Ok(Vec::new());
        }
        // A lease that would not wait for its key still waits the moment that a write takes.
        let settings =
            fence.as_ref().map_or_else(LockSettings::default, |fence| fence.locks.settings);
        let deadline = Deadline::after(settings.acquire_timeout());
        let (changes, durability) = (request.changes().to_vec(), request.durability());
        let is_provisional = request.is_provisional();
        let (reply, outcome) = async_channel::bounded(1);
        if self.commits.push(Swap { changes, durability, is_provisional, fence, deadline, reply }) {
            blocking::unblock(move || self.commits.drain(&self.store)).detach();
        }
        let stopped = |_| Error::Unavailable { reason: "the store's writer has stopped".into() };
        outcome.recv().await.map_err(stopped)?
    }
}

impl CommitQueue {
    /// Queues a swap, and returns true if a writer thread must be started.
    fn push(&self, swap: Swap) -> bool {
        let mut waiting = self.0.lock();
        let was_idle = waiting.is_none();
        waiting.get_or_insert_default().push(swap);
        was_idle
    }

    fn drain(&self, store: &Store) {
        while self.0.lock().take_if(|waiting| waiting.is_empty()).is_none() {
            match store.try_lock() {
                Ok(Some(lock)) => {
                    let batch = self.take(|_| true);
                    let outcomes = commit(store, &batch);
                    drop(lock);
                    batch
                        .into_iter()
                        .zip(outcomes)
                        .for_each(|(swap, outcome)| swap.answer(outcome));
                }
                Ok(None) => {
                    for swap in
                        self.take(|swap| swap.deadline.has_passed() || swap.reply.is_closed())
                    {
                        let busy = swap.deadline.busy(store.path().display().to_string());
                        swap.answer(Err(busy));
                    }
                    thread::sleep(RETRY_INTERVAL);
                }
                Err(error) => {
                    self.take(|_| true).into_iter().for_each(|swap| swap.answer(Err(error.clone())))
                }
            }
        }
    }

    fn take(&self, is_due: impl Fn(&Swap) -> bool) -> Vec<Swap> {
        self.0.lock().get_or_insert_default().extract_if(.., |swap| is_due(swap)).collect()
    }
}

fn commit(store: &Store, batch: &[Swap]) -> Vec<Outcome> {
    let durability = batch.iter().map(|swap| swap.durability).max().unwrap_or(Durability::Power);
    let written = store.update(durability, |contents| {
        let outcomes = batch.iter().map(|swap| {
            swap.fence.as_deref().map(FileLease::check).transpose()?;
            store.swap(contents, &swap.changes, swap.is_provisional)
        });
        outcomes.collect()
    });
    written.unwrap_or_else(|error| vec![Err(error); batch.len()])
}

impl Swap {
    fn answer(self, outcome: Outcome) {
        // First, so that the caller finds itself the lease's only owner when it wakes.
        drop(self.fence);
        // The caller may have stopped waiting.
        let _ = self.reply.try_send(outcome);
    }
}
