//! The settings that decide which session a message joins, and when that session ends.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::id::fold;
use crate::reset::{ResetRule, ResetRules, ResetType, minutes};

/// The way that direct messages are divided into sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DmScope {
    /// Everyone shares one session. This suits an agent that only one person writes to.
    Main,
    /// One session for each sender's id, whatever the channel.
    PerPeer,
    /// One session for each sender on each channel.
    PerChannelPeer,
    /// One session for each sender on each of the host's accounts on each channel.
    #[default]
    PerAccountChannelPeer,
}

/// Settings for routing and resets. They deserialise from the config file's `session` object.
///
/// ```
/// use std::time::Duration;
/// use turnkeep_session_store::{DmScope, ResetRule, SessionSettings};
///
/// let settings = SessionSettings::default()
///     .with_dm_scope(DmScope::PerPeer)
///     .with_identity_link("mira", ["telegram:5550101", "discord:660033"])
///     .with_reset(ResetRule::daily(5).with_idle(Duration::from_secs(12 * 3600)));
/// assert_eq!(settings.dm_scope(), DmScope::PerPeer);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Written")]
#[non_exhaustive]
pub struct SessionSettings {
    /// While this is unset, the owner of an existing main session keeps that session.
    pub(crate) dm_scope: Option<DmScope>,
    global_scope: bool,
    main_key: String,
    /// For each folded id: the rank of the first link that lists it, and that link's name.
    links: HashMap<String, (usize, String)>,
    pub(crate) resets: ResetRules,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            dm_scope: None,
            global_scope: false,
            main_key: "main".into(),
            links: HashMap::new(),
            resets: ResetRules::default(),
        }
    }
}

impl SessionSettings {
    /// Returns openClaw 2026.6's defaults: all direct messages share one session, which ends daily
    /// at 04:00.
    pub fn openclaw() -> Self {
        Self::default().with_openclaw_defaults()
    }

    pub(crate) fn with_openclaw_defaults(mut self) -> Self {
        self.dm_scope.get_or_insert(DmScope::Main);
        self.resets.is_daily_by_default = true;
        self
    }

    /// Returns how direct messages are divided: by account, channel and peer by default.
    ///
    /// Until it is set, a sender whose exact address the main session's row records keeps that
    /// session, so that the owner of a folder from a shared scope carries on.
    ///
    /// Under the scope `main`, the row's delivery address stays with the first sender, even over a
    /// reset. To give the session to someone else, delete its row.
    pub fn dm_scope(&self) -> DmScope {
        self.dm_scope.unwrap_or_default()
    }

    /// Returns whether the main session's key is `global`.
    pub fn global_scope(&self) -> bool {
        self.global_scope
    }

    /// Returns the last part of the main session's key.
    pub fn main_key(&self) -> &str {
        &self.main_key
    }

    /// Returns the commands that start a new session: `/new` and `/reset` by default.
    pub fn reset_triggers(&self) -> &[String] {
        &self.resets.triggers
    }

    /// Returns how long a conversation must have been quiet before a daily reset ends it. Off by
    /// default.
    pub fn reset_grace(&self) -> Option<Duration> {
        self.resets.grace
    }

    /// Sets how direct messages are divided into sessions.
    #[must_use]
    pub fn with_dm_scope(self, dm_scope: DmScope) -> Self {
        Self { dm_scope: Some(dm_scope), ..self }
    }

    /// Sets whether the main session's key is `global`.
    #[must_use]
    pub fn with_global_scope(self, global_scope: bool) -> Self {
        Self { global_scope, ..self }
    }

    /// Sets the last part of the main session's key. A blank one changes nothing.
    #[must_use]
    pub fn with_main_key(self, main_key: &str) -> Self {
        let main_key = fold(main_key);
        if main_key.is_empty() { self } else { Self { main_key, ..self } }
    }

