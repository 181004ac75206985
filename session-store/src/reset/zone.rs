//! Time zones, and finding the daily reset hour in one.

use std::time::SystemTime;

use crate::epoch::{self, DAY, HOUR};

/// A time zone, in which the daily reset hour is counted.
///
/// ```
/// use std::time::{Duration, SystemTime, UNIX_EPOCH};
/// use turnkeep::session_store::Zone;
///
/// struct Named(jiff::tz::TimeZone);
///
/// impl Zone for Named {
///     fn offset_seconds(&self, at: SystemTime) -> i32 {
///         self.0.to_offset(at.try_into().unwrap_or_default()).seconds()
///     }
/// }
///
/// let berlin = Named(jiff::tz::TimeZone::get("Europe/Berlin")?);
/// let july_2026 = UNIX_EPOCH + Duration::from_secs(1_783_000_000);
/// assert_eq!(berlin.offset_seconds(july_2026), 2 * 3600);
/// # Ok::<(), jiff::Error>(())
/// ```
pub trait Zone {
    /// Returns how many seconds the zone's clocks are ahead of UTC at this instant.
    fn offset_seconds(&self, at: SystemTime) -> i32;
}

/// A time zone with a constant offset from UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FixedOffset(i32);

impl FixedOffset {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(0);

    /// Creates the zone this many seconds ahead of UTC.
    pub fn from_seconds(seconds: i32) -> Self {
        Self(seconds)
    }
}

impl Zone for FixedOffset {
    fn offset_seconds(&self, _: SystemTime) -> i32 {
        self.0
    }
}

pub(crate) fn boundary_at_or_before(now: i64, hour: u8, zone: &dyn Zone) -> i64 {
    boundaries_around(now, hour, zone).rfind(|boundary| *boundary <= now).unwrap_or(now - DAY)
}

pub(super) fn boundary_after(start: i64, hour: u8, zone: &dyn Zone) -> i64 {
    boundaries_around(start, hour, zone).find(|boundary| *boundary > start).unwrap_or(start + DAY)
}

/// Returns the reset instants around `at`. Two days either way is enough even where a zone has
/// skipped a whole day.
fn boundaries_around(at: i64, hour: u8, zone: &dyn Zone) -> impl DoubleEndedIterator<Item = i64> {
    let today = (at + offset(zone, at)).div_euclid(DAY);
    (today - 2..=today + 2)
        .map(move |day| when_clocks_show(day * DAY + i64::from(hour) * HOUR, zone))
}

/// Converts a local time to an instant. A time that is shown twice means the first. One that is
/// skipped is read by the old offset.
fn when_clocks_show(wall_time: i64, zone: &dyn Zone) -> i64 {
    let [before, after] = [wall_time - DAY, wall_time + DAY].map(|at| offset(zone, at));
    let holds = |candidate: i64| offset(zone, wall_time - candidate) == candidate;
    wall_time - if !holds(before) && holds(after) { after } else { before }
}

fn offset(zone: &dyn Zone, at: i64) -> i64 {
    i64::from(zone.offset_seconds(epoch::instant(at))) * 1000
}
