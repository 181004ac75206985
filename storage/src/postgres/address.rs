//! Connection URLs. Nothing here repeats a URL, or a part of one that might belong to its password.

use std::error::Error as _;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{Roots, Trust};
use crate::Error;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];

/// Where the database is and how to know it.
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) trust: Trust,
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
        let (mode, trust) = security(mode, roots)?;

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
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("turnkeep");
        }
        // The driver's two hours would let a firewall forget an idle connection first.
        if !query.contains("keepalives_idle=") {
            config.keepalives_idle(Duration::from_secs(60));
        }
        Ok(Self { config, trust })
    }

    /// Hosts, ports and database: what may be shown.
    pub(super) fn label(&self) -> String {
        let names = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(path) => path.display().to_string(),
        });
        let mut hosts: Vec<String> = names.collect();
        if hosts.is_empty() {
            hosts.extend(self.config.get_hostaddrs().iter().map(ToString::to_string));
        }
        for (host, port) in hosts.iter_mut().zip(self.config.get_ports()) {
            *host = format!("{host}:{port}");
        }
        format!("{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

fn parse_roots(value: &str) -> Result<Roots, Error> {
    match percent_decode_str(value).decode_utf8() {
        Ok(path) if path == "system" => Ok(Roots::System),
        Ok(path) => Ok(Roots::File(path.into_owned().into())),
        Err(_) => Err(invalid("sslrootcert is not UTF-8")),
    }
}

/// Gives the modes the meanings that they have for `psql`.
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
