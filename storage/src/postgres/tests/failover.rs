//! URLs with several hosts.

use std::env;
use std::net::TcpListener;
use std::time::Duration;

use futures_lite::future::block_on;
use turnkeep_testkit::skip;

use super::relay::Relay;
use super::server::{Server, connect, place, refusal};
use super::{AGENT, KEY, LOG, lease, text};
use crate::postgres::database::answer;
use crate::{Append, Backend, Error, Postgres, PostgresSettings, ReadRows};

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let place = listener.local_addr().unwrap().to_string();
    (listener, place)
}

/// Returns the standby's host and port, once it has the test's tables.
fn standby_of(server: &Server) -> Option<String> {
    let standby = skip::unless_set("TURNKEEP_POSTGRES_STANDBY")?;
    server.connect();
    let now = server.sql("SELECT pg_current_wal_lsn()").remove(0);
    server.wait_for(&format!("SELECT replay_lsn >= '{now}' FROM pg_stat_replication"), &["t"]);
    Some(standby)
}

fn is_on_standby(backend: &Postgres) -> bool {
    let rows = block_on(backend.database.query("SELECT pg_is_in_recovery()", Vec::new()));
    answer(&rows.unwrap()).unwrap()
}

#[test]
fn a_host_that_accepts_and_then_hangs_is_passed_over() {
    let Some(server) = Server::shared() else { return };
    for (parameter, timeout) in [("&connect_timeout=2", 600), ("", 6)] {
        let (hanging, first) = listen();
        let url = server.url_at(&format!("{first},{}", place(&server.url))) + parameter;
        let settings = PostgresSettings::default().with_timeout(Duration::from_secs(timeout));
        let backend = connect(&url, settings);
        let renewals = backend.database.renewals.clone();
        let second = async move { renewals.query("SELECT 1", Vec::new()).await };
        assert!(block_on(backend.database.run(second)).is_ok());

        // The second connection went straight to the host that had answered.
        hanging.set_nonblocking(true).unwrap();
        assert_eq!(hanging.incoming().map_while(Result::ok).count(), 1);
    }
}

#[test]
fn a_standby_that_is_listed_first_does_not_get_the_writes() {
    let Some(server) = Server::shared() else { return };
    let Some(standby) = standby_of(&server) else { return };
    let url = server.url_at(&format!("{standby},{}", place(&server.url)));
    let backend = connect(&url, PostgresSettings::default());
    block_on(backend.append(Append::new(&lease(&backend), LOG, None, b"one\n"))).unwrap();
    assert_eq!(text(&server.connect(), LOG), "one\n");
}

#[test]
fn target_session_attrs_chooses_the_kind_of_server() {
    let Some(server) = Server::shared() else { return };
    let Some(standby) = standby_of(&server) else { return };
    let primary = place(&server.url);
    for (kind, hosts, expected) in [
        ("any", [&standby, primary], true),
        ("primary", [&standby, primary], false),
        ("read-write", [&standby, primary], false),
        ("standby", [primary, &standby], true),
        ("read-only", [primary, &standby], true),
        ("prefer-standby", [primary, &standby], true),
        ("prefer-standby", [primary, primary], false),
    ] {
        let url = format!("{}&target_session_attrs={kind}", server.url_at(&hosts.join(",")));
        assert_eq!(is_on_standby(&connect(&url, PostgresSettings::default())), expected, "{kind}");
    }
}

#[test]
fn a_standby_serves_a_reader_but_never_a_process_that_has_had_the_primary() {
    let Some(server) = Server::shared() else { return };
    let Some(standby) = standby_of(&server) else { return };
    let relay = Relay::before(&server);
    let url = server.url_at(&format!("{standby},{}", place(&relay.url)));
    let settings = PostgresSettings::default().with_timeout(Duration::from_secs(4));
    relay.state.lock().is_shut = true;
    let backend = connect(&format!("{url}&sslmode=disable&application_name=lagging"), settings);
    assert!(is_on_standby(&backend));

    relay.state.lock().is_shut = false;
    block_on(backend.release(lease(&backend))).unwrap();
    assert!(!is_on_standby(&backend));

    relay.state.lock().is_shut = true;
    let own = "FROM pg_stat_activity WHERE application_name = 'lagging'";
    server.sql(&format!("SELECT pg_terminate_backend(pid) {own}"));
    server.wait_for(&format!("SELECT pid {own}"), &[]);
    let error = block_on(backend.read_rows(ReadRows::one(&AGENT, &KEY))).unwrap_err();
    assert!(
        matches!(&error, Error::Unavailable { reason } if reason.contains("standby")),
        "{error}"
    );
}

#[test]
fn a_bad_certificate_or_password_is_refused_whatever_the_other_hosts_do() {
    let Some(server) = Server::shared() else { return };
    let stranger = env::var("TURNKEEP_POSTGRES_CA").unwrap().replace("root.crt", "server.crt");
    let (real, closed) = (place(&server.url), listen().1);
    let password = server.url.split([':', '@']).nth(2).unwrap();
    let (_hanging, silent) = listen();
    for hosts in [[real, &closed], [&closed, real], [real, &silent]] {
        let url = server.url_at(&hosts.join(",")) + "&connect_timeout=2";
        let reason = refusal(&format!("{url}&sslmode=verify-ca&sslrootcert={stranger}"));
        assert!(reason.contains("UnknownIssuer"), "{reason}");
        assert!(refusal(&url.replace(password, "hunter2")).contains("28P01"));
    }
}
