//! Reset rules, and the types of chat that they apply to.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::Deserialize;

const DEFAULT_HOUR: u8 = 4;

/// A rule for when sessions are reset: daily, after idleness, or both. What a rule leaves unset
/// comes from a more general rule, and failing that it means daily at 04:00, with no idle limit.
///
/// A channel's rule stands alone. Otherwise each field comes from the rule for the type of chat
/// (`direct`, `group` or `thread`), or else from the general rule.
///
/// When clocks go back, a repeated reset hour counts the first time. When they go forward over it,
/// 02:00 becomes 03:00. A system clock that steps back ends no session. With `resetGraceMinutes`, a
/// daily reset waits until the chat has been quiet for that long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
#[non_exhaustive]
pub struct ResetRule {
    mode: Option<Mode>,
    at_hour: Option<Hour>,
    #[serde(default, rename = "idleMinutes", deserialize_with = "idle_minutes")]
    idle: Option<Duration>,
}

impl ResetRule {
    /// Creates a rule that resets sessions at this hour of each day, in the host's zone. An hour
    /// past 23 counts as 23.
    pub fn daily(hour: u8) -> Self {
        Self { mode: Some(Mode::Daily), at_hour: Some(Hour(hour.min(23))), idle: None }
    }

    /// Creates a rule that resets a session only once no one has written for this long.
    pub fn idle(limit: Duration) -> Self {
        Self { mode: Some(Mode::Idle), at_hour: None, idle: Some(limit) }
    }

    /// Creates a rule under which sessions are reset only on command.
    pub fn never() -> Self {
        Self::idle(Duration::MAX)
    }

    /// Adds an idle limit, so that a session is also reset once no one has written for this long.
    #[must_use]
    pub fn with_idle(self, limit: Duration) -> Self {
        Self { idle: Some(limit), ..self }
    }

    pub(super) fn or(self, general: Self) -> Self {
        // An idle limit that was written for this chat holds even if no other chat ever resets.
        let general_mode = match general.mode {
            Some(Mode::None) if self.idle.is_some() => Some(Mode::Idle),
            mode => mode,
        };
        Self {
            mode: self.mode.or(general_mode),
            at_hour: self.at_hour.or(general.at_hour),
            idle: self.idle.or(general.idle),
        }
    }

    pub(super) fn daily_hour(self) -> Option<u8> {
        matches!(self.mode, None | Some(Mode::Daily))
            .then(|| self.at_hour.map_or(DEFAULT_HOUR, |Hour(hour)| hour))
    }

    pub(super) fn idle_limit(self) -> Option<Duration> {
        self.idle.filter(|limit| *limit != Duration::MAX && self.mode != Some(Mode::None))
    }
}

/// The types of chat that can have a reset rule of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResetType {
    /// Direct messages.
    Direct,
    /// Groups, channels and rooms.
    Group,
    /// Threads and topics, in any chat.
    Thread,
}

/// A reset rule's `mode` in the config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Daily,
    Idle,
    None,
}

/// An hour of the day, from 0 to 23.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
struct Hour(u8);

impl TryFrom<f64> for Hour {
    type Error = String;

    fn try_from(hour: f64) -> Result<Self, String> {
        let whole = (0..24).find(|whole| f64::from(*whole) == hour);
        whole.map(Self).ok_or_else(|| format!("{hour} is not a whole hour from 0 to 23"))
    }
}

pub(crate) fn minutes(count: u64) -> Duration {
    Duration::from_secs(count.saturating_mul(60))
}

fn idle_minutes<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    Ok(Option::<NonZeroU64>::deserialize(input)?.map(|count| minutes(count.get())))
}
