//! The in-process queue for each session key, and deadlines for waiting.

use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future;
use futures_timer::Delay;
use parking_lot::Mutex;
use turnkeep_session_store::{AgentId, SessionKey};

use crate::{Error, LeaseRequest};

/// A fair async mutex for each key: writers get it strictly in the order in which they asked.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyQueue(Arc<Mutex<Lines>>);

/// The waiting lines of the keys that are held. The lowest number in a line holds the key.
#[derive(Debug, Default)]
struct Lines {
    by_key: HashMap<(AgentId, SessionKey), BTreeMap<u64, Option<Waker>>>,
    issued: u64,
}

/// A place in a key's line. Dropping it lets those behind move up.
#[derive(Debug)]
pub(crate) struct Ticket {
    queue: KeyQueue,
    key: (AgentId, SessionKey),
    number: u64,
}

impl KeyQueue {
    /// Waits until the key is the caller's, or fails as busy when the request's timeout passes.
    pub(crate) async fn acquire(&self, request: &LeaseRequest<'_>) -> Result<Ticket, Error> {
        let deadline = Deadline::after(request.timeout());
        let ticket = self.join((request.agent().clone(), request.key().clone()));
        let first = poll_fn(|context| ticket.poll_first(context).map(|()| true));
        let too_late = async {
            deadline.passed().await;
            false
        };
        if future::or(first, too_late).await {
            Ok(ticket)
        } else {
            Err(deadline.busy(format!("session {}", request.key())))
        }
    }

    /// Returns the agent's keys that somebody in this process holds.
    pub(crate) fn held(&self, agent: &AgentId) -> Vec<SessionKey> {
        let lines = self.0.lock();
        let keys = lines.by_key.keys().filter(|(owner, _)| owner == agent);
        keys.map(|(_, key)| key.clone()).collect()
    }

    fn join(&self, key: (AgentId, SessionKey)) -> Ticket {
        let mut lines = self.0.lock();
        lines.issued += 1;
        let number = lines.issued;
        lines.by_key.entry(key.clone()).or_default().insert(number, None);
        Ticket { queue: self.clone(), key, number }
    }
}

impl Ticket {
    pub(crate) fn is_from(&self, queue: &KeyQueue) -> bool {
        Arc::ptr_eq(&self.queue.0, &queue.0)
    }

    fn poll_first(&self, context: &Context<'_>) -> Poll<()> {
        let mut lines = self.queue.0.lock();
        match lines.by_key.get_mut(&self.key) {
            Some(line) if line.keys().next() != Some(&self.number) => {
                line.insert(self.number, Some(context.waker().clone()));
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut lines = self.queue.0.lock();
        let Entry::Occupied(mut line) = lines.by_key.entry(self.key.clone()) else { return };
        let own = line.get_mut().remove(&self.number);
        let next = line.get_mut().values_mut().next().and_then(Option::take);
        if line.get().is_empty() {
            line.remove();
        }
        // Wakers run the executor's code, which may drop another ticket.
        drop(lines);
        drop(own);
        if let Some(next) = next {
            next.wake();
        }
    }
}

/// The deadline of a wait, which may be unlimited.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    started: Instant,
    timeout: Option<Duration>,
}

impl Deadline {
    /// Creates a deadline `timeout` from now, or an unlimited one for `None`.
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self { started: Instant::now(), timeout }
    }

    /// Sleeps for `step` or until the deadline. Returns false, at once, if it has passed.
    pub(crate) async fn pause(&self, step: Duration) -> bool {
        let left = self.timeout.map_or(step, |all| all.saturating_sub(self.started.elapsed()));
        if !left.is_zero() {
            Delay::new(left.min(step)).await;
        }
        !left.is_zero()
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.started.elapsed() >= timeout)
    }

    /// Returns the [`Error::Busy`] for a wait for `what` that timed out.
    pub(crate) fn busy(&self, what: String) -> Error {
        Error::Busy { what, waited: self.started.elapsed() }
    }

    /// Sleeps in steps, because a timer cannot be set for any span that a setting can hold.
    async fn passed(&self) {
        while self.pause(Duration::from_secs(3600)).await {}
    }
}
