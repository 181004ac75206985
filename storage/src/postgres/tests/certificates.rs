//! The certificates that the recipes in Postgres's manual make.

use std::env;
use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use super::server::{Server, connect, refusal};
use crate::PostgresSettings;
use crate::postgres::certificate::Certificate;

/// Returns the path of one of the files that `tests/postgres.sh` made.
fn file(name: &str) -> String {
    env::var("TURNKEEP_POSTGRES_CA").unwrap().replace("root.crt", name)
}

/// Has the server present another certificate, until it is dropped.
struct Presented<'a>(&'a Server);

impl Presented<'_> {
    fn set(&self, name: &str) {
        let (certificate, key) = (file(&format!("{name}.crt")), file(&format!("{name}.key")));
        self.0.sql(&format!("ALTER SYSTEM SET ssl_cert_file = '{certificate}'"));
        self.0.sql(&format!("ALTER SYSTEM SET ssl_key_file = '{key}'"));
        self.0.sql("SELECT pg_reload_conf()");
        self.0.wait_for("SHOW ssl_cert_file", &[&certificate]);
    }
}

impl Drop for Presented<'_> {
    fn drop(&mut self) {
        self.set("server");
    }
}

#[test]
fn a_self_signed_or_version_1_certificate_is_checked_as_psql_checks_it() {
    let Some(server) = Server::exclusive() else { return };
    let presented = Presented(&server);
    // `hostaddr` is where to connect, so a name is only compared and never looked up.
    let url = |host: &str, mode: &str, root: &str| {
        let url = server.url.replace("127.0.0.1", host);
        format!("{url}&hostaddr=127.0.0.1&sslmode={mode}&sslrootcert={}", file(root))
    };
    for (name, root, stranger) in
        [("self-signed", "self-signed.crt", "root.crt"), ("plain", "root.crt", "self-signed.crt")]
    {
        presented.set(name);
        for url in [
            format!("{}&sslmode=require", server.url),
            url("db.example", "verify-ca", root),
            url("localhost", "verify-full", root),
            url("localhost", "verify-full", root) + "&ssl_max_protocol_version=TLSv1.2",
        ] {
            connect(&url, PostgresSettings::default());
        }
        for url in [url("db.example", "verify-full", root), url("localhost", "verify-ca", stranger)]
        {
            let reason = refusal(&url);
            assert!(reason.contains("invalid peer certificate"), "{name}: {reason}");
        }
    }
}

#[test]
fn a_certificate_counts_only_for_its_name_and_its_time() {
    let Some(_server) = Server::shared() else { return };
    let der = CertificateDer::from_pem_file(file("self-signed.crt")).unwrap();
    let certificate = Certificate::parse(&der).unwrap();
    for (host, is_named) in [("LOCALHOST", true), ("a.localhost", false), ("127.0.0.1", false)] {
        assert_eq!(certificate.is_made_out_to(&ServerName::try_from(host).unwrap()), is_named);
    }
    let in_days = |days: i64| {
        let seconds = UnixTime::now().as_secs().saturating_add_signed(days * 86_400);
        certificate.check_validity(UnixTime::since_unix_epoch(Duration::from_secs(seconds)))
    };
    let expected = [Err(CertificateError::NotValidYet), Ok(()), Err(CertificateError::Expired)];
    assert_eq!([-1, 1, 3].map(in_days), expected);
}
