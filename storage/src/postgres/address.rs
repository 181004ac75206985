//! Parsing of connection URLs. Nothing here repeats a URL, or a part of one that might belong to
//! its password.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameters, Wanted};
use super::tls::{Roots, Trust, Versions};
use crate::Error;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
const DEFAULT_PORT: u16 = 5432;

/// Ends the message of a TLS failure when the user never asked for TLS.
const DEFAULT_MODE_ADVICE: &str = "; the URL has no sslmode, which means verify-full for a host on \
    the network. Set sslrootcert to the root that signed the server's certificate and use the host \
    name in that certificate, or set sslmode=require to encrypt without checking it, or \
    sslmode=disable for a server without TLS";

/// A parsed URL: where to connect, the driver's config, and how to verify a certificate.
pub(super) struct Address {
    /// It names no host, because the driver is given one at a time.
    pub(super) config: Config,
    pub(super) targets: Vec<Target>,
    pub(super) wanted: Wanted,
    pub(super) trust: Trust,
    versions: Versions,
    /// What to add to the message of a TLS failure. It is empty if the URL chose the mode.
    pub(super) tls_advice: &'static str,
}

/// One of a URL's hosts.
pub(super) struct Target {
    pub(super) host: Host,
    /// Where to connect, whatever the host is called.
    pub(super) hostaddr: Option<IpAddr>,
    pub(super) port: u16,
}

pub(super) fn is_url(text: &str) -> bool {
    SCHEMES.iter().any(|scheme| text.trim_start().starts_with(scheme))
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let rest = SCHEMES.iter().find_map(|scheme| url.trim().strip_prefix(scheme));
        let rest = rest.ok_or_else(|| invalid("it does not begin with postgres://"))?;
        let (login, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        // Part of such a password would be taken for a host name, and be looked up.
        if login.contains('?') || rest.contains('@') {
            return Err(invalid("inside a name or password, write @ as %40 and ? as %3F"));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Options that are not set off by a ? become part of a name, which errors show.
        if place.contains("password=") {
            return Err(invalid("options must follow a ?"));
        }
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let given = Parameters::parse(query)?;
        let parse = |rest: String| {
            format!("postgres://{rest}").parse::<Config>().map_err(|error| {
                // An unescaped & turns the rest of a password into an option's name, which the
                // cause quotes.
                match error.source().filter(|_| !query.contains("password=")) {
                    Some(cause) => invalid(&cause.to_string()),
                    None => invalid(
                        "an option is unknown or has a bad value (inside a password, write & as %26)",
                    ),
                }
            })
        };
        let mut config = parse(format!("{login}/{database}?{}", given.for_driver.join("&")))?;
        let targets =
            targets(&parse(hosts.into())?, &parse(format!("?{}", given.hosts.join("&")))?)?;

        let is_verified_by_default = given.mode.is_none() && !targets.iter().all(Target::is_local);
        let mode = if is_verified_by_default { Some("verify-full") } else { given.mode.as_deref() };
        let (mut mode, mut trust) = security(mode, given.roots)?;
        if targets.iter().all(|target| target.name().is_none()) {
            (mode, trust) = (SslMode::Disable, Trust::Anyone);
        }
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name(given.fallback_name.as_deref().unwrap_or("turnkeep"));
        }
        // The driver's two hours would let a firewall forget an idle connection first.
        if !query.contains("keepalives_idle=") {
            config.keepalives_idle(Duration::from_secs(60));
        }
        let usual = if targets.len() > 1 { Wanted::PreferWritable } else { Wanted::Any };
        let tls_advice = if is_verified_by_default { DEFAULT_MODE_ADVICE } else { "" };
        let (wanted, versions) = (given.wanted.unwrap_or(usual), given.versions);
        Ok(Self { config, targets, wanted, trust, versions, tls_advice })
    }

    /// Sets up TLS for this address. It reads certificates, so it blocks.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, Error> {
        self.trust.connector(self.versions).map_err(|problem| Error::Refused {
            reason: format!("cannot set up TLS for Postgres: {problem}{}", self.tls_advice),
        })
    }

    /// Returns the hosts, ports and database, which are safe to show.
    pub(super) fn label(&self) -> String {
        let hosts: Vec<_> = self.targets.iter().map(Target::label).collect();
        format!("{}/{}", hosts.join(","), self.config.get_dbname().unwrap_or_default())
    }
}

impl Target {
    /// Returns the name that a certificate must have, or `None` for a Unix socket, which has no TLS.
    pub(super) fn name(&self) -> Option<&str> {
        match &self.host {
            Host::Tcp(name) => Some(name),
            #[cfg(unix)]
            Host::Unix(_) => None,
        }
    }

    pub(super) fn label(&self) -> String {
        match &self.host {
            Host::Tcp(name) => format!("{name}:{}", self.port),
            #[cfg(unix)]
            Host::Unix(folder) => format!("{}:{}", folder.display(), self.port),
        }
    }

    /// Returns whether this is loopback or a Unix socket. No name is looked up, since the answer
    /// could change.
    fn is_local(&self) -> bool {
        let Some(name) = self.name() else { return true };
        match self.hostaddr.or_else(|| name.parse().ok()) {
            Some(address) => address.to_canonical().is_loopback(),
            None => name.eq_ignore_ascii_case("localhost"),
        }
    }
}

/// Pairs hosts with addresses and ports. As in libpq, those after the `?` replace those before it.
fn targets(before: &Config, after: &Config) -> Result<Vec<Target>, Error> {
    let hosts = if after.get_hosts().is_empty() { before } else { after }.get_hosts();
    let ports = if after.get_ports().is_empty() { before } else { after }.get_ports();
    let addresses = after.get_hostaddrs();
    let count = hosts.len().max(addresses.len());
    if [hosts.len(), addresses.len()].iter().any(|len| ![0, count].contains(len)) {
        return Err(invalid("there must be one hostaddr for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(invalid("there must be one port, or one for each host"));
    }
    let target = |index: usize| {
        let hostaddr = addresses.get(index).copied();
        let host = match (hosts.get(index), hostaddr) {
            (Some(Host::Tcp(name)), _) if !name.is_empty() => Host::Tcp(name.clone()),
            // A certificate can be made out to an address.
            (_, Some(address)) => Host::Tcp(address.to_string()),
            #[cfg(unix)]
            (Some(socket @ Host::Unix(_)), None) => socket.clone(),
            _ => return Err(invalid("it names no host")),
        };
        let port = ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
        Ok(Target { host, hostaddr, port })
    };
    (0..count.max(1)).map(target).collect()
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

pub(super) fn invalid(problem: &str) -> Error {
    let reason = format!(
        "the Postgres URL is not valid: {problem}; the form is postgres://USER:SECRET@HOST:PORT/DATABASE"
    );
    Error::Refused { reason }
}
