//! Leases, which are rows that name a living [holder](super::holder).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use turnkeep_session_store::{AgentId, SessionKey};

use super::database::{Database, key_at, key_bytes, random_id};
use super::failure::Attempt;
use super::holder::{self, Holder};
use super::rows;
use super::worker::{Flush, Job, Jobs};
use crate::queue::{Deadline, KeyQueue, Ticket};
use crate::{Error, Hold, Lease, LeaseRequest};

const FIND: &str = "SELECT holder, token FROM turnkeep_leases WHERE agent = ? AND key = ?";
const PUT: &str = "INSERT OR REPLACE INTO turnkeep_leases VALUES (?, ?, ?, ?)";
const DELETE: &str = "DELETE FROM turnkeep_leases WHERE agent = ? AND key = ? AND token = ?";

const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// How long a release waits for readers, to clear the WAL of what its lease erased. A turn's
/// maintenance releases too, and must not wait for a backup.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// One handle's leases.
#[derive(Debug, Default)]
pub(super) struct Leases {
    queue: KeyQueue,
    /// Taken with the first lease, so a handle that only reads has none.
    holder: Mutex<Option<Holder>>,
    /// Whether the leases of the last process with the holder's number are known to have gone.
    has_joined: AtomicBool,
    /// How many logs have been removed under a lease, as an erase removes them.
    erased_logs: AtomicU64,
}

/// The state of one lease, which its writes in flight share.
#[derive(Debug)]
pub(super) struct Grant {
    leases: Arc<Leases>,
    agent: AgentId,
    key: SessionKey,
    pub(super) token: i64,
    /// How long a write waits for another process's.
    pub(super) timeout: Option<Duration>,
    erased_logs_before: u64,
    has_deleted: AtomicBool,
    has_erased: AtomicBool,
}

/// The guard of a lease. Its release is queued behind its writes, so none can land after it.
#[derive(Debug)]
pub(super) struct Guard {
    pub(super) grant: Arc<Grant>,
    jobs: Jobs,
    ticket: Mutex<Option<Ticket>>,
}

impl Hold for Guard {}

impl Leases {
    pub(super) async fn acquire(
        self: &Arc<Self>,
        jobs: &Jobs,
        request: LeaseRequest<'_>,
    ) -> Result<Lease, Error> {
        let deadline = Deadline::after(request.timeout());
        let ticket = self.queue.acquire(&request).await?;
        let grant = Arc::new(Grant {
            leases: Arc::clone(self),
            agent: request.agent().clone(),
            key: request.key().clone(),
            token: random_id(),
            timeout: request.settings().acquire_timeout(),
            erased_logs_before: self.erased_logs.load(Relaxed),
            has_deleted: AtomicBool::new(false),
            has_erased: AtomicBool::new(false),
        });
        // Made first, so that a future that is dropped gives back what it may have been granted.
        let guard = Guard { grant, jobs: jobs.clone(), ticket: Mutex::new(Some(ticket)) };
        if !self.has_joined.load(Relaxed) {
            let leases = Arc::clone(self);
            jobs.run(Job::write(guard.grant.timeout), move |db, _| leases.join(db)).await?;
            self.has_joined.store(true, Relaxed);
        }
        loop {
            let grant = Arc::clone(&guard.grant);
            if jobs.run(Job::write(grant.timeout), move |db, _| grant.try_claim(db)).await? {
                return Ok(Lease::new(request.agent().clone(), request.key().clone(), guard));
            }
            if !deadline.pause(RETRY_INTERVAL).await {
                return Err(deadline.busy(format!("session {}", request.key())));
            }
        }
    }

    /// Returns the state of `lease`, or fails unless this handle granted it for `agent`.
    pub(super) fn grant(
        self: &Arc<Self>,
        lease: &Lease,
        agent: &AgentId,
    ) -> Result<Arc<Grant>, Error> {
        let grant = lease.hold::<Guard>().map(|guard| &guard.grant);
        let own = grant.filter(|grant| Arc::ptr_eq(&grant.leases, self) && grant.agent == *agent);
        own.cloned().ok_or_else(|| Error::LeaseLost { key: lease.key().clone() })
    }

