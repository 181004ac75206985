//! The settings of the Postgres backend.

use std::time::Duration;

/// The lease lifetime, timeout and pool size of a [`Postgres`](crate::Postgres) backend.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PostgresSettings {
    pub(super) lease_ttl: Duration,
    pub(super) timeout: Duration,
    pub(super) pool_size: usize,
}

impl Default for PostgresSettings {
    fn default() -> Self {
        Self { lease_ttl: Duration::from_secs(30), timeout: Duration::from_secs(15), pool_size: 16 }
    }
}

impl PostgresSettings {
    /// Sets how long a lease outlives a process that has died or stalled: 30 seconds by default, kept
    /// between 100 milliseconds and a day.
    ///
    /// A live process renews its leases four times in this span, so they outlast an outage of up to
    /// about two thirds of it.
    #[must_use]
    pub fn with_lease_ttl(mut self, ttl: Duration) -> Self {
        self.lease_ttl = ttl.clamp(Duration::from_millis(100), Duration::from_hours(24));
        self
    }

    /// Sets how long one call may take, retries included, before it fails as
    /// [`Unavailable`](crate::Error::Unavailable): 15 seconds by default, kept between 10 milliseconds
    /// and 10 minutes.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        // The upper limit keeps every retry within the life of its receipt.
        self.timeout = timeout.clamp(Duration::from_millis(10), Duration::from_mins(10));
        self
    }

    /// Sets the most connections that calls may use: 16 by default, kept between 1 and 1,024. One more
    /// is set aside for renewing leases.
    #[must_use]
    pub fn with_pool_size(mut self, connections: usize) -> Self {
        self.pool_size = connections.clamp(1, 1024);
        self
    }
}
