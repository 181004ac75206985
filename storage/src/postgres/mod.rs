//! A backend on one Postgres database, which any number of processes may share.

mod address;
mod cancel;
mod certificate;
mod connection;
mod connections;
mod database;
mod failure;
mod hosts;
mod indexes;
mod leases;
mod logs;
mod parameters;
mod rows;
mod schema;
mod settings;
mod statement;
#[cfg(test)]
pub(crate) mod tests;
mod tls;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use turnkeep_session_store::{AgentId, SessionKey};

use self::address::Address;
use self::connections::Connections;
use self::database::{Database, column};
use self::failure::Failure;
use self::leases::{Fence, Leases};
pub use self::settings::PostgresSettings;
use self::statement::values;
use crate::{
    Append, Backend, Chunk, Error, Lease, LeaseRequest, LogInfo, LogPage, Pending, Position,
    ReadLog, ReadRows, Remove, Rename, RowVersion, StoredRow, SwapRows,
};

/// Steps through the indexes from one agent to the next, and so reads no agent's other rows.
const AGENTS: &str = "
    WITH RECURSIVE found (agent) AS (
        SELECT least((SELECT min(agent) FROM turnkeep_rows), (SELECT min(agent) FROM turnkeep_logs))
        UNION ALL
        SELECT least(
            (SELECT min(agent) FROM turnkeep_rows WHERE agent > found.agent),
            (SELECT min(agent) FROM turnkeep_logs WHERE agent > found.agent))
        FROM found WHERE agent IS NOT NULL)
    SELECT agent FROM found WHERE agent IS NOT NULL ORDER BY agent";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The Postgres backend, for gateways that run as several replicas.
///
/// Each call is one round trip, and each write is committed to disk before it returns. A call whose
/// connection breaks is retried, and takes effect once; if the database stays out of reach, the
/// call fails as [`Error::Unavailable`] and its statement is cancelled. No call needs anything that
/// an earlier one left on its connection, so PgBouncer's transaction pooling works. The driver runs
/// on two threads of its own, so any executor will do. Clones share the connections.
///
/// A dropped lease is released in the background. Await [`Backend::release`] before the process
/// exits, or other replicas wait for the lease to expire.
///
/// ```no_run
/// use turnkeep_storage::{Backend, Postgres};
///
/// # futures_lite::future::block_on(async {
/// let backend = Postgres::connect("postgres://gateway@db.example/sessions").await?;
/// let agents = backend.agents().await?;
/// # Ok::<(), turnkeep_storage::Error>(()) });
/// ```
///
/// # Tables
///
/// | Table | Holds |
/// | --- | --- |
/// | `turnkeep_rows` | Session rows, as JSON text with their fields in order |
/// | `turnkeep_logs` | The name and length of each transcript, archive, sidecar and prompt blob |
/// | `turnkeep_pieces` | Their bytes, as `bytea` pieces of up to 64 KiB, indexed by offset |
/// | `turnkeep_leases` | Who holds each key, until when, and who is next |
/// | `turnkeep_receipts` | The answers of the last 15 minutes' writes, for retries |
/// | `turnkeep_schema` | The schema's version |
///
/// Nothing is `jsonb`, which refuses `\u0000` and lone surrogates and reorders fields. Every
/// replica clears old receipts and expired leases once a minute. Any replica may run maintenance: a
/// log that a live lease has written to cannot be renamed or removed by anyone else.
///
/// Text that is erased or replaced leaves every table in the same transaction, and the planner
/// keeps no samples of it. It stays in the server's files until a vacuum reuses the space, and in
/// the WAL and backups for as long as you keep those.
///
/// # Leases
///
/// A lease expires by the database's clock, and its process renews it four times in each TTL. Every
/// write under a lease checks the lease's token in the same transaction. A holder that wakes after
/// its lease has expired gets `Error::LeaseLost` and writes nothing, whether or not another replica
/// has taken the key. If the answer to a write was lost just before, that earlier attempt may have
/// landed, so repeat a message with `append_once`.
///
/// # Cost
///
/// Each `Backend` call is one round trip, and `sync` needs none. A turn with one message and one
/// reply makes nine, whatever the number of sessions or their length: the lease, two row reads, a
/// row write, one read of what other replicas have added, two appends, a row write and the release.
/// These cost more:
///
/// - A replica's first turn on a session reads its header and its tail back to the last compaction.
/// - Its first `append_once` on that session reads the whole transcript, to learn the ids.
/// - About once a minute, one `finish` on each replica runs maintenance for its agent, after it has
///   freed the session.
#[derive(Clone)]
pub struct Postgres {
    database: Arc<Database>,
    leases: Leases,
}

