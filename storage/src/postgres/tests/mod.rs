mod certificates;
mod connecting;
mod default_mode;
mod failover;
mod faults;
mod pages;
mod pooler;
mod relay;
mod server;
mod timeouts;

use std::pin::pin;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use turnkeep_session_store::{AgentId, LockSettings, Row, SessionKey};

use self::relay::Relay;
use self::server::{Server, connect};
use crate::copy::tests::{
    assert_odd_paths_still_lead_to_their_transcripts, assert_round_trip_is_exact,
};
use crate::{
    Append, Backend, Error, Lease, LeaseRequest, Postgres, PostgresSettings, ReadLog, ReadRows,
    Remove, Rename, RowChange, RowVersion, SwapRows, check_conformance,
};

static AGENT: LazyLock<AgentId> = LazyLock::new(AgentId::default);
static KEY: LazyLock<SessionKey> = LazyLock::new(|| SessionKey::new("agent:main:main"));
const LOG: &str = "a.jsonl";

fn request(key: &SessionKey) -> LeaseRequest<'_> {
    LeaseRequest::new(&AGENT, key, LockSettings::default())
}

fn lease(backend: &Postgres) -> Lease {
    block_on(backend.lease(request(&KEY))).unwrap()
}

fn put(key: &SessionKey, expected: Option<RowVersion>, label: &str) -> [RowChange; 1] {
    [RowChange::put(
        key.clone(),
        expected,
        Row::parse(&format!(r#"{{"label":"{label}"}}"#)).unwrap(),
    )]
}

fn text(backend: &Postgres, log: &str) -> String {
    let chunk = block_on(backend.read(ReadLog::last(&AGENT, log, u64::MAX))).unwrap().unwrap();
    String::from_utf8(chunk.into_bytes()).unwrap()
}

#[test]
fn postgres_conforms() {
    let Some(server) = Server::shared() else { return };
    let report = block_on(check_conformance(&server.connect(), &server.connect()));
    assert!(report.is_ok(), "{report}");
}

#[test]
fn files_come_back_from_postgres_byte_for_byte() {
    let Some(server) = Server::shared() else { return };
    assert_round_trip_is_exact(&server.connect());
}

#[test]
fn rows_find_their_transcripts_after_a_copy_through_postgres() {
    let Some(server) = Server::shared() else { return };
    assert_odd_paths_still_lead_to_their_transcripts(&server.connect());
}

#[test]
fn it_can_be_used_and_dropped_inside_the_hosts_own_tokio() {
    let Some(server) = Server::shared() else { return };
    let url = server.url.clone();
    let turn = async move {
        let backend = Postgres::connect(&url).await?;
        let lease = backend.lease(request(&KEY)).await?;
        backend.append(Append::new(&lease, LOG, None, b"one\n")).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(runtime.spawn(turn)).unwrap().unwrap();

    // The lease outlived the backend's last handle by a moment, and was released all the same.
    let backend = server.connect();
    let settings = LockSettings::default().with_acquire_timeout(Some(Duration::from_secs(15)));
    block_on(backend.lease(LeaseRequest::new(&AGENT, &KEY, settings))).unwrap();
    assert_eq!(text(&backend, LOG), "one\n");
}

#[test]
fn each_call_is_one_round_trip() {
    let Some(server) = Server::shared() else { return };
    let relay = Relay::before(&server);
    let settings =
        PostgresSettings::default().with_pool_size(1).with_lease_ttl(Duration::from_hours(1));
    let backend = connect(&relay.url, settings);
    let twelve_calls = || async {
        let lease = backend.lease(request(&KEY)).await?;
        let version = backend
            .read_rows(ReadRows::one(&AGENT, &KEY))
            .await?
            .first()
            .map(|stored| stored.version());
        backend.append(Append::new(&lease, LOG, None, &[b'\n'; 300_000])).await?;
        backend.read(ReadLog::last(&AGENT, LOG, 200_000)).await?;
        backend
            .swap_rows(SwapRows::new(&AGENT, &put(&KEY, version, "one")).with_lease(&lease))
            .await?;
        backend.read_rows(ReadRows::all(&AGENT)).await?;
        backend.leased(&AGENT).await?;
        backend.list(&AGENT).await?;
        backend.agents().await?;
        backend.rename(Rename::new(&AGENT, LOG, "b.jsonl").with_lease(&lease)).await?;
        backend.remove(Remove::new(&AGENT, "b.jsonl").with_lease(&lease)).await?;
        // This one is free.
        backend.sync(&lease).await?;
        backend.release(lease).await
    };
    relay.state.lock().round_trips = 0;
    block_on(twelve_calls()).unwrap();
    assert_eq!(relay.state.lock().round_trips, 12);
}

#[test]
fn a_read_from_a_long_log_fetches_only_the_pieces_that_it_needs() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    server.sql(
        "INSERT INTO turnkeep_logs (generation, agent, name, len) VALUES (-1, 'main', 'a.jsonl', 160000);
         INSERT INTO turnkeep_pieces SELECT -1, 8 * line, (lpad(line::text, 7, '0') || E'\\n')::bytea FROM generate_series(0, 19999) line;
         ANALYZE turnkeep_pieces",
    );
    let chunk = block_on(backend.read(ReadLog::last(&AGENT, LOG, 12))).unwrap().unwrap();
    assert_eq!(chunk.bytes(), b"998\n0019999\n");

    let fetched = server.sql(&format!(
        "PREPARE tail (text, text, bigint, bigint) AS {};
         BEGIN;
         EXECUTE tail ('main', 'a.jsonl', NULL, 12);
         SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'turnkeep_pieces'::regclass",
        super::logs::READ
    ));
    assert!(fetched.last().unwrap().parse::<u32>().unwrap() < 10, "{fetched:?}");
}

#[test]
fn a_log_with_a_piece_missing_is_an_error_and_not_a_shorter_log() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    block_on(backend.append(Append::new(&lease(&backend), LOG, None, &[b'\n'; 200_000]))).unwrap();
    server.sql("DELETE FROM turnkeep_pieces WHERE start = 65536");
    let error = block_on(backend.read(ReadLog::last(&AGENT, LOG, u64::MAX))).unwrap_err();
    assert!(error.to_string().contains("pieces missing"), "{error}");
}

#[test]
fn text_that_was_replaced_or_removed_is_in_no_table() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    let lease = lease(&backend);
    let write = |log, end, text: &str| {
        block_on(backend.append(Append::new(&lease, log, end, text.as_bytes()))).unwrap()
    };
    let swap = |changes: &[RowChange]| {
        block_on(backend.swap_rows(SwapRows::new(&AGENT, changes).with_lease(&lease))).unwrap()[0]
    };
    let end = write(LOG, Some(write(LOG, None, "kept\n")), "zanzibar\n");
    write("b.jsonl", Some(write("b.jsonl", None, "zanzibar\n")), &"zanzibar\n".repeat(20_000));
    let version = swap(&put(&KEY, None, "zanzibar")).unwrap();
    swap(&put(&SessionKey::new("other"), None, "kept"));
    server.sql("ANALYZE turnkeep_pieces, turnkeep_rows");
    assert_eq!(server.tables_with("zanzibar"), ["turnkeep_pieces", "turnkeep_rows"]);

    write("new", None, "kept\n");
    let replacement = Rename::new(&AGENT, "new", LOG).replacing(end).with_lease(&lease);
    block_on(backend.rename(replacement)).unwrap();
    block_on(backend.remove(Remove::new(&AGENT, "b.jsonl").with_lease(&lease))).unwrap();
    swap(&[RowChange::remove(KEY.clone(), version)]);
    assert_eq!(server.tables_with("zanzibar"), [""; 0]);
    assert_eq!(text(&backend, LOG), "kept\n");
}

