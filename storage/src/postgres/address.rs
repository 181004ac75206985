//! Parsing of connection URLs. Nothing here repeats a URL, or a part of one that might belong to
//! its password.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{Roots, Trust};
use crate::Error;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];

/// Ends the message of a TLS failure when the user never asked for TLS.
const DEFAULT_MODE_ADVICE: &str = "; the URL has no sslmode, which means verify-full for a host on \
    the network. Set sslrootcert to the root that signed the server's certificate and use the host \
    name in that certificate, or set sslmode=require to encrypt without checking it, or \
    sslmode=disable for a server without TLS";

/// A parsed URL: the driver's config, and how to verify the server's certificate.
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) trust: Trust,
    /// What to add to the message of a TLS failure. It is empty if the URL chose the mode.
    pub(super) tls_advice: &'static str,
}

pub(super) fn is_url(text: &str) -> bool {
    SCHEMES.iter().any(|scheme| text.trim_start().starts_with(scheme))
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let url = url.trim();
        if !is_url(url) {
            return Err(invalid("it does not begin with postgres://"));
        }
        // The driver would take part of such a password for a host name, and look it up.
        if url
            .split_once('@')
            .is_some_and(|(credentials, rest)| credentials.contains('?') || rest.contains('@'))
        {
            return Err(invalid("inside a name or password, write @ as %40 and ? as %3F"));
        }

        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => roots = Some(parse_roots(value)?),
                _ => others.push(parameter),
            }
        }

        let mut config = format!("{base}?{}", others.join("&")).parse::<Config>().map_err(|error| {
            // An unescaped & turns the rest of a password into an option's name, which the cause quotes.
            match error.source().filter(|_| !query.contains("password=")) {
                Some(cause) => invalid(&cause.to_string()),
                None => invalid("an option is unknown or has a bad value (inside a password, write & as %26)"),
            }
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        // Options that are not set off by a ? become part of a name, which errors show.
        if base.rsplit('@').next().is_some_and(|place| place.contains("password=")) {
            return Err(invalid("options must follow a ?"));
        }
        // The driver starts TLS only with a host name, and a certificate can be made out to an address.
        if config.get_hosts().is_empty() {
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        let is_verified_by_default = mode.is_none() && !is_local(&config);
        let (mode, trust) =
            security(if is_verified_by_default { Some("verify-full") } else { mode }, roots)?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("turnkeep");
        }
        // The driver's two hours would let a firewall forget an idle connection first.
        if !query.contains("keepalives_idle=") {
            config.keepalives_idle(Duration::from_secs(60));
        }
        let tls_advice = if is_verified_by_default { DEFAULT_MODE_ADVICE } else { "" };
        Ok(Self { config, trust, tls_advice })
    }

    /// Sets up TLS for this address. It reads certificates, so it blocks.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, Error> {
        self.trust.connector().map_err(|problem| Error::Refused {
            reason: format!("cannot set up TLS for Postgres: {problem}{}", self.tls_advice),
        })
    }

    /// Returns the hosts, ports and database, which are safe to show.
    pub(super) fn label(&self) -> String {
        let names = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(path) => path.display().to_string(),
        });
        let mut hosts: Vec<String> = names.collect();
        for (host, port) in hosts.iter_mut().zip(self.config.get_ports()) {
            *host = format!("{host}:{port}");
        }
        format!("{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

/// Returns whether every host is loopback or a Unix socket. No name is looked up, since the answer
/// could change.
fn is_local(config: &Config) -> bool {
    let is_loopback = |address: &IpAddr| address.to_canonical().is_loopback();
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name.eq_ignore_ascii_case("localhost")
                    || name.parse().is_ok_and(|address| is_loopback(&address))
            }
            #[cfg(unix)]
            Host::Unix(_) => true,
        }),
        // The driver connects to these, whatever the hosts are called.
        addresses => addresses.iter().all(is_loopback),
    }
}

fn parse_roots(value: &str) -> Result<Roots, Error> {
    match percent_decode_str(value).decode_utf8() {
        Ok(path) if path == "system" => Ok(Roots::System),
        Ok(path) => Ok(Roots::File(path.into_owned().into())),
        Err(_) => Err(invalid("sslrootcert is not UTF-8")),
    }
}

/// Maps `sslmode` and `sslrootcert` to TLS settings, as `psql` does.
fn security(mode: Option<&str>, roots: Option<Roots>) -> Result<(SslMode, Trust), Error> {
    match (mode, roots) {
        (Some("disable"), _) => Ok((SslMode::Disable, Trust::Anyone)),
        (Some("verify-full"), Some(roots)) => Ok((SslMode::Require, Trust::SignedForHost(roots))),
        (Some("verify-full"), None) | (None, Some(Roots::System)) => {
            Ok((SslMode::Require, Trust::SignedForHost(Roots::System)))
        }
        // Anyone can have a public root sign a certificate, so without the name it proves nothing.
        (Some(_), Some(Roots::System)) => {
            Err(invalid("sslrootcert=system needs sslmode=verify-full"))
        }
        (Some("verify-ca"), None) => Err(invalid("sslmode=verify-ca needs sslrootcert")),
        (Some("require" | "verify-ca"), roots) => {
            Ok((SslMode::Require, roots.map_or(Trust::Anyone, Trust::Signed)))
        }
        (None | Some("allow" | "prefer"), roots) => {
            Ok((SslMode::Prefer, roots.map_or(Trust::Anyone, Trust::Signed)))
        }
        (Some(_), _) => Err(invalid(
            "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
        )),
    }
}

fn invalid(problem: &str) -> Error {
    let reason = format!(
        "the Postgres URL is not valid: {problem}; the form is postgres://USER:SECRET@HOST:PORT/DATABASE"
    );
    Error::Refused { reason }
}