impl Postgres {
    /// Connects with the default settings, and creates or updates turnkeep's tables.
    ///
    /// With no `sslmode` in the URL, the mode is `verify-full`, or `prefer` if every host is loopback
    /// or a Unix socket. Otherwise `sslmode` and `sslrootcert` mean what they do to `psql`, except
    /// that `verify-full` trusts the system's roots when no file is named. Of several hosts, the
    /// first that takes writes is used, unless `target_session_attrs` asks for another.
    ///
    /// The URL takes libpq's form. Percent-encode `@`, `?` and `&` inside a user name or password.
    /// The `PG*` variables and `.pgpass` are not read. A parameter that asks for something we lack,
    /// such as `sslcert` or `gssencmode=require`, is refused by name. Errors, logs and `Debug` show
    /// the host, port and database, and never the password.
    ///
    /// As with `psql`, a self-signed certificate can be its own `sslrootcert`, and under such a
    /// file a certificate with no alternative name is matched by its common name. One of X.509
    /// version 1 must be signed directly by a certificate in the file. A Unix socket has no TLS in
    /// any mode. TLS is rustls on *ring*, which has no post-quantum key exchange.
    ///
    /// With `postgres://gateway@db1,db2/sessions`, the first host that takes writes is used, and
    /// new connections try it first. Each host gets an equal share of the timeout to answer, or
    /// `connect_timeout` if that is shorter. A process that has never reached a primary reads from
    /// a standby; one that has waits for a primary. `target_session_attrs` overrides this, with any
    /// of libpq's six values. If no host will do and one refused the certificate or the password,
    /// the call is `Refused`.
    ///
    /// Replicas of 0.1 can run, and start, beside newer ones. The first `connect` by the tables'
    /// owner adds a function and two indexes on `turnkeep_rows`. It locks the tables for a moment,
    /// or gives up after waiting 2 s for each, and then builds the indexes concurrently on one more
    /// connection. `connect` waits for that for a third of the timeout at most. If it fails, a
    /// warning is logged and the next `connect` tries again. Until then a page of rows costs as
    /// much as all of them.
    ///
    /// # Errors
    ///
    /// [`Error::Unavailable`] if the database gives no answer in time. [`Error::Refused`] for a bad URL,
    /// password or certificate, and for tables made by a newer turnkeep. No error holds the password.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(url, PostgresSettings::default()).await
    }

    /// Connects with the given settings, and creates or updates turnkeep's tables.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect), which also describes the URL.
    pub async fn connect_with(url: &str, settings: PostgresSettings) -> Result<Self, Error> {
        Self::connect_to(Address::parse(url)?, settings).await
    }

    async fn connect_to(address: Address, settings: PostgresSettings) -> Result<Self, Error> {
        let database = Arc::new(blocking::unblock(|| Database::new(address, settings)).await?);
        let calls = database.calls.clone();
        let start = async move {
            schema::prepare(&calls).await?;
            // Once now, because a process may not live to see the first interval.
            sweep(&calls).await;
            tokio::spawn(keep_sweeping(calls));
            Ok(())
        };
        database.run(start).await.map_err(Failure::into_error)?;
        let backend = Self { leases: Leases::start(Arc::clone(&database)), database };
        indexes::add_missing(&backend).await;
        Ok(backend)
    }

    /// Returns whether `text` is meant as a Postgres URL, and not, say, a folder.
    pub fn is_url(text: &str) -> bool {
        address::is_url(text)
    }
}

async fn keep_sweeping(connections: Connections) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        while sweep(&connections).await {}
    }
}

/// Deletes a batch of old receipts and leases, and returns whether there may be more.
async fn sweep(connections: &Connections) -> bool {
    // A standby can serve readers, and must not be asked to write.
    const SWEEP: &str =
        "SELECT turnkeep_sweep() WHERE current_setting('transaction_read_only') = 'off'";
    match connections.query(SWEEP, values![]).await {
        Ok(rows) => rows.first().is_some_and(|row| row.try_get(0).unwrap_or(false)),
        Err(failure) => {
            tracing::debug!(error = %failure.into_error(), "old receipts and leases were not cleared");
            false
        }
    }
}

impl Backend for Postgres {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        Box::pin(self.leases.acquire(request))
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        Box::pin(leases::release(lease))
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        Box::pin(self.leases.leased(agent))
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        Box::pin(rows::read(&self.database, request))
    }

    fn count_rows<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Option<u64>> {
        Box::pin(async move { rows::count(&self.database, agent).await.map(Some) })
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(rows::swap(&self.database, request))
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        Box::pin(logs::read(&self.database, request))
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        Box::pin(logs::append(&self.database, request))
    }

    /// Syncs nothing, since every append was on disk when it returned.
    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        Box::pin(async move { Fence::new(Some(lease)).map(drop) })
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        Box::pin(logs::rename(&self.database, request))
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        Box::pin(logs::remove(&self.database, request))
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.list_page(LogPage::new(agent, "", usize::MAX))
    }

    fn list_page<'a>(&'a self, page: LogPage<'a>) -> Pending<'a, Vec<LogInfo>> {
        Box::pin(logs::list(&self.database, page))
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        Box::pin(async move {
            let agents = self.database.query(AGENTS, values![]).await?;
            agents.iter().map(|agent| column(agent, 0).map(|id: &str| AgentId::new(id))).collect()
        })
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Postgres")
            .field("at", &self.database.calls.label())
            .field("settings", &self.database.settings)
            .finish()
    }
}
