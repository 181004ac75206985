//! The reset policy, which ends a session daily, after idleness or on command.

mod rule;
mod zone;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

pub(crate) use self::rule::minutes;
pub use self::rule::{ResetRule, ResetType};
pub(crate) use self::zone::boundary_at_or_before;
pub use self::zone::{FixedOffset, Zone};
use crate::epoch;
use crate::id::fold;

/// The reason that a session was replaced by a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResetReason {
    /// The daily reset hour passed.
    Daily,
    /// No one wrote for longer than the idle limit.
    Idle,
    /// An authorised sender typed a command such as `/new`.
    Trigger,
    /// The host asked for the reset.
    Manual,
}

impl ResetReason {
    /// Returns whether a reset rule ended the session, and not a person or the host.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Daily | Self::Idle)
    }

    /// Returns the reason as one lowercase word, such as `daily`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Daily => "daily",
            Self::Idle => "idle",
            Self::Trigger => "trigger",
            Self::Manual => "manual",
        }
    }
}

/// The time and reason at which a session will expire if no one writes before then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextReset {
    at: i64,
    reason: ResetReason,
}

impl NextReset {
    /// Returns the instant after which the first message starts a new session. It may be in the
    /// past.
    pub fn at(&self) -> SystemTime {
        epoch::instant(self.at)
    }

    /// Returns the rule that will have ended the session.
    pub fn reason(&self) -> ResetReason {
        self.reason
    }
}

/// All the configured reset rules and triggers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResetRules {
    pub(crate) general: Option<ResetRule>,
    /// Even an empty map changes what `legacy_idle` means.
    pub(crate) by_type: Option<HashMap<ResetType, ResetRule>>,
    pub(crate) by_channel: HashMap<String, ResetRule>,
    pub(crate) legacy_idle: Option<Duration>,
    pub(crate) grace: Option<Duration>,
    /// Whether a session that no rule covers ends daily, as in OpenClaw 2026.6.
    pub(crate) is_daily_by_default: bool,
    /// The reset commands, trimmed and in lowercase.
    pub(crate) triggers: Vec<String>,
}

impl Default for ResetRules {
    fn default() -> Self {
        Self {
            general: None,
            by_type: None,
            by_channel: HashMap::new(),
            legacy_idle: None,
            grace: None,
            is_daily_by_default: false,
            triggers: vec!["/new".into(), "/reset".into()],
        }
    }
}

impl ResetRules {
    /// Returns the rules for one session. A session that a provider's own program holds expires
    /// only by a rule that someone wrote.
    pub(crate) fn policy(&self, chat: ResetType, channel: &str, is_cli_session: bool) -> Policy {
        let written = self.written_rule(chat, channel);
        let rule = written.unwrap_or_default();
        let is_exempt = written.is_none() && (is_cli_session || !self.is_daily_by_default);
        Policy {
            daily_hour: rule.daily_hour().filter(|_| !is_exempt),
            idle: rule.idle_limit().map(epoch::span),
            grace: self.grace.map(epoch::span),
        }
    }

    fn written_rule(&self, chat: ResetType, channel: &str) -> Option<ResetRule> {
        if let Some(rule) = self.by_channel.get(&fold(channel)) {
            return Some(*rule);
        }
        let for_type = self.by_type.as_ref().and_then(|rules| rules.get(&chat)).copied();
        let legacy = self.legacy_idle.map(|limit| match (&self.general, &self.by_type) {
            (None, None) => ResetRule::idle(limit),
            _ => ResetRule::default().with_idle(limit),
        });
        [for_type, self.general, legacy].into_iter().flatten().reduce(ResetRule::or)
    }

    /// Returns what follows the trigger, if `text` begins with one.
    pub(crate) fn after_trigger<'a>(&self, text: &'a str) -> Option<&'a str> {
        if after_command(text, "/reset soft").is_some() {
            return None;
        }
        let mut triggers = self.triggers.iter().filter(|trigger| !trigger.is_empty());
        triggers.find_map(|trigger| after_command(text, trigger))
    }
}

/// Returns what follows `command`, whose words may be in any case and parted by any whitespace.
fn after_command<'a>(text: &'a str, command: &str) -> Option<&'a str> {
    command.split_whitespace().try_fold(text.trim(), |text, wanted| {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let word = word.to_lowercase();
        let suffix = word.strip_prefix(wanted)?;
        // Telegram's command menu writes `/new@some_bot` in groups.
        let names_a_bot = wanted.starts_with('/') && suffix.len() > 1 && suffix.starts_with('@');
        (suffix.is_empty() || names_a_bot).then(|| rest.trim_start())
    })
}

/// The times at which a session began and a person last wrote in it. Neither is later than now.
#[derive(Clone, Copy)]
pub(crate) struct Activity {
    pub(crate) start: i64,
    pub(crate) last: i64,
}

/// The rules that apply to one session, with spans in milliseconds.
pub(crate) struct Policy {
    daily_hour: Option<u8>,
    idle: Option<i64>,
    grace: Option<i64>,
}

impl Policy {
    pub(crate) fn expiry(
        &self,
        activity: Activity,
        now: i64,
        zone: &dyn Zone,
    ) -> Option<ResetReason> {
        let is_in_grace = self.grace.is_some_and(|grace| now - activity.last <= grace);
        let daily = self
            .daily_hour
            .map(|hour| boundary_at_or_before(now, hour, zone))
            .filter(|boundary| activity.start < *boundary && !is_in_grace);
        let idle = self.idle_deadline(activity).filter(|deadline| now > *deadline);
        earlier(daily, idle).map(|reset| reset.reason)
    }

    pub(crate) fn next_reset(&self, activity: Activity, zone: &dyn Zone) -> Option<NextReset> {
        let grace_end = activity.last.saturating_add(self.grace.unwrap_or(i64::MIN));
        let daily = self
            .daily_hour
            .map(|hour| zone::boundary_after(activity.start, hour, zone).max(grace_end));
        earlier(daily, self.idle_deadline(activity))
    }

    fn idle_deadline(&self, activity: Activity) -> Option<i64> {
        self.idle.map(|limit| activity.last.saturating_add(limit))
    }
}

fn earlier(daily: Option<i64>, idle: Option<i64>) -> Option<NextReset> {
    [(daily, ResetReason::Daily), (idle, ResetReason::Idle)]
        .into_iter()
        .filter_map(|(at, reason)| Some(NextReset { at: at?, reason }))
        .min_by_key(|reset| reset.at)
}
