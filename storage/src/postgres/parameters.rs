//! The parameters after a URL's `?`, of which libpq knows more than the driver.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::address::invalid;
use super::tls::{Roots, Versions};
use crate::Error;

/// A URL's parameters, sorted by who acts on them.
#[derive(Default)]
pub(super) struct Parameters {
    /// Those that the driver knows, and those that nobody does, still encoded.
    pub(super) for_driver: Vec<String>,
    /// `host`, `hostaddr` and `port`, still encoded.
    pub(super) hosts: Vec<String>,
    pub(super) mode: Option<String>,
    pub(super) roots: Option<Roots>,
    pub(super) versions: Versions,
    pub(super) wanted: Option<Wanted>,
    pub(super) fallback_name: Option<String>,
}

/// The kind of server to use, which `target_session_attrs` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
    /// The default for several hosts. A read-only server will do until one has taken writes.
    PreferWritable,
}

impl Parameters {
    pub(super) fn parse(query: &str) -> Result<Self, Error> {
        let mut parameters = Self::default();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some((name, value)) => parameters.add(name, value)?,
                None => parameters.for_driver.push(parameter.to_owned()),
            }
        }
        Ok(parameters)
    }

    fn add(&mut self, name: &str, encoded: &str) -> Result<(), Error> {
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.map_err(|_| invalid("the value of an option is not UTF-8"))?;
        match (name, &*value) {
            ("host" | "hostaddr" | "port" | "sslrootcert", "") => {}
            ("host", hosts) => self.hosts.extend(
                hosts
                    .split(',')
                    .map(|host| format!("host={}", utf8_percent_encode(host, NON_ALPHANUMERIC))),
            ),
            ("hostaddr" | "port", _) => self.hosts.push(format!("{name}={encoded}")),
            ("sslmode", mode) => self.mode = Some(mode.to_owned()),
            ("ssl", "true") | ("requiressl", "1") => self.mode = Some("require".to_owned()),
            ("sslrootcert", "system") => self.roots = Some(Roots::System),
            ("sslrootcert", path) => self.roots = Some(Roots::File(path.into())),
            ("ssl_min_protocol_version", "" | "TLSv1" | "TLSv1.1" | "TLSv1.2" | "TLSv1.3") => {
                self.versions.excludes_1_2 = value == "TLSv1.3"
            }
            ("ssl_max_protocol_version", "" | "TLSv1.2" | "TLSv1.3") => {
                self.versions.excludes_1_3 = value == "TLSv1.2"
            }
            ("target_session_attrs", kind) => self.wanted = Some(Wanted::parse(kind)?),
            ("fallback_application_name", name) => self.fallback_name = Some(name.to_owned()),
            // Zero asks for the system's default.
            ("keepalives_count", "0") => {}
            ("keepalives_count", _) => {
                self.for_driver.push(format!("keepalives_retries={encoded}"))
            }
            // These change nothing here. Text always travels as UTF-8, and GSSAPI is never tried.
            ("client_encoding" | "sslcompression" | "sslsni", _)
            | ("krbsrvname" | "gsslib" | "gssdelegation", _)
            | ("gssencmode" | "sslcertmode", "disable")
            | ("gssencmode", "prefer")
            | ("sslcertmode", "allow")
            | ("requiressl", "0")
            | ("replication", "0" | "false" | "off" | "no") => {}
            // To ignore one of these would give less protection than it asks for, or another login.
            (
                "gssencmode"
                | "sslcert"
                | "sslkey"
                | "sslpassword"
                | "sslcertmode"
                | "sslcrl"
                | "sslcrldir"
                | "requirepeer"
                | "require_auth"
                | "passfile"
                | "service"
                | "replication"
                | "ssl"
                | "requiressl"
                | "ssl_min_protocol_version"
                | "ssl_max_protocol_version",
                value,
            ) => {
                if !value.is_empty() {
                    return Err(invalid(&format!("turnkeep cannot do what its {name} asks for")));
                }
            }
            _ => self.for_driver.push(format!("{name}={encoded}")),
        }
        Ok(())
    }
}

impl Wanted {
    fn parse(kind: &str) -> Result<Self, Error> {
        match kind {
            "any" => Ok(Self::Any),
            "read-write" => Ok(Self::ReadWrite),
            "read-only" => Ok(Self::ReadOnly),
            "primary" => Ok(Self::Primary),
            "standby" => Ok(Self::Standby),
            "prefer-standby" => Ok(Self::PreferStandby),
            _ => Err(invalid(
                "target_session_attrs must be any, read-write, read-only, primary, standby or \
                 prefer-standby",
            )),
        }
    }
}
