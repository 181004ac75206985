//! What a URL with no `sslmode` means.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::{env, thread};

use futures_lite::future::block_on;
use tokio_postgres::config::SslMode;

use super::server::Server;
use crate::postgres::address::Address;
use crate::postgres::tls::{Roots, Trust};
use crate::{Error, Postgres, PostgresSettings};

fn security(place: &str) -> (SslMode, Trust) {
    let address = Address::parse(&format!("postgres://me@{place}")).unwrap();
    (address.config.get_ssl_mode(), address.trust)
}

/// Takes the URL's host for a remote one, but reaches it on loopback. The name is never looked up.
fn refusal_over_loopback(url: &str) -> String {
    let mut address = Address::parse(url).unwrap();
    address.targets[0].hostaddr = Some(Ipv4Addr::LOCALHOST.into());
    match block_on(Postgres::connect_to(address, PostgresSettings::default())) {
        Err(Error::Refused { reason }) => reason,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn a_host_on_the_network_is_verified() {
    for place in [
        "db.example/db",
        "192.0.2.1/db",
        "[2001:db8::1]/db",
        "localhost.example/db",
        "127.0.0.1.example/db",
        "localhost,db.example/db",
        "localhost/db?host=db.example",
        "localhost/db?hostaddr=192.0.2.1",
        "/db?hostaddr=127.0.0.1,192.0.2.1",
    ] {
        let chosen = security(place);
        assert!(
            matches!(chosen, (SslMode::Require, Trust::SignedForHost(Roots::System))),
            "{place}"
        );
    }
    let with_root = security("db.example/db?sslrootcert=root.pem");
    assert!(matches!(with_root, (SslMode::Require, Trust::SignedForHost(Roots::File(_)))));
}

#[test]
fn loopback_and_sockets_need_no_tls() {
    for place in [
        "localhost/db",
        "LOCALHOST:5433/db",
        "127.8.9.10/db",
        "[::1]/db",
        "[::ffff:127.0.0.1]/db",
        "localhost,127.0.0.1/db",
        "db.example/db?hostaddr=127.0.0.1",
    ] {
        assert!(matches!(security(place), (SslMode::Prefer, Trust::Anyone)), "{place}");
    }
    #[cfg(unix)]
    for place in ["%2Frun%2Fpostgresql/db", "/db?host=/run/postgresql&sslmode=verify-full"] {
        assert!(matches!(security(place), (SslMode::Disable, Trust::Anyone)), "{place}");
    }
}

#[test]
fn a_mode_in_the_url_wins() {
    assert!(matches!(security("db.example/db?sslmode=prefer"), (SslMode::Prefer, Trust::Anyone)));
    assert!(matches!(security("db.example/db?sslmode=disable"), (SslMode::Disable, _)));
}

#[test]
fn missing_roots_are_explained_by_the_default() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let url = format!("postgres://db.example/db?sslrootcert={}", empty.path().display());
    let problem = |url: &str| Address::parse(url).unwrap().connector().err().unwrap().to_string();
    assert!(problem(&url).contains("no sslmode"));
    assert!(!problem(&format!("{url}&sslmode=verify-full")).contains("no sslmode"));
}

#[test]
fn a_server_without_tls_is_refused_and_not_retried() {
    // Only the test server's root is needed, because the system may have none.
    let Some(_server) = Server::shared() else { return };
    let root = env::var("TURNKEEP_POSTGRES_CA").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    // It answers one request for TLS, so a retry would find the port closed and time out.
    let server = thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        client.read_exact(&mut [0; 8]).unwrap();
        client.write_all(b"N").unwrap();
    });
    let reason =
        refusal_over_loopback(&format!("postgres://me@db.example:{port}/db?sslrootcert={root}"));
    assert!(reason.contains("not support TLS") && reason.contains("sslmode=disable"), "{reason}");
    server.join().unwrap();
}

#[test]
fn an_unknown_or_misnamed_certificate_is_refused_with_the_way_out() {
    let Some(server) = Server::shared() else { return };
    let root = env::var("TURNKEEP_POSTGRES_CA").unwrap();
    let url = server.url.replace("127.0.0.1", "db.example");
    // The server's own certificate signed nothing.
    let stranger = root.replace("root.crt", "server.crt");
    for (root, cause) in [(root, "not valid for name"), (stranger, "UnknownIssuer")] {
        let reason = refusal_over_loopback(&format!("{url}&sslrootcert={root}"));
        assert!(reason.contains(cause) && reason.contains("no sslmode"), "{reason}");
    }
}

#[test]
fn a_bare_hostaddr_is_the_name_that_the_certificate_must_have() {
    let Some(server) = Server::shared() else { return };
    let root = env::var("TURNKEEP_POSTGRES_CA").unwrap();
    let place = server.url.split(['@', '/']).nth(3).unwrap();
    let (host, port) = place.split_once(':').unwrap();
    let url = server.url.replace(place, "");
    let url = format!("{url}&hostaddr={host}&port={port}&sslmode=verify-full&sslrootcert={root}");
    assert!(block_on(Postgres::connect(&url)).is_ok());
}