    /// Links these ids, each `<peer>` or `<channel>:<peer>`, as one person whose keys use `name`.
    /// An id that an earlier link lists stays with that link.
    #[must_use]
    pub fn with_identity_link(
        mut self,
        name: &str,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let link = (self.links.len(), name.trim().to_owned());
        for id in ids.into_iter().filter(|_| !link.1.is_empty()) {
            self.links.entry(fold(id.as_ref())).or_insert_with(|| link.clone());
        }
        self
    }

    /// Sets the reset rule for every session. Without one, sessions end only on command.
    #[must_use]
    pub fn with_reset(mut self, rule: ResetRule) -> Self {
        self.resets.general = Some(rule);
        self
    }

    /// Sets the reset rule for one type of chat. What it leaves unset comes from
    /// [`Self::with_reset`].
    #[must_use]
    pub fn with_reset_for_type(mut self, chat: ResetType, rule: ResetRule) -> Self {
        self.resets.by_type.get_or_insert_default().insert(chat, rule);
        self
    }

    /// Sets the reset rule for one channel. No other rule then applies to that channel.
    #[must_use]
    pub fn with_reset_for_channel(mut self, channel: &str, rule: ResetRule) -> Self {
        self.resets.by_channel.insert(fold(channel), rule);
        self
    }

    /// Sets the commands that start a new session. An empty list changes nothing.
    #[must_use]
    pub fn with_reset_triggers(
        mut self,
        triggers: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let triggers: Vec<_> = triggers.into_iter().map(|trigger| fold(trigger.as_ref())).collect();
        if !triggers.is_empty() {
            self.resets.triggers = triggers;
        }
        self
    }

    /// Sets how long a conversation must have been quiet before a daily reset ends it.
    #[must_use]
    pub fn with_reset_grace(mut self, grace: impl Into<Option<Duration>>) -> Self {
        self.resets.grace = grace.into().filter(|grace| !grace.is_zero());
        self
    }

    pub(crate) fn linked_name(&self, channel: &str, peer: &str) -> Option<&str> {
        let spellings = [fold(peer), fold(&format!("{channel}:{peer}"))];
        let first = spellings.iter().filter_map(|id| self.links.get(id)).min();
        first.map(|(_, name)| name.as_str())
    }
}

/// The `session` object as the config file spells it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Written {
    dm_scope: Option<DmScope>,
    scope: Option<Scope>,
    main_key: Option<String>,
    identity_links: IndexMap<String, Vec<String>>,
    reset: Option<ResetRule>,
    reset_by_type: Option<WrittenTypes>,
    reset_by_channel: IndexMap<String, ResetRule>,
    reset_triggers: Vec<String>,
    reset_grace_minutes: Option<u64>,
    idle_minutes: Option<NonZeroU64>,
}

/// The value of `session.scope` in the config file.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Scope {
    PerSender,
    Global,
}

/// The `session.resetByType` object as the config file spells it.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct WrittenTypes {
    direct: Option<ResetRule>,
    dm: Option<ResetRule>,
    group: Option<ResetRule>,
    thread: Option<ResetRule>,
}

impl From<Written> for SessionSettings {
    fn from(written: Written) -> Self {
        let mut settings = Self { dm_scope: written.dm_scope, ..Self::default() }
            .with_global_scope(written.scope == Some(Scope::Global))
            .with_main_key(&written.main_key.unwrap_or_default())
            .with_reset_triggers(written.reset_triggers)
            .with_reset_grace(written.reset_grace_minutes.map(minutes));
        for (name, ids) in written.identity_links {
            settings = settings.with_identity_link(&name, ids);
        }
        for (channel, rule) in written.reset_by_channel {
            settings = settings.with_reset_for_channel(&channel, rule);
        }
        settings.resets.general = written.reset;
        settings.resets.legacy_idle = written.idle_minutes.map(|idle| minutes(idle.get()));
        settings.resets.by_type = written.reset_by_type.map(|types| {
            let rules = [
                (ResetType::Direct, types.direct.or(types.dm)),
                (ResetType::Group, types.group),
                (ResetType::Thread, types.thread),
            ];
            rules.into_iter().filter_map(|(chat, rule)| Some((chat, rule?))).collect()
        });
        settings
    }
}