#[test]
fn an_idle_holder_keeps_its_lease_past_the_ttl() {
    let Some(server) = Server::shared() else { return };
    let backend =
        connect(&server.url, PostgresSettings::default().with_lease_ttl(Duration::from_secs(4)));
    let lease = lease(&backend);
    server.sql("SELECT pg_sleep_until(expires_at) FROM turnkeep_leases");
    assert!(matches!(
        block_on(server.connect().lease(request(&KEY).without_waiting())),
        Err(Error::Busy { .. })
    ));
    block_on(backend.append(Append::new(&lease, LOG, None, b"one\n"))).unwrap();
}

#[test]
fn a_busy_replica_cannot_keep_a_key_from_one_that_waits() {
    let Some(server) = Server::shared() else { return };
    let (busy, patient) = (server.connect(), server.connect());
    let held = lease(&busy);
    let mut next_here = pin!(busy.lease(request(&KEY)));
    assert!(block_on(poll_once(&mut next_here)).is_none());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let lease = lease(&patient);
            block_on(patient.append(Append::new(&lease, LOG, None, b"first\n"))).unwrap();
        });
        while server.sql("SELECT waiter FROM turnkeep_leases").is_empty() {}
        drop(held);
        let _lease = block_on(next_here).unwrap();
        assert_eq!(text(&busy, LOG), "first\n");
        waiter.join().unwrap();
    });
}

#[test]
fn a_lease_is_not_taken_over_while_a_write_under_it_is_in_flight() {
    let Some(server) = Server::shared() else { return };
    let (slow, rival) = (server.connect(), server.connect());
    let lease = lease(&slow);
    server.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NEW; END';
         CREATE TRIGGER stall BEFORE INSERT ON turnkeep_pieces FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    let mut append = slow.append(Append::new(&lease, LOG, None, b"one\n"));
    let stalled = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND application_name = 'turnkeep'";
    while block_on(poll_once(&mut append)).is_none() && server.sql(stalled).is_empty() {}

    server.sql("UPDATE turnkeep_leases SET expires_at = now()");
    let _taken = self::lease(&rival);
    assert_eq!(text(&rival, LOG), "one\n");
}
