//! The timeouts of leases and transcript locks.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::Deserialize;

/// The time limits of leases and transcript locks. It deserialises from `session.writeLock`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Written")]
#[non_exhaustive]
pub struct LockSettings {
    acquire_timeout: Option<Duration>,
    stale_after: Duration,
    max_hold: Duration,
}

impl Default for LockSettings {
    fn default() -> Self {
        Self {
            acquire_timeout: Some(Duration::from_secs(60)),
            stale_after: Duration::from_mins(30),
            max_hold: Duration::from_mins(5),
        }
    }
}

impl LockSettings {
    /// Returns how long to wait for a lock before failing as busy: a minute by default. `None`
    /// waits for ever.
    pub fn acquire_timeout(&self) -> Option<Duration> {
        self.acquire_timeout
    }

    /// Returns the age at which a transcript lock may be taken from its holder. Half an hour by
    /// default.
    pub fn stale_after(&self) -> Duration {
        self.stale_after
    }

    /// Returns how long a transcript lock is kept after the last sign of progress. Five minutes by
    /// default.
    pub fn max_hold(&self) -> Duration {
        self.max_hold
    }

    /// Sets how long to wait for a lock before failing as busy. `None` waits for ever.
    #[must_use]
    pub fn with_acquire_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { acquire_timeout: timeout.into(), ..self }
    }

    /// Sets the age at which a transcript lock may be taken from its holder.
    #[must_use]
    pub fn with_stale_after(self, stale_after: Duration) -> Self {
        Self { stale_after, ..self }
    }

    /// Sets how long a transcript lock is kept after the last sign of progress.
    #[must_use]
    pub fn with_max_hold(self, max_hold: Duration) -> Self {
        Self { max_hold, ..self }
    }
}

/// The `session.writeLock` object as the config file spells it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Written {
    acquire_timeout_ms: Option<NonZeroU64>,
    stale_ms: Option<NonZeroU64>,
    max_hold_ms: Option<NonZeroU64>,
}

impl From<Written> for LockSettings {
    fn from(written: Written) -> Self {
        let span = |millis: Option<NonZeroU64>| millis.map(|ms| Duration::from_millis(ms.get()));
        let default = Self::default();
        Self {
            acquire_timeout: span(written.acquire_timeout_ms).or(default.acquire_timeout),
            stale_after: span(written.stale_ms).unwrap_or(default.stale_after),
            max_hold: span(written.max_hold_ms).unwrap_or(default.max_hold),
        }
    }
}
