//! The shape of `openclaw.json`, as far as turnkeep reads it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use turnkeep_compaction::CompactionSettings;
use turnkeep_context::EngineSettings;
use turnkeep_pruning::{AnthropicAuth, AuthProfile, PruningSettings};
use turnkeep_session_store::{
    AgentId, CronSettings, LockSettings, MaintenanceSettings, SessionSettings,
};

use super::compaction::WrittenCompaction;
use super::error::ConfigError;
use super::pruning::WrittenPruning;
use super::syntax;
use super::value::{Apply, Minutes, ZoneName};

/// What a file says.
pub(super) struct Written {
    pub(super) session: SessionSettings,
    pub(super) storage: Storage,
    pub(super) cron: CronSettings,
    pub(super) agents: Agents,
    pub(super) auth: Auth,
    pub(super) engines: EngineSettings,
}

impl Written {
    pub(super) fn parse(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}');
        syntax::check_depth(text)
            .and_then(|()| json5::from_str::<IgnoredAny>(text))
            .map_err(|error| ConfigError::invalid(None, &locate(error, text)))?;
        refuse_includes(text)?;
        // Two types share the `session` object. Reading it twice, where serde's `flatten` would
        // read it once, keeps the place of a bad value.
        let (root, only): (Root, OnlySession) = (read(text)?, read(text)?);
        Ok(Self {
            session: only.session,
            engines: root
                .plugins
                .engines()
                .apply(root.memory.citations, EngineSettings::with_citations_mode),
            storage: root.session,
            cron: root.cron,
            agents: root.agents,
            auth: root.auth,
        })
    }
}

/// What another file sets would fall back to its default, and the defaults remove sessions.
fn refuse_includes(text: &str) -> Result<(), ConfigError> {
    let (tokens, mut first): (Vec<_>, _) = (syntax::tokens(text).collect(), None);
    syntax::for_each_key(text, &tokens, |path, index| {
        let Some((&"$include", object)) = path.split_last() else { return };
        if let []
        | ["session" | "cron", ..]
        | ["agents"]
        | ["agents", "defaults"]
        | ["agents", "defaults", "compaction" | "contextPruning", ..] = object
        {
            first.get_or_insert_with(|| (path.join("."), tokens[index].start));
        }
    });
    first.map_or(Ok(()), |(key, offset)| {
        let place = json5::Position::from_offset(offset, text);
        let reason = "other files are not read; put their keys here";
        Err(ConfigError::invalid(Some(key), &json5::Error::custom_at(place, reason)))
    })
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    serde_path_to_error::deserialize(&mut json5::Deserializer::from_str(text)).map_err(|error| {
        let key = error.path().iter().next().map(|_| error.path().to_string());
        ConfigError::invalid(key, error.inner())
    })
}

/// An error with no place is one of running out of text.
fn locate(error: json5::Error, text: &str) -> json5::Error {
    error.with_position(json5::Position::from_offset(text.len(), text))
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Root {
    session: Storage,
    cron: CronSettings,
    agents: Agents,
    auth: Auth,
    plugins: Plugins,
    memory: Memory,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OnlySession {
    session: SessionSettings,
}

/// The keys of `session` that are not about routing or resets.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Storage {
    pub(super) store: Option<String>,
    pub(super) time_zone: Option<ZoneName>,
    pub(super) maintenance: MaintenanceSettings,
    pub(super) write_lock: LockSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct Agents {
    pub(super) defaults: Option<AgentDefaults>,
    list: Vec<Agent>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with an id")]
struct Agent {
    id: String,
    #[serde(default)]
    default: bool,
}

impl Agents {
    pub(super) fn ids(&self) -> Vec<AgentId> {
        let mut seen = std::collections::HashSet::new();
        let ids = self.list.iter().map(|agent| AgentId::new(&agent.id));
        ids.filter(|id| seen.insert(id.clone())).collect()
    }

    pub(super) fn default_id(&self) -> AgentId {
        let chosen = self.list.iter().find(|agent| agent.default).or(self.list.first());
        chosen.map(|agent| AgentId::new(&agent.id)).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct AgentDefaults {
    pub(super) context_pruning: WrittenPruning,
    context_limits: ContextLimits,
    compaction: WrittenCompaction,
    heartbeat: Heartbeat,
    sandbox: Sandbox,
}

impl AgentDefaults {
    pub(super) fn pruning(&self) -> PruningSettings {
        let max_chars = self.context_limits.tool_result_max_chars;
        self.context_pruning
            .settings()
            .apply(max_chars, PruningSettings::with_tool_result_max_chars)
    }

    pub(super) fn compaction(&self) -> CompactionSettings {
        let is_sandboxed = self.sandbox.mode.as_deref().is_some_and(|mode| mode != "off");
        let is_read_only = matches!(self.sandbox.workspace_access, Some(Access::Ro | Access::None));
        self.compaction.settings(!(is_sandboxed && is_read_only))
    }

    pub(super) fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat.every.map(|every| every.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct ContextLimits {
    tool_result_max_chars: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Heartbeat {
    every: Option<Minutes>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Sandbox {
    mode: Option<String>,
    workspace_access: Option<Access>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Rw,
    Ro,
    None,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct Auth {
    profiles: BTreeMap<String, Profile>,
    order: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Profile {
    provider: String,
    mode: String,
}

impl Auth {
    pub(super) fn anthropic(&self) -> Option<AnthropicAuth> {
        let profiles = self.profiles.iter();
        let profiles: Vec<_> = profiles
            .map(|(id, profile)| AuthProfile::new(id, &profile.provider, &profile.mode))
            .collect();
        let orders =
            ["anthropic", "claude-cli"].into_iter().filter_map(|name| self.order.get(name));
        let order: Vec<_> = orders.flatten().map(String::as_str).collect();
        AnthropicAuth::detect(&profiles, &order, None, None)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Plugins {
    slots: Slots,
    entries: BTreeMap<String, Plugin>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Slots {
    context_engine: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Plugin {
    enabled: Option<bool>,
    config: Option<Value>,
}

impl Plugins {
    fn engines(self) -> EngineSettings {
        let chosen =
            EngineSettings::default().apply(self.slots.context_engine, EngineSettings::with_slot);
        self.entries.into_iter().fold(chosen, |settings, (id, plugin)| {
            settings.with_entry(id, plugin.enabled != Some(false), plugin.config)
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Memory {
    citations: Option<String>,
}
