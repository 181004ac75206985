//! Conversions to and from the store's timestamps, which are milliseconds since 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) const MINUTE: i64 = 60_000;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// Late in the year 9999. Clamping to it keeps calendars and sums of instants from overflowing.
const LIMIT: i64 = 253_400_000_000_000;

pub(crate) fn clamp(millis: i64) -> i64 {
    millis.clamp(-LIMIT, LIMIT)
}

pub(crate) fn millis(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => clamp(span(after)),
        Err(before) => clamp(-span(before.duration())),
    }
}

pub(crate) fn span(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

pub(crate) fn instant(millis: i64) -> SystemTime {
    let distance = Duration::from_millis(clamp(millis).unsigned_abs());
    let time = if millis < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    };
    time.unwrap_or(UNIX_EPOCH)
}
