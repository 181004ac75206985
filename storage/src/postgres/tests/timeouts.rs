//! Calls that time out while a table is locked.

use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;

use super::relay::Relay;
use super::server::{Server, connect};
use super::{AGENT, KEY, put};
use crate::{Backend, Error, Postgres, PostgresSettings, ReadRows, SwapRows};

const POOL: usize = 6;
const OWN: &str =
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'turnkeep'";

fn impatient(url: &str) -> Postgres {
    let timeout = Duration::from_millis(1500);
    connect(url, PostgresSettings::default().with_pool_size(POOL).with_timeout(timeout))
}

/// Makes rounds of more writes than the pool has room for, while the table is locked. Checks that
/// the server never has more than `limit` connections, and that no write lands afterwards.
fn assert_bounded_under_lock(server: &Server, backend: &Postgres, limit: usize) {
    let lock = server.hold("LOCK turnkeep_rows");
    thread::scope(|scope| {
        let write = || {
            for _ in 0..3 {
                let changes = put(&KEY, None, "late");
                let outcome = block_on(backend.swap_rows(SwapRows::new(&AGENT, &changes)));
                assert!(matches!(outcome, Err(Error::Unavailable { .. })), "{outcome:?}");
            }
        };
        let writers: Vec<_> = (0..POOL * 2).map(|_| scope.spawn(write)).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            let connections = server.sql(&format!("SELECT pid {OWN}")).len();
            assert!(connections <= limit, "{connections} connections");
            thread::sleep(Duration::from_millis(100));
        }
    });
    server.wait_for(&format!("SELECT pid {OWN} AND state = 'active'"), &[]);
    drop(lock);
}

#[test]
fn a_locked_table_costs_no_more_connections_than_the_pool_has() {
    let Some(server) = Server::with_own_database() else { return };
    server.connect();
    server.wait_for(&format!("SELECT pid {OWN}"), &[]);
    let backend = impatient(&server.url);
    assert_bounded_under_lock(&server, &backend, POOL);
    assert!(block_on(backend.read_rows(ReadRows::all(&AGENT))).unwrap().is_empty());
}

#[test]
fn behind_pgbouncer_a_locked_table_costs_no_more_connections_than_its_pool_has() {
    let Some(server) = Server::with_own_database() else { return };
    let Some(url) = server.pooled_url() else { return };
    connect(&url, PostgresSettings::default());
    for mode in ["disable", "require"] {
        let backend = impatient(&format!("{url}sslmode={mode}"));
        assert_bounded_under_lock(&server, &backend, 4);
        assert!(block_on(backend.read_rows(ReadRows::all(&AGENT))).unwrap().is_empty());
    }
}

#[test]
fn the_server_ends_a_statement_that_no_cancel_request_can_reach() {
    let Some(server) = Server::with_own_database() else { return };
    server.connect();
    let relay = Relay::before(&server);
    let backend = impatient(&relay.url);
    relay.state.lock().is_shut = true;
    let _lock = server.hold("LOCK turnkeep_rows");
    assert!(matches!(block_on(backend.agents()), Err(Error::Unavailable { .. })));
    drop(backend);
    server.wait_for(&format!("SELECT pid {OWN}"), &[]);
}
