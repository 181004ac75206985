//! The size limits and retention periods of a store.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use crate::key::SessionKey;
use crate::quantity::{Lifetime, Retention, Size};
use crate::row::Row;

const DEFAULT_PRUNE_AFTER: Duration = Duration::from_hours(30 * 24);
const DEFAULT_MAX_ENTRIES: usize = 500;

/// The choice of whether maintenance removes anything or only reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MaintenanceMode {
    /// Removes what is over the limits.
    #[default]
    Enforce,
    /// Only reports what would be removed.
    Warn,
}

impl MaintenanceMode {
    /// Returns the name used in the config file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Warn => "warn",
        }
    }
}

/// The limits on a store. They deserialise from `session.maintenance`.
///
/// By default they reach only automated sessions: those of cron jobs, hooks, heartbeats, ACP
/// clients, subagents and model probes. A limit reaches direct chats, and any other session that is
/// no group or thread, once it has been set.
///
/// A pass spares a key that is leased or that the host has exempted, a locked file, and a file
/// whose name turnkeep does not know. Rows that it may not remove do not count against the cap. A
/// cleanup holds the store to `maxEntries`. After a turn the store may overshoot by a tenth, at
/// least 25 rows (by none if the cap is under 50), so that it is cut back in batches. The context
/// engine is told of each subagent whose row is removed.
///
/// Maintenance does not act on what it cannot believe:
///
/// - A row whose `updatedAt` is before 1973, as one in seconds is, or over a day ahead, is spared.
/// - After 300 days in which the store was not used, which is more likely a wrong clock, ages count
///   from the next use.
/// - A cleanup refuses if `sessions.json` is missing, or was salvaged within a day. The disk budget
///   waits that day too, and beside a store whose sessions all began within a day, it spares the
///   transcripts that have no row.
///
/// The disk budget deletes, in this order: unused skills prompts; archives and files that no row
/// refers to; transcripts that successors replaced; and the oldest chats and automated sessions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "WrittenMaintenance")]
#[non_exhaustive]
pub struct MaintenanceSettings {
    mode: MaintenanceMode,
    /// `Some(None)` keeps for ever.
    prune_after: Option<Option<Duration>>,
    max_entries: Option<usize>,
    /// `Some(None)` keeps for ever.
    archive_retention: Option<Option<Duration>>,
    max_disk_bytes: Option<u64>,
    high_water_bytes: Option<u64>,
    /// Whether people's sessions and archives are treated as automated ones are, as in OpenClaw 2026.6.
    treats_all_alike: bool,
}

impl MaintenanceSettings {
    /// Returns openClaw 2026.6's defaults: direct chats go after 30 days or beyond 500 rows, and
    /// every archive after another 30 days.
    pub fn openclaw() -> Self {
        Self::default().with_openclaw_defaults()
    }

    pub(crate) fn with_openclaw_defaults(self) -> Self {
        Self { treats_all_alike: true, ..self }
    }

    /// Returns whether maintenance removes or only reports. It removes by default.
    pub fn mode(&self) -> MaintenanceMode {
        self.mode
    }

    /// Returns how long an unused automated session is kept, and then its archive: 30 days by
    /// default. `None` is for ever.
    pub fn prune_after(&self) -> Option<Duration> {
        self.prune_after.unwrap_or(Some(DEFAULT_PRUNE_AFTER))
    }

    /// Returns how long an unused direct chat is kept: for ever, unless [`Self::prune_after`] has
    /// been set.
    pub fn prune_chats_after(&self) -> Option<Duration> {
        self.prune_after().filter(|_| self.prune_after.is_some() || self.treats_all_alike)
    }

    /// Returns how many removable rows the store is cut back to: 500 by default.
    pub fn max_entries(&self) -> usize {
        self.max_entries.unwrap_or(DEFAULT_MAX_ENTRIES)
    }

    /// Returns whether [`Self::max_entries`] reaches direct chats, which it does once it has been
    /// set.
    pub fn caps_chats(&self) -> bool {
        self.max_entries.is_some() || self.treats_all_alike
    }

    /// Returns how long the archive that a reset makes of a person's conversation is kept. `None`,
    /// the default, is for ever.
    pub fn reset_archive_retention(&self) -> Option<Duration> {
        self.archive_retention.unwrap_or(self.prune_after().filter(|_| self.treats_all_alike))
    }

    /// Returns how long the archive of a person's conversation is kept after its row was removed:
    /// the longer of [`Self::reset_archive_retention`] and [`Self::prune_chats_after`].
    pub fn deleted_archive_retention(&self) -> Option<Duration> {
        if self.treats_all_alike {
            return self.prune_after();
        }
        Some(self.reset_archive_retention()?.max(self.prune_chats_after().unwrap_or_default()))
    }

    /// Returns whether the cap may remove the row, and therefore counts it.
    pub(crate) fn caps(&self, key: &SessionKey, row: &Row) -> bool {
        key.is_automated(row) || (self.caps_chats() && !key.is_protected(row))
    }

    pub(super) fn evicts_automated_first(&self) -> bool {
        !self.treats_all_alike
    }

    /// Returns how long an automated session's reset archive is kept.
    pub(super) fn automated_reset_archive_retention(&self) -> Option<Duration> {
        self.archive_retention.unwrap_or(self.prune_after())
    }

    /// Returns the size past which the folder is cut back. There is none by default.
    pub fn max_disk_bytes(&self) -> Option<u64> {
        self.max_disk_bytes
    }

