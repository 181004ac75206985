//! Failover: the choice of a server among a URL's hosts.
//!
//! The driver's own waits for ever on a host that accepts and then hangs, and keeps only the last
//! host's error.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::net::lookup_host;
use tokio_postgres::config::{Host, LoadBalanceHosts};
use tokio_postgres_rustls::MakeRustlsConnect;
use uuid::Uuid;

use super::address::{Address, Target};
use super::connection::{Connection, Endpoint, Socket};
use super::failure::Fault;
use super::parameters::Wanted;
use crate::Error;

/// A call's timeout is shared among no more servers than this, so that each has time to answer.
const MAX_SHARES: usize = 5;
const LONGEST_SHARE: Duration = Duration::from_secs(10);

/// A URL's hosts, and what all pools have learnt about them.
pub(super) struct Hosts {
    address: Address,
    tls: MakeRustlsConnect,
    pub(super) label: String,
    /// The index of the host to try first, so that one which hangs delays few connections.
    last_good: AtomicUsize,
    has_found_writable: AtomicBool,
}

/// How well a server suits the URL.
#[derive(PartialEq)]
enum Fit {
    Right,
    LastResort,
    Wrong,
}

impl Hosts {
    /// Sets up TLS. It reads certificates, so it blocks.
    pub(super) fn new(address: Address) -> Result<Self, Error> {
        Ok(Self {
            tls: address.connector()?,
            label: address.label(),
            address,
            last_good: AtomicUsize::default(),
            has_found_writable: AtomicBool::default(),
        })
    }

    /// Tries each host once, for a call that may take up to `timeout`.
    ///
    /// If none will do and any failed for a lasting reason, that is the failure.
    pub(super) async fn connect(&self, timeout: Duration) -> Result<Connection, Fault> {
        let (mut last_resort, mut lasting, mut passing) = (None, None, Vec::new());
        for index in self.order() {
            let target = &self.address.targets[index];
            let mut note = |fault| match fault {
                Fault::Passing(cause) => passing.push(self.about(target, &cause)),
                Fault::Lasting(cause) | Fault::NoSuchFunction(cause) => {
                    lasting.get_or_insert(self.about(target, &cause));
                }
                Fault::TimedOut | Fault::Declined(_) => {
                    passing.push(self.about(target, "no answer"))
                }
            };
            let sockets = within(self.share(timeout, 1), self.resolve(target)).await;
            let sockets = sockets.map_err(&mut note).unwrap_or_default();
            let share = self.share(timeout, sockets.len());
            for socket in sockets {
                let endpoint = Endpoint::new(socket, self.address.config.clone(), self.tls.clone());
                let opening = Connection::open(endpoint, timeout, self.address.tls_advice);
                let Ok(connection) = within(share, opening).await.map_err(&mut note) else {
                    continue;
                };
                match self.fit(&connection) {
                    Fit::Right => {
                        self.last_good.store(index, Relaxed);
                        self.has_found_writable.fetch_or(!connection.is_read_only, Relaxed);
                        return Ok(connection);
                    }
                    Fit::LastResort => last_resort = last_resort.or(Some(connection)),
                    Fit::Wrong => note(Fault::Passing(misfit(&connection).to_owned())),
                }
            }
        }
        // The host that refused us may be the one that takes writes.
        let hides_refusal = self.address.wanted == Wanted::PreferWritable && lasting.is_some();
        last_resort.filter(|_| !hides_refusal).ok_or_else(|| match lasting {
            Some(cause) => Fault::Lasting(cause),
            None => Fault::Passing(passing.join("; ")),
        })
    }

    /// Returns whether an open connection may still be used.
    pub(super) fn accepts(&self, connection: &Connection) -> bool {
        !connection.is_closed() && self.fit(connection) != Fit::Wrong
    }

    fn fit(&self, server: &Connection) -> Fit {
        let (is_right, will_do) = match self.address.wanted {
            Wanted::Any => (true, true),
            Wanted::ReadWrite => (!server.is_read_only, false),
            Wanted::ReadOnly => (server.is_read_only, false),
            Wanted::Primary => (!server.is_standby, false),
            Wanted::Standby => (server.is_standby, false),
            Wanted::PreferStandby => (server.is_standby, true),
            // A standby lags, so a process that writes must not read from one.
            Wanted::PreferWritable => {
                (!server.is_read_only, !self.has_found_writable.load(Relaxed))
            }
        };
        match (is_right, will_do) {
            (true, _) => Fit::Right,
            (false, true) => Fit::LastResort,
            (false, false) => Fit::Wrong,
        }
    }

    fn order(&self) -> Vec<usize> {
        let (mut order, first) =
            (Vec::from_iter(0..self.address.targets.len()), self.last_good.load(Relaxed));
        order.sort_by_key(|index| *index != first);
        self.shuffled(order)
    }

    fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.address.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            items.sort_by_cached_key(|_| Uuid::new_v4());
        }
        items
    }

    /// Returns how long to wait for one of a host's `addresses`, which leaves time for the others.
    fn share(&self, timeout: Duration, addresses: usize) -> Option<Duration> {
        let servers = (self.address.targets.len() - 1 + addresses).min(MAX_SHARES);
        let share = (servers > 1).then(|| LONGEST_SHARE.min(timeout / servers as u32));
        share.into_iter().chain(self.address.config.get_connect_timeout().copied()).min()
    }

    async fn resolve(&self, target: &Target) -> Result<Vec<Socket>, Fault> {
        let name = match &target.host {
            Host::Tcp(name) => name,
            #[cfg(unix)]
            Host::Unix(folder) => {
                return Ok(vec![Socket::Unix { folder: folder.clone(), port: target.port }]);
            }
        };
        let addresses = match target.hostaddr {
            Some(address) => vec![SocketAddr::new(address, target.port)],
            None => match lookup_host((name.as_str(), target.port)).await {
                Ok(found) => self.shuffled(found.collect()),
                Err(error) => return Err(Fault::Passing(error.to_string())),
            },
        };
        Ok(addresses
            .into_iter()
            .map(|address| Socket::Tcp { address, name: name.clone() })
            .collect())
    }

    fn about(&self, target: &Target, cause: &str) -> String {
        match self.address.targets.len() {
            1 => cause.to_owned(),
            _ => format!("{}: {cause}", target.label()),
        }
    }
}

fn misfit(server: &Connection) -> &'static str {
    match (server.is_standby, server.is_read_only) {
        (true, _) => "it is a standby, which target_session_attrs must allow",
        (false, true) => "it is a read-only primary, which target_session_attrs must allow",
        (false, false) => {
            "it is a primary that takes writes, which target_session_attrs must allow"
        }
    }
}

async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, work).await.unwrap_or(Err(Fault::TimedOut)),
        None => work.await,
    }
}
