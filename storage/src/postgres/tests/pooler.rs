//! PgBouncer with transaction pooling.

use std::thread;
use std::time::Duration;

use futures_lite::future::block_on;

use super::faults::count_once;
use super::server::{Server, connect, refusal};
use super::{KEY, LOG, lease, request, text};
use crate::{Append, Backend, Error, Postgres, PostgresSettings, check_conformance};

fn pooled() -> Option<(Server, String)> {
    let server = Server::with_own_database()?;
    server.pooled_url().map(|url| (server, url))
}

#[test]
fn postgres_conforms_behind_pgbouncer() {
    let Some((_server, url)) = pooled() else { return };
    let [first, second] = [(); 2].map(|()| connect(&url, PostgresSettings::default()));
    let report = block_on(check_conformance(&first, &second));
    assert!(report.is_ok(), "{report}");
}

#[test]
fn replicas_start_together_and_take_turns_behind_pgbouncer() {
    let Some((server, url)) = pooled() else { return };
    let users = ["ann", "bob", "cy", "di", "ed"];
    let replica = || {
        let backend = connect(&url, PostgresSettings::default());
        thread::scope(|scope| {
            for user in users {
                let backend = &backend;
                scope.spawn(move || {
                    (0..10).for_each(|_| block_on(count_once(backend, user)).unwrap())
                });
            }
        });
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(replica))));
    let (backend, expected) = (server.connect(), (0..40).map(|number| format!("{number}\n")));
    let expected: String = expected.collect();
    assert!(users.iter().all(|user| text(&backend, user) == expected));
}

#[test]
fn a_lease_is_renewed_behind_pgbouncer_and_no_setting_stays_on_its_servers() {
    let Some((mut server, url)) = pooled() else { return };
    let backend = connect(&url, PostgresSettings::default().with_lease_ttl(Duration::from_secs(4)));
    let lease = lease(&backend);
    server.sql("SELECT pg_sleep_until(expires_at) FROM turnkeep_leases");
    let rival = block_on(server.connect().lease(request(&KEY).without_waiting()));
    assert!(matches!(rival, Err(Error::Busy { .. })));
    block_on(backend.append(Append::new(&lease, LOG, None, b"one\n"))).unwrap();

    server.url = url;
    assert!((0..4).all(|_| server.sql("SHOW statement_timeout") == ["0"]));
}

#[test]
fn what_pgbouncer_will_never_take_is_refused_and_not_retried() {
    let Some((_server, url)) = pooled() else { return };
    let password = url.split([':', '@']).nth(2).unwrap();
    for (url, cause) in [
        (format!("{url}options=-cwork_mem%3D8MB"), "ALTER ROLE"),
        (url.replace(password, "hunter2"), "authentication failed"),
        (url.replace("/test_", "/timeout_"), "does not exist"),
    ] {
        let reason = refusal(&url);
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn an_outage_behind_pgbouncer_is_retried() {
    let Some((mut server, url)) = pooled() else { return };
    let backend = connect(&url, PostgresSettings::default());
    let lease = lease(&backend);
    let own =
        "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    server.sql(&format!("SELECT pg_terminate_backend(pid) {own}"));
    block_on(backend.append(Append::new(&lease, LOG, None, b"one\n"))).unwrap();

    let (root, database) = url.trim_end_matches('?').rsplit_once('/').unwrap();
    server.url = format!("{root}/pgbouncer");
    server.sql(&format!("DISABLE {database}"));
    let settings = PostgresSettings::default().with_timeout(Duration::from_secs(1));
    let outcome = block_on(Postgres::connect_with(&url, settings));
    server.sql(&format!("ENABLE {database}"));
    assert!(matches!(outcome, Err(Error::Unavailable { .. })), "{outcome:?}");
}

#[test]
fn a_stopped_database_behind_pgbouncer_is_unavailable_and_then_comes_back() {
    let Some(server) = Server::exclusive().map(Server::in_new_database) else { return };
    let Some(url) = server.pooled_url() else { return };
    let settings = PostgresSettings::default().with_timeout(Duration::from_secs(2));
    let (patient, impatient) = (connect(&url, Default::default()), connect(&url, settings.clone()));
    server.control("stop");
    let outcomes = [
        block_on(impatient.agents()).map(drop),
        block_on(Postgres::connect_with(&url, settings)).map(drop),
    ];
    server.control("start");
    assert!(outcomes.iter().all(|it| matches!(it, Err(Error::Unavailable { .. }))), "{outcomes:?}");
    assert_eq!(block_on(patient.agents()).unwrap(), []);
}
