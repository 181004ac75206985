//! The connection pool, with retries, timeouts and cancellation.
//!
//! A server does not notice that the client of a blocked statement has hung up. A connection whose
//! call timed out therefore keeps its slot until the statement has been stopped.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_postgres::Row;

use super::connection::{Answer, Connection, InFlight};
use super::failure::{Failure, Fault, leaves_connection_sound};
use super::hosts::Hosts;
use super::statement::{Statement, Values};
use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How long a call that timed out waits for its cancellation, in case the process exits next.
const CANCEL_WAIT: Duration = Duration::from_millis(100);
/// The limits on how long a connection may ignore cancel requests before it is taken for dead.
const SHORTEST_GRACE: Duration = Duration::from_millis(250);
const LONGEST_GRACE: Duration = Duration::from_secs(5);

/// A connection pool that retries transient failures until a timeout.
#[derive(Clone)]
pub(super) struct Connections {
    hosts: Arc<Hosts>,
    slots: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
    timeout: Duration,
}

/// A checked-out connection, which is closed before its slot is freed unless it is checked in.
struct InUse {
    connection: Connection,
    _slot: OwnedSemaphorePermit,
}

impl Connections {
    /// Creates a pool, which opens no connection until the first call.
    pub(super) fn new(hosts: Arc<Hosts>, size: usize, timeout: Duration) -> Self {
        Self { hosts, slots: Arc::new(Semaphore::new(size)), idle: Arc::default(), timeout }
    }

    /// Creates a pool of one more connection to the same hosts.
    pub(super) fn another(&self, timeout: Duration) -> Self {
        Self::new(Arc::clone(&self.hosts), 1, timeout)
    }

    /// Returns the hosts, ports and database, which are safe to show.
    pub(super) fn label(&self) -> &str {
        &self.hosts.label
    }

    /// Runs one query, which must be safe to repeat.
    pub(super) async fn query(
        &self,
        text: &'static str,
        values: Values,
    ) -> Result<Vec<Row>, Failure> {
        self.retry(Statement::Query(text, values)).await
    }

    /// Retries a statement with backoff until it is answered, fails permanently or times out.
    pub(super) async fn retry(&self, statement: Statement) -> Result<Vec<Row>, Failure> {
        let (statement, deadline) = (Arc::new(statement), Instant::now() + self.timeout);
        let (mut pause, mut last) = (FIRST_PAUSE, Fault::TimedOut);
        while Instant::now() < deadline {
            match self.attempt(&statement, deadline).await {
                Err(Fault::TimedOut) => break,
                Err(fault @ Fault::Passing(_)) => last = fault,
                outcome => return outcome.map_err(|fault| self.explain(fault)),
            }
            sleep_until(deadline.min(Instant::now() + pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(self.explain(last))
    }

    /// Runs a statement that is not safe to repeat.
    pub(super) async fn once(&self, statement: Statement) -> Result<Vec<Row>, Failure> {
        let outcome = self.attempt(&Arc::new(statement), Instant::now() + self.timeout).await;
        outcome.map_err(|fault| match fault {
            Fault::Passing(reason) => Failure::Failed(Error::Unavailable { reason }),
            fault => self.explain(fault),
        })
    }

    async fn attempt(
        &self,
        statement: &Arc<Statement>,
        deadline: Instant,
    ) -> Result<Vec<Row>, Fault> {
        let in_use =
            timeout_at(deadline, self.check_out()).await.map_err(|_| Fault::TimedOut)??;
        let (sent, mut in_flight) = (Instant::now(), in_use.connection.send(statement));
        let Ok(answer) = timeout_at(deadline, &mut in_flight).await else {
            let stopping = tokio::spawn(self.clone().stop(in_use, in_flight, sent));
            let _ = timeout(CANCEL_WAIT, stopping).await;
            return Err(Fault::TimedOut);
        };
        self.check_in(in_use, &answer);
        answer.map_err(|error| Fault::of_statement(&error))
    }

    async fn check_out(&self) -> Result<InUse, Fault> {
        let slot = Arc::clone(&self.slots).acquire_owned().await;
        let slot = slot.map_err(|error| Fault::Lasting(error.to_string()))?;
        let idle = {
            let mut idle = self.idle.lock();
            std::iter::from_fn(|| idle.pop()).find(|connection| self.hosts.accepts(connection))
        };
        let connection = match idle {
            Some(connection) => connection,
            None => self.hosts.connect(self.timeout).await?,
        };
        Ok(InUse { connection, _slot: slot })
    }

    fn check_in(&self, in_use: InUse, answer: &Answer) {
        if answer.as_ref().err().is_none_or(leaves_connection_sound) {
            self.idle.lock().push(in_use.connection);
        }
    }

    /// Cancels a statement until it ends. One request is not enough: it does nothing to a statement
    /// that has not begun, such as one in a pooler's queue.
    async fn stop(self, in_use: InUse, mut in_flight: InFlight, sent: Instant) {
        let grace = (self.timeout / 2).clamp(SHORTEST_GRACE, LONGEST_GRACE);
        // By then the server's own statement timeout has passed too.
        let give_up = sent + self.timeout + grace;
        let (mut pause, mut is_last, mut are_delivered) = (FIRST_PAUSE, false, true);
        while !is_last {
            are_delivered &= timeout(grace, in_use.connection.cancel()).await == Ok(true);
            is_last = Instant::now() >= give_up;
            pause = if is_last { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            if let Ok(answer) = timeout(pause, &mut in_flight).await {
                // A request that is still on its way would stop the next call's statement.
                if are_delivered {
                    self.check_in(in_use, &answer);
                }
                return;
            }
        }
        // What silenced this connection has probably silenced the others, and each would cost a call.
        self.idle.lock().clear();
    }

    fn explain(&self, fault: Fault) -> Failure {
        let (label, timeout) = (self.label(), self.timeout);
        let refused =
            |cause| Error::Refused { reason: format!("cannot use Postgres at {label}: {cause}") };
        let unanswered = |cause: &str| Error::Unavailable {
            reason: format!("Postgres at {label} gave no answer within {timeout:?}{cause}"),
        };
        match fault {
            Fault::Declined(refusal) => Failure::Declined(refusal),
            Fault::NoSuchFunction(cause) => Failure::NoSuchFunction(refused(cause)),
            Fault::Lasting(cause) => Failure::Failed(refused(cause)),
            Fault::Passing(cause) => Failure::Failed(unanswered(&format!(" ({cause})"))),
            Fault::TimedOut => Failure::Failed(unanswered("")),
        }
    }
}
