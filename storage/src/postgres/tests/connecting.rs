//! URLs, TLS and the schema.

use std::net::TcpListener;
use std::time::Duration;
use std::{env, thread};

use futures_lite::future::block_on;

use super::server::{Server, connect, place, refusal};
use super::{LOG, lease, text};
use crate::postgres::address::Address;
use crate::{Append, Backend, Error, Postgres, PostgresSettings};

#[test]
fn a_bad_url_is_explained_without_its_password() {
    for (url, advice) in [
        ("mysql://me:hunter2@127.0.0.1/db", "postgres://"),
        ("host=127.0.0.1 password=hunter2", "postgres://"),
        ("postgres://me:x@hunter2@127.0.0.1/db", "%40"),
        ("postgres://127.0.0.1/db?password=x@hunter2", "%40"),
        ("postgres://me:hunter2", "port"),
        ("postgres://127.0.0.1/db&password=hunter2", "follow a ?"),
        ("postgres://me:hunter2@/db", "no host"),
        ("postgres://127.0.0.1/db?password=x&hunter2=y", "%26"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmod=require", "sslmod"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=yes", "verify-full"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=verify-ca", "needs sslrootcert"),
        (
            "postgres://me:hunter2@127.0.0.1/db?sslmode=require&sslrootcert=system",
            "needs sslmode=verify-full",
        ),
        ("postgres://me:hunter2@127.0.0.1/db?sslrootcert=no%20such.pem", "no such.pem"),
        ("postgres://me:hunter2@127.0.0.1/db?gssencmode=require", "gssencmode"),
        ("postgres://me@127.0.0.1/db?sslpassword=hunter2", "sslpassword"),
        ("postgres://me:hunter2@127.0.0.1/db?target_session_attrs=main", "prefer-standby"),
        ("postgres://me:hunter2@127.0.0.1/db?port=1,2", "one port"),
        ("postgres://me:hunter2@a,b/db?hostaddr=127.0.0.1", "one hostaddr"),
    ] {
        let reason = Address::parse(url).and_then(|address| address.connector());
        let reason = reason.err().expect(url).to_string();
        assert!(reason.contains(advice) && !reason.contains("hunter2"), "{url}: {reason}");
    }
}

#[test]
fn hosts_and_ports_are_paired_as_libpq_pairs_them() {
    for (place, label) in [
        ("a,b:2/db", "a:5432,b:2/db"),
        ("a/db?port=2", "a:2/db"),
        ("a:1/db?host=b", "b:1/db"),
        ("/db?host=a,b&port=1", "a:1,b:1/db"),
        ("/db?host=a%2Cb&port=1,2", "a:1,b:2/db"),
        (":1/db?hostaddr=127.0.0.1", "127.0.0.1:1/db"),
        ("[::1]:1?dbname=db", "::1:1/db"),
    ] {
        assert_eq!(Address::parse(&format!("postgres://me@{place}")).unwrap().label(), label);
    }
}

#[test]
fn the_parameters_that_psql_takes_are_taken() {
    let Some(server) = Server::shared() else { return };
    let parameters = "gssencmode=disable&keepalives_count=3&client_encoding=LATIN1&ssl=true\
        &target_session_attrs=primary&sslcompression=0&sslsni=1&krbsrvname=postgres\
        &fallback_application_name=libpq&ssl_max_protocol_version=TLSv1.2";
    let backend = connect(&format!("{}&{parameters}", server.url), PostgresSettings::default());
    block_on(backend.append(Append::new(&lease(&backend), "é😀", None, b"one\n"))).unwrap();
    assert_eq!(server.sql("SELECT name FROM turnkeep_logs"), ["é😀"]);
    let tls = "SELECT DISTINCT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'libpq'";
    assert_eq!(server.sql(tls), ["TLSv1.2"]);
}

#[cfg(unix)]
#[test]
fn sslmode_does_not_apply_to_a_unix_socket() {
    let Some(server) = Server::shared() else { return };
    let folder = env::var("TURNKEEP_POSTGRES_CA").unwrap().replace("/root.crt", "");
    let port = place(&server.url).split_once(':').unwrap().1;
    for hosts in [folder.clone(), format!("{folder},127.0.0.1")] {
        let url = format!("{}&host={hosts}&port={port}&sslmode=require", server.url_at(""));
        let _backend = connect(&format!("{url}&application_name=socket"), Default::default());
        let query =
            "SELECT DISTINCT client_port FROM pg_stat_activity WHERE application_name = 'socket'";
        assert_eq!(server.sql(query), ["-1"]);
    }
}

#[test]
fn a_database_that_is_not_there_or_never_answers_is_unavailable() {
    let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listen();
    let closed = listen().local_addr().unwrap();
    for address in [closed, silent.local_addr().unwrap()] {
        let settings = PostgresSettings::default().with_timeout(Duration::from_millis(200));
        let error = block_on(Postgres::connect_with(
            &format!("postgres://me:hunter2@{address}/db"),
            settings,
        ))
        .unwrap_err();
        assert!(matches!(error, Error::Unavailable { .. }), "{error}");
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(&address.to_string()) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_password_is_never_shown() {
    let Some(server) = Server::shared() else { return };
    let password = server.url.split([':', '@']).nth(2).unwrap();
    let reason = refusal(&server.url.replace(password, "hunter2"));
    assert!(reason.contains("28P01") && !reason.contains("hunter2"), "{reason}");

    let backend = server.connect();
    let shown = format!("{backend:#?} {:#?}", lease(&backend));
    assert!(shown.contains("127.0.0.1") && !shown.contains(password), "{shown}");
}

#[test]
fn sslmode_decides_whether_the_connection_is_encrypted() {
    let Some(server) = Server::shared() else { return };
    let root = env::var("TURNKEEP_POSTGRES_CA").unwrap();
    let verified = format!("sslmode=verify-full&sslrootcert={root}");
    let cases = [("", "t"), ("sslmode=disable", "f"), ("sslmode=require", "t"), (&verified, "t")];
    for (number, (options, is_encrypted)) in cases.into_iter().enumerate() {
        let url = format!("{}&application_name=tls{number}&{options}", server.url);
        let _backend = connect(&url, PostgresSettings::default());
        let query = format!(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'tls{number}'"
        );
        assert_eq!(server.sql(&query), [is_encrypted], "{options}");
    }
}

#[test]
fn a_certificate_is_checked_as_far_as_sslmode_asks() {
    let Some(server) = Server::shared() else { return };
    let root = env::var("TURNKEEP_POSTGRES_CA").unwrap();
    // `hostaddr` is where to connect, so the other name is only compared and never looked up.
    let misnamed = format!(
        "{}&hostaddr=127.0.0.1&sslrootcert={root}",
        server.url.replace("127.0.0.1", "localhost")
    );
    connect(&format!("{misnamed}&sslmode=verify-ca"), PostgresSettings::default());
    let reason = refusal(&format!("{misnamed}&sslmode=verify-full"));
    assert!(reason.contains("not valid for name"), "{reason}");

    // The server's own certificate signed nothing.
    let stranger = root.replace("root.crt", "server.crt");
    for mode in ["require", "verify-ca", "verify-full"] {
        let reason = refusal(&format!("{}&sslmode={mode}&sslrootcert={stranger}", server.url));
        assert!(reason.contains("UnknownIssuer"), "{reason}");
    }
    refusal(&format!("{}&sslmode=verify-full", server.url));
}

#[test]
fn replicas_that_start_together_create_the_schema_once() {
    let Some(server) = Server::shared() else { return };
    let url = &server.url;
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| connect(url, PostgresSettings::default()));
        }
    });
    assert_eq!(server.sql("SELECT version FROM turnkeep_schema"), ["1"]);
}

#[test]
fn a_newer_schema_is_refused() {
    let Some(server) = Server::shared() else { return };
    server.connect();
    server.sql("INSERT INTO turnkeep_schema (version) VALUES (2)");
    let reason = refusal(&server.url);
    assert!(reason.contains("schema version 2") && reason.contains("upgrade"), "{reason}");
}

#[test]
fn a_read_only_connection_can_read() {
    let Some(server) = Server::shared() else { return };
    let writer = server.connect();
    block_on(writer.append(Append::new(&lease(&writer), LOG, None, b"one\n"))).unwrap();
    let reader = connect(
        &format!("{}%20-cdefault_transaction_read_only%3Don", server.url),
        PostgresSettings::default(),
    );
    assert_eq!(text(&reader, LOG), "one\n");
}