    /// Becomes a holder, and ends the leases of the last process that had the same number.
    fn join(&self, db: &Database) -> Attempt<()> {
        let mut holder = self.holder.lock();
        if !self.has_joined.load(Relaxed) {
            let own = holder.take().map_or_else(|| Holder::take(&db.path), Ok)?;
            db.execute(
                "DELETE FROM turnkeep_leases WHERE holder = ?",
                [holder.insert(own).number],
            )?;
        }
        Ok(())
    }

    fn number(&self) -> Option<i64> {
        self.holder.lock().as_ref().map(|holder| holder.number)
    }
}

impl Grant {
    /// Fails unless the lease is still held. Each write does this in its own transaction.
    pub(super) fn check(&self, db: &Database) -> Attempt<()> {
        match self.find(db)? {
            Some((_, token)) if token == self.token => Ok(()),
            _ => Err(Error::LeaseLost { key: self.key.clone() }.into()),
        }
    }

    /// Notes that text has been deleted, so the lease's syncs and its release clear the WAL.
    pub(super) fn note_deletion(&self) {
        self.has_deleted.store(true, Relaxed);
    }

    /// Notes the removal of a log, after which the keys of removed rows must go too.
    pub(super) fn note_erasure(&self) {
        self.note_deletion();
        self.has_erased.store(true, Relaxed);
        self.leases.erased_logs.fetch_add(1, Relaxed);
    }

    /// Returns the flush that makes all the lease's writes final.
    pub(super) fn full_flush(&self) -> Flush {
        match self.has_deleted.load(Relaxed) {
            true => Flush::Scrub(Deadline::after(self.timeout)),
            false => Flush::Sync,
        }
    }

    fn find(&self, db: &Database) -> Attempt<Option<(i64, i64)>> {
        db.first(FIND, (self.agent.as_str(), key_bytes(&self.key)))
    }

    fn try_claim(&self, db: &Database) -> Attempt<bool> {
        let own = self.leases.number();
        // The ticket keeps this handle's other callers out, so a lease of its own is a leftover.
        if let Some((holder, _)) = self.find(db)?
            && Some(holder) != own
            && holder::is_alive(&db.path, holder)?
        {
            return Ok(false);
        }
        db.execute(PUT, (self.agent.as_str(), key_bytes(&self.key), own, self.token))?;
        Ok(true)
    }

    fn end(&self, db: &Database, flush: &mut Flush) -> Attempt<()> {
        db.execute(DELETE, (self.agent.as_str(), key_bytes(&self.key), self.token))?;
        // An erase removes logs under one lease, while it holds others on the keys that it erases.
        let is_key_erased = self.leases.erased_logs.load(Relaxed) != self.erased_logs_before
            && !rows::exists(db, &self.agent, &self.key)?;
        if is_key_erased {
            forget_ended_leases(db)?;
        }
        if self.has_erased.load(Relaxed) {
            rows::forget_removed_keys(db)?;
        }
        if is_key_erased || self.has_deleted.load(Relaxed) {
            *flush = Flush::Scrub(Deadline::after(Some(RELEASE_PATIENCE)));
        }
        Ok(())
    }
}

/// Writes the table anew without the leases of the dead, since its free space may hold any key.
fn forget_ended_leases(db: &Database) -> Attempt<()> {
    let leases = db.all("SELECT agent, key, holder, token FROM turnkeep_leases", [], |lease| {
        let (agent, holder): (String, i64) = (lease.get(0)?, lease.get(2)?);
        let kept = (agent, key_at(lease, 1)?, holder, lease.get::<_, i64>(3)?);
        Ok(holder::is_alive(&db.path, holder).unwrap_or(true).then_some(kept))
    })?;
    db.execute("DELETE FROM turnkeep_leases", [])?;
    for (agent, key, holder, token) in leases.into_iter().flatten() {
        db.execute(PUT, (agent, key_bytes(&key), holder, token))?;
    }
    Ok(())
}

impl Guard {
    /// Queues the release, which goes ahead whether or not it is awaited. Later calls return `None`.
    pub(super) fn release(&self) -> Option<impl Future<Output = Result<(), Error>> + use<>> {
        let ticket = self.ticket.lock().take()?;
        let (grant, job) = (Arc::clone(&self.grant), Job::write(self.grant.timeout).insisting());
        let released = self.jobs.run(job, move |db, flush| grant.end(db, flush));
        // The next holder's claim is queued behind the release.
        drop(ticket);
        Some(released)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.release();
    }
}
