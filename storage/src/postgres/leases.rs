//! Leases that expire by the database's clock.
//!
//! Writers in one process queue here, so only the first of them asks the database. Each lease has a
//! random token, and the statement that writes also checks that the token still holds the key.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use tokio_postgres::Row;
use turnkeep_session_store::{AgentId, SessionKey};

use super::connections::Connections;
use super::database::{Database, answer, key_at, key_bytes, random_id};
use super::failure::{Failure, Refusal};
use super::statement::{Values, values};
use crate::queue::{Deadline, KeyQueue, Ticket};
use crate::{Error, Hold, Lease, LeaseRequest};

const ACQUIRE: &str = "SELECT turnkeep_acquire($1, $2, $3, $4)";
const RELEASE: &str = "SELECT turnkeep_release($1, $2, $3)";
/// An expired lease stays expired: cleanup may have acted on its session in the meantime.
const RENEW: &str =
    "UPDATE turnkeep_leases SET expires_at = clock_timestamp() + make_interval(secs => $2)
    WHERE token = ANY($1) AND expires_at > clock_timestamp()";
const LEASED: &str =
    "SELECT key FROM turnkeep_leases WHERE agent = $1 AND expires_at > statement_timestamp()";

const FIRST_POLL: Duration = Duration::from_millis(5);
/// Well within the second for which the database keeps a waiter's place.
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// The random id of one lease, which fences its writes.
type Token = Vec<u8>;
/// The tokens to keep renewing.
type Granted = Arc<Mutex<HashSet<Token>>>;

/// This process's leases: their queue, and the tokens that it renews.
#[derive(Clone)]
pub(super) struct Leases {
    database: Arc<Database>,
    queue: KeyQueue,
    granted: Granted,
}

/// A token's lease, or its place in line for one. Calls in flight share it, so it is given up only
/// when they have ended.
struct Claim {
    leases: Leases,
    agent: String,
    key: Vec<u8>,
    token: Token,
    /// Set once the lease is granted.
    ticket: Mutex<Option<Ticket>>,
    /// Nothing is sent: the channel closes when the claim has been given up.
    ended: watch::Sender<()>,
}

/// The guard of a granted lease.
struct Held(Arc<Claim>);

impl Hold for Held {}

impl fmt::Debug for Held {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Held").finish_non_exhaustive()
    }
}

impl Leases {
    pub(super) fn start(database: Arc<Database>) -> Self {
        let granted = Granted::default();
        let renewal = keep_renewing(
            database.renewals.clone(),
            Arc::clone(&granted),
            database.settings.lease_ttl,
        );
        database.tasks.spawn(renewal);
        Self { database, queue: KeyQueue::default(), granted }
    }

    pub(super) async fn acquire(&self, request: LeaseRequest<'_>) -> Result<Lease, Error> {
        let deadline = Deadline::after(request.timeout());
        let ticket = self.queue.acquire(&request).await?;
        let claim = Arc::new(Claim {
            leases: self.clone(),
            agent: request.agent().as_str().to_owned(),
            key: key_bytes(request.key()),
            token: random_id(),
            ticket: Mutex::default(),
            ended: watch::Sender::default(),
        });
        let mut pause = FIRST_POLL;
        while !self.ask(&claim).await? {
            if !deadline.pause(pause).await {
                let busy = deadline.busy(format!("session {}", request.key()));
                give_up(claim).await;
                return Err(busy);
            }
            pause = LONGEST_POLL.min(pause * 2);
        }
        *claim.ticket.lock() = Some(ticket);
        self.granted.lock().insert(claim.token.clone());
        Ok(Lease::new(request.agent().clone(), request.key().clone(), Held(claim)))
    }

    async fn ask(&self, claim: &Arc<Claim>) -> Result<bool, Error> {
        let ttl = self.database.settings.lease_ttl.as_secs_f64();
        let values = values![claim.agent.clone(), claim.key.clone(), claim.token.clone(), ttl];
        let outcome = self.database.query_keeping(ACQUIRE, values, Arc::clone(claim)).await;
        answer(&outcome.map_err(Failure::into_error)?)
    }

    pub(super) async fn leased(&self, agent: &AgentId) -> Result<Vec<SessionKey>, Error> {
        let rows = self.database.query(LEASED, values![agent.as_str().to_owned()]).await?;
        rows.iter().map(|row| key_at(row, 0)).collect()
    }
}

pub(super) async fn release(lease: Lease) -> Result<(), Error> {
    let claim = lease.hold().map(|Held(claim)| Arc::clone(claim));
    drop(lease);
    if let Some(claim) = claim {
        give_up(claim).await;
    }
    Ok(())
}

async fn give_up(claim: Arc<Claim>) {
    let mut ended = claim.ended.subscribe();
    drop(claim);
    while ended.changed().await.is_ok() {}
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.leases.granted.lock().remove(&self.token);
        let database = Arc::clone(&self.leases.database);
        let values = values![self.agent.clone(), self.key.clone(), self.token.clone()];
        let (ticket, ended) = (self.ticket.get_mut().take(), self.ended.clone());
        self.leases.database.tasks.spawn(async move {
            if let Err(failure) = database.calls.query(RELEASE, values).await {
                tracing::warn!(error = %failure.into_error(), "a lease was not released, and is left to expire");
            }
            drop(ticket);
            drop(ended);
        });
    }
}

/// Renews all of the process's leases, in one statement a round, until the runtime stops.
async fn keep_renewing(connections: Connections, granted: Granted, ttl: Duration) {
    let mut ticks = interval(ttl / 4);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let tokens: Vec<Token> = granted.lock().iter().cloned().collect();
        if !tokens.is_empty()
            && let Err(failure) = connections.query(RENEW, values![tokens, ttl.as_secs_f64()]).await
        {
            tracing::warn!(error = %failure.into_error(), "leases were not renewed");
        }
    }
}

/// The fencing token of one write, or none for a write without a lease.
pub(super) struct Fence<'a>(Option<(&'a SessionKey, &'a Arc<Claim>)>);

impl<'a> Fence<'a> {
    pub(super) fn new(lease: Option<&'a Lease>) -> Result<Self, Error> {
        let Some(lease) = lease else { return Ok(Self(None)) };
        let Held(claim) =
            lease.hold().ok_or_else(|| Error::LeaseLost { key: lease.key().clone() })?;
        Ok(Self(Some((lease.key(), claim))))
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.0.map(|(_, claim)| claim.token.clone())
    }

    /// Calls one of the schema's writing functions. `explain` maps any refusal but a lost lease to
    /// an error.
    pub(super) async fn write(
        &self,
        database: &Arc<Database>,
        statement: &'static str,
        values: Values,
        explain: impl FnOnce(Refusal) -> Error,
    ) -> Result<Vec<Row>, Error> {
        let outcome = database
            .query_keeping(statement, values, self.0.map(|(_, claim)| Arc::clone(claim)))
            .await;
        outcome.map_err(|failure| match (failure, self.0) {
            (Failure::Declined(Refusal::LeaseLost), Some((key, _))) => {
                Error::LeaseLost { key: key.clone() }
            }
            (Failure::Declined(refusal), _) => explain(refusal),
            (failure, _) => failure.into_error(),
        })
    }
}
