//! The shape of `openclaw.json`, as far as turnkeep reads it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use turnkeep_compaction::CompactionSettings;
use turnkeep_context::EngineSettings;
use turnkeep_pruning::PruningSettings;
use turnkeep_pruning::internal::AnthropicAuth;
use turnkeep_session_store::{CronSettings, LockSettings, MaintenanceSettings, SessionSettings};

use super::agents::Agents;
use super::compaction::WrittenCompaction;
use super::error::ConfigError;
use super::outline::Node;
use super::pruning::WrittenPruning;
use super::value::{Apply, Minutes, ZoneName};
use super::{Config, syntax, unread};

pub(super) fn parse(text: &str) -> Result<Config, ConfigError> {
    let text = text.trim_start_matches('\u{feff}');
    if syntax::tokens(text).next().is_none() {
        let reason = "the file is empty; write `{}` to use the defaults";
        return Err(ConfigError::at(text, text.len(), None, reason));
    }
    syntax::check(text)?;
    // This goes first, so that a `${…}` in place of a number is not reported as a bad number.
    let outline = Node::parse(text);
    unread::check(text, &outline)?;
    // Two types share the `session` object. Reading it twice, where serde's `flatten` would
    // read it once, keeps the place of a bad value.
    let (root, only): (Root, OnlySession) = (read(text)?, read(text)?);
    root.agents.check_distinct(text, &outline)?;
    let Root { session: storage, cron, agents, auth, plugins, memory } = root;
    let defaults = agents.defaults.as_ref();
    let config = Config {
        session: only.session,
        maintenance: storage.maintenance,
        cron,
        lock: storage.write_lock,
        pruning: defaults.map(AgentDefaults::pruning).unwrap_or_default(),
        compaction: defaults.map(AgentDefaults::compaction).unwrap_or_default(),
        engines: plugins.engines().apply(memory.citations, EngineSettings::with_citations_mode),
        store_template: storage.store.filter(|template| !template.trim().is_empty()),
        home: None,
        time_zone: storage.time_zone.map(|name| name.0),
        agents: agents.ids(),
        default_agent: agents.default_id(),
        heartbeat: defaults.and_then(|all| all.heartbeat.every).map(|every| every.0),
        has_pruning_mode: defaults.is_some_and(|all| all.context_pruning.mode.is_some()),
    };
    Ok(config.with_smart_defaults(auth.anthropic()))
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    serde_path_to_error::deserialize(&mut json5::Deserializer::from_str(text)).map_err(|error| {
        let key = error.path().iter().next().map(|_| error.path().to_string());
        ConfigError::invalid(key, error.inner())
    })
}

/// The top-level object of a config file.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct Root {
    session: Storage,
    cron: CronSettings,
    agents: Agents,
    auth: Auth,
    plugins: Plugins,
    memory: Memory,
}

/// The top-level object, read again for the routing and reset keys of `session`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct OnlySession {
    session: SessionSettings,
}

/// The keys of `session` that are not about routing or resets.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Storage {
    store: Option<String>,
    time_zone: Option<ZoneName>,
    maintenance: MaintenanceSettings,
    write_lock: LockSettings,
}

/// The `agents.defaults` object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct AgentDefaults {
    context_pruning: WrittenPruning,
    context_limits: ContextLimits,
    compaction: WrittenCompaction,
    heartbeat: Heartbeat,
    sandbox: Sandbox,
}

impl AgentDefaults {
    fn pruning(&self) -> PruningSettings {
        let max_chars = self.context_limits.tool_result_max_chars;
        self.context_pruning
            .settings()
            .apply(max_chars, PruningSettings::with_tool_result_max_chars)
    }

    fn compaction(&self) -> CompactionSettings {
        let is_sandboxed = self.sandbox.mode.as_deref().is_some_and(|mode| mode != "off");
        let is_read_only = matches!(self.sandbox.workspace_access, Some(Access::Ro | Access::None));
        self.compaction.settings(!(is_sandboxed && is_read_only))
    }
}

/// The `agents.defaults.contextLimits` object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct ContextLimits {
    tool_result_max_chars: Option<u64>,
}

/// The `agents.defaults.heartbeat` object.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Heartbeat {
    every: Option<Minutes>,
}

/// The `agents.defaults.sandbox` object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Sandbox {
    mode: Option<String>,
    workspace_access: Option<Access>,
}

/// The values of `sandbox.workspaceAccess`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Rw,
    Ro,
    None,
}

/// The `auth` object, which shows the kind of Anthropic credentials in use.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Auth {
    profiles: BTreeMap<String, Profile>,
    order: BTreeMap<String, Vec<String>>,
}

/// A value of `auth.profiles`.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Profile {
    provider: String,
    mode: String,
}

impl Auth {
    fn anthropic(&self) -> Option<AnthropicAuth> {
        let profiles = self.profiles.iter().filter_map(|(id, profile)| {
            Some((id.as_str(), AnthropicAuth::of_profile(&profile.provider, &profile.mode)?))
        });
        let orders =
            ["anthropic", "claude-cli"].into_iter().filter_map(|name| self.order.get(name));
        let order: Vec<_> = orders.flatten().map(String::as_str).collect();
        AnthropicAuth::choose(&profiles.collect::<Vec<_>>(), &order)
    }
}

/// The `plugins` object.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Plugins {
    slots: Slots,
    entries: BTreeMap<String, Plugin>,
}

/// The `plugins.slots` object, which selects the context engine.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Slots {
    context_engine: Option<String>,
}

/// A value of `plugins.entries`.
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

/// The `memory` object.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Memory {
    citations: Option<String>,
}