    /// Returns the size that the folder is cut back to: by default, 80% of
    /// [`Self::max_disk_bytes`].
    pub fn high_water_bytes(&self) -> Option<u64> {
        let max = self.max_disk_bytes?;
        Some(self.high_water_bytes.unwrap_or((max - max.div_ceil(5)).max(1)).min(max))
    }

    /// Sets whether maintenance removes or only reports.
    #[must_use]
    pub fn with_mode(self, mode: MaintenanceMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets how long an unused session is kept, and applies that limit to direct chats too.
    #[must_use]
    pub fn with_prune_after(self, prune_after: impl Into<Option<Duration>>) -> Self {
        Self { prune_after: Some(prune_after.into()), ..self }
    }

    /// Sets the cap on removable rows, to at least 1, and applies it to direct chats too.
    #[must_use]
    pub fn with_max_entries(self, max_entries: usize) -> Self {
        Self { max_entries: Some(max_entries.max(1)), ..self }
    }

    /// Sets how long the archives that resets make are kept. `None` is for ever.
    #[must_use]
    pub fn with_reset_archive_retention(self, retention: impl Into<Option<Duration>>) -> Self {
        Self { archive_retention: Some(retention.into()), ..self }
    }

    /// Sets the folder's disk budget. Zero means no budget, rather than one that removes
    /// everything.
    #[must_use]
    pub fn with_max_disk_bytes(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { max_disk_bytes: bytes.into().filter(|bytes| *bytes > 0), ..self }
    }

    /// Sets the size that an over-budget folder is cut back to.
    #[must_use]
    pub fn with_high_water_bytes(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { high_water_bytes: bytes.into(), ..self }
    }
}

/// Returns the row count at which a write cuts a store back to `limit`. The slack lets it do so in
/// batches.
pub(crate) fn cap_trigger(limit: usize) -> usize {
    limit.saturating_add(if limit < 50 { 1 } else { limit.div_ceil(10).max(25) })
}

/// The `session.maintenance` object as the config file spells it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct WrittenMaintenance {
    mode: Option<MaintenanceMode>,
    prune_after: Option<Lifetime>,
    prune_days: Option<Lifetime>,
    max_entries: Option<NonZeroUsize>,
    reset_archive_retention: Option<Lifetime>,
    max_disk_bytes: Option<Size>,
    high_water_bytes: Option<Size>,
}

impl From<WrittenMaintenance> for MaintenanceSettings {
    fn from(written: WrittenMaintenance) -> Self {
        Self {
            mode: written.mode.unwrap_or_default(),
            prune_after: written.prune_after.or(written.prune_days).map(|span| span.0),
            max_entries: written.max_entries.map(NonZeroUsize::get),
            archive_retention: written.reset_archive_retention.map(|span| span.0),
            ..Self::default()
        }
        .with_max_disk_bytes(written.max_disk_bytes.and_then(|size| size.0))
        .with_high_water_bytes(written.high_water_bytes.and_then(|size| size.0))
    }
}

/// The retention of cron runs' rows and logs. It deserialises from the config file's `cron` object.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WrittenCron")]
#[non_exhaustive]
pub struct CronSettings {
    session_retention: Option<Duration>,
    run_log_keep_lines: usize,
    run_log_max_bytes: u64,
}

impl Default for CronSettings {
    fn default() -> Self {
        Self {
            session_retention: Some(Duration::from_hours(24)),
            run_log_keep_lines: 2000,
            run_log_max_bytes: 2_000_000,
        }
    }
}

impl CronSettings {
    /// Returns how long an isolated run's row is kept: a day by default. `None` leaves it to
    /// maintenance.
    pub fn session_retention(&self) -> Option<Duration> {
        self.session_retention
    }

    /// Returns the size past which a host that keeps run logs in files should trim one: 2,000,000
    /// by default.
    pub fn run_log_max_bytes(&self) -> u64 {
        self.run_log_max_bytes
    }

    /// Returns how many of its oldest records a job's run log of this length should drop.
    pub fn run_log_excess(&self, records: usize) -> usize {
        records.saturating_sub(self.run_log_keep_lines)
    }

    /// Sets how long an isolated run's row is kept. `None` leaves it to maintenance.
    #[must_use]
    pub fn with_session_retention(self, retention: impl Into<Option<Duration>>) -> Self {
        Self { session_retention: retention.into(), ..self }
    }

    /// Sets how many records a job's run log keeps: 2,000 by default.
    #[must_use]
    pub fn with_run_log_keep_lines(self, run_log_keep_lines: usize) -> Self {
        Self { run_log_keep_lines, ..self }
    }

    /// Sets the size past which a host should trim a run log's file.
    #[must_use]
    pub fn with_run_log_max_bytes(self, run_log_max_bytes: u64) -> Self {
        Self { run_log_max_bytes, ..self }
    }
}

/// The `cron` object as the config file spells it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct WrittenCron {
    session_retention: Option<Retention<1>>,
    run_log: Option<WrittenRunLog>,
}

/// The `cron.runLog` object as the config file spells it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct WrittenRunLog {
    keep_lines: Option<NonZeroUsize>,
    max_bytes: Option<Size>,
}

impl From<WrittenCron> for CronSettings {
    fn from(written: WrittenCron) -> Self {
        let (default, log) = (Self::default(), written.run_log.unwrap_or_default());
        Self {
            session_retention: written
                .session_retention
                .map_or(default.session_retention, |kept| kept.0),
            run_log_keep_lines: log
                .keep_lines
                .map_or(default.run_log_keep_lines, NonZeroUsize::get),
            run_log_max_bytes: log
                .max_bytes
                .map_or(default.run_log_max_bytes, |size| size.0.unwrap_or(u64::MAX)),
        }
    }
}
