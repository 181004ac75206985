//! Clocks and time zones.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use parking_lot::Mutex;
use turnkeep_session_store::Zone;

use crate::Error;

/// A source of the current time for [`Sessions`](crate::Sessions). The default is the system clock.
///
/// Resets, pruning and retention follow it. Lock waits and timeouts run on real time.
///
/// # Examples
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use turnkeep::{Clock, Memory, Sessions};
///
/// #[derive(Debug)]
/// struct Ahead(Duration);
///
/// impl Clock for Ahead {
///     fn now(&self) -> SystemTime {
///         SystemTime::now() + self.0
///     }
/// }
///
/// let sessions = Sessions::builder(Memory::new()).clock(Ahead(Duration::from_secs(60))).build()?;
/// # Ok::<(), turnkeep::Error>(())
/// ```
pub trait Clock: Debug + Send + Sync + 'static {
    /// Returns the current time. It may jump either way.
    fn now(&self) -> SystemTime;
}

/// The operating system's clock.
#[derive(Debug)]
pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// A clock that moves only when told to, for tests and replays. Clones show the same time.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use turnkeep::{Clock, ManualClock};
///
/// let clock = ManualClock::new(UNIX_EPOCH);
/// clock.clone().advance(Duration::from_secs(60));
/// assert_eq!(clock.now(), UNIX_EPOCH + Duration::from_secs(60));
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<SystemTime>>);

impl ManualClock {
    /// Creates a clock that is stopped at `now`.
    pub fn new(now: SystemTime) -> Self {
        Self(Arc::new(Mutex::new(now)))
    }

    /// Sets the clock to `now`, forwards or back.
    pub fn set(&self, now: SystemTime) {
        *self.0.lock() = now;
    }

    /// Advances the clock by `span`.
    pub fn advance(&self, span: Duration) {
        let mut now = self.0.lock();
        *now = now.checked_add(span).unwrap_or(*now);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        *self.0.lock()
    }
}

/// A zone of the system's time zone database.
#[derive(Debug)]
pub(crate) struct DatabaseZone(TimeZone);

impl DatabaseZone {
    /// Looks up a zone by name, or returns the system's own if there is no name.
    pub(crate) fn find(name: Option<&str>) -> Result<Self, Error> {
        let Some(name) = name else { return Ok(Self(TimeZone::system())) };
        TimeZone::get(name).map(Self).map_err(|_| Error::UnknownTimeZone { name: name.to_owned() })
    }
}

impl Zone for DatabaseZone {
    fn offset_seconds(&self, at: SystemTime) -> i32 {
        self.0.to_offset(Timestamp::try_from(at).unwrap_or_default()).seconds()
    }
}

/// Returns the date in `zone`, as `YYYY-MM-DD`.
pub(crate) fn local_date(now: SystemTime, zone: &dyn Zone) -> String {
    let offset = Offset::from_seconds(zone.offset_seconds(now)).unwrap_or(Offset::UTC);
    offset.to_datetime(Timestamp::try_from(now).unwrap_or_default()).date().to_string()
}
