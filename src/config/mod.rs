//! Every setting in one place, from code or from an `openclaw.json`.

mod agents;
mod compaction;
mod environment;
mod error;
mod file;
mod keys;
mod legacy;
mod near_miss;
mod openclaw;
mod outline;
mod pruning;
mod syntax;
#[cfg(test)]
mod tests;
mod unread;
mod value;

use std::path::{Path, PathBuf};
use std::time::Duration;

use turnkeep_compaction::CompactionSettings;
use turnkeep_context::EngineSettings;
use turnkeep_pruning::PruningSettings;
use turnkeep_pruning::internal::AnthropicAuth;
use turnkeep_session_store::{
    AgentId, CronSettings, LockSettings, MaintenanceSettings, SessionSettings,
};
use turnkeep_storage::Files;

pub use self::error::ConfigError;
pub use self::legacy::LegacyKey;

/// All of turnkeep's settings. Build it in code, read it from a file, or change what was read.
///
/// Nothing comes from the environment unless [`Self::with_env`] is called.
///
/// ```
/// use turnkeep::Config;
///
/// let config = Config::parse("{ session: { maintenance: { maxEntries: 200 } } } // JSON5")?;
/// assert_eq!(config.maintenance().max_entries(), 200);
///
/// let error = Config::parse("{ session: { reset: { atHour: 24 } } }").unwrap_err();
/// assert!(error.to_string().contains("session.reset.atHour"));
/// # Ok::<(), turnkeep::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    session: SessionSettings,
    maintenance: MaintenanceSettings,
    cron: CronSettings,
    lock: LockSettings,
    pruning: PruningSettings,
    compaction: CompactionSettings,
    engines: EngineSettings,
    store_template: Option<String>,
    /// What `~` stands for in the store's template.
    home: Option<PathBuf>,
    time_zone: Option<String>,
    agents: Vec<AgentId>,
    default_agent: AgentId,
    heartbeat: Option<Duration>,
    // What has been chosen already, which a smart default must leave alone.
    has_pruning_mode: bool,
}

impl Config {
    /// Parses JSON5 text. Keys that turnkeep does not use are ignored.
    ///
    /// A bare number is in days for `pruneAfter` and `resetArchiveRetention`, in hours for
    /// `cron.sessionRetention`, and in minutes for `ttl` and `heartbeat.every`. Sizes are in powers
    /// of 1024.
    ///
    /// OpenClaw's older names are read too: `pruneDays`, `resetByType.dm`, and
    /// `session.idleMinutes`, which without a `reset` or `resetByType` sets an idle rule alone. Its
    /// overrides for single agents are ignored. To give an engine a secret, use
    /// `EngineSettings::with_entry`.
    ///
    /// # Errors
    ///
    /// [`ConfigError::Invalid`] for bad syntax, a bad value, a misspelt or misplaced key, two agents
    /// with one id, and a `$include` or `${…}` in a part that turnkeep reads.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        file::parse(text)
    }

    /// Reads and parses a JSON5 file. This blocks.
    ///
    /// # Errors
    ///
    /// [`ConfigError::Unreadable`] if the file cannot be read, and otherwise as [`Self::parse`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path)
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        Self::parse(&text).map_err(|error| error.in_file(path))
    }

    /// Applies the process's environment: overrides of the lock's time limits, the home folder, and
    /// which Anthropic credentials are in use. No credential's value is kept.
    ///
    /// | Variable | Effect |
    /// | --- | --- |
    /// | `OPENCLAW_SESSION_WRITE_LOCK_ACQUIRE_TIMEOUT_MS` | Overrides `acquireTimeoutMs`. `Infinity` waits for ever. |
    /// | `OPENCLAW_SESSION_WRITE_LOCK_STALE_MS`, `OPENCLAW_SESSION_WRITE_LOCK_MAX_HOLD_MS` | Override `staleMs` and `maxHoldMs`. |
    /// | `HOME` (`USERPROFILE` on Windows) | What `~` stands for in `session.store`. |
    /// | `ANTHROPIC_OAUTH_TOKEN`, `ANTHROPIC_API_KEY` | Show which credentials are in use, if the file does not. Their values are not kept. |
    ///
    /// A lock variable that is not a positive whole number is ignored.
    #[must_use]
    pub fn with_env(self) -> Self {
        self.with_env_from(|name| std::env::var(name).ok())
    }

    /// Applies environment variables as [`Self::with_env`] does, reading them through `lookup`.
    #[must_use]
    pub fn with_env_from(mut self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        self.lock = environment::override_lock(self.lock, &lookup);
        self.home = environment::home(&lookup).or(self.home);
        self.with_smart_defaults(environment::anthropic_auth(&lookup))
    }

    /// Opens the file backend under a state folder, or where [`Self::store_template`] points.
    ///
    /// # Errors
    ///
    /// [`Refused`](turnkeep_storage::Error::Refused) if the template begins with `~` and
    /// [`Self::with_env`] has not found a home folder. [`Io`](turnkeep_storage::Error::Io) if a
    /// folder cannot be used.
    pub fn open_files(
        &self,
        state_root: impl AsRef<Path>,
    ) -> Result<Files, turnkeep_storage::Error> {
        let template = self.store_template().unwrap_or_default();
        Files::open(state_root)?.with_store_template(template, self.home.as_deref())
    }

    /// Returns the obsolete keys in a config file's text. Text that is not JSON5 has none.
    #[doc(hidden)]
    pub fn legacy_keys(text: &str) -> Vec<LegacyKey> {
        legacy::find(text)
    }

    /// Returns a config file's text without its obsolete keys. Its comments and layout stay.
    #[doc(hidden)]
    pub fn without_legacy_keys(text: &str) -> String {
        legacy::remove(text)
    }

    /// Returns the settings for routing and resets.
    pub fn session(&self) -> &SessionSettings {
        &self.session
    }

    /// Returns the maintenance settings, which limit each agent's store.
    pub fn maintenance(&self) -> &MaintenanceSettings {
        &self.maintenance
    }

    /// Returns the retention settings for cron runs.
    pub fn cron(&self) -> &CronSettings {
        &self.cron
    }

    /// Returns the time limits of leases and locks.
    pub fn lock(&self) -> LockSettings {
        self.lock
    }

    /// Returns the settings for pruning old tool results.
    pub fn pruning(&self) -> &PruningSettings {
        &self.pruning
    }

    /// Returns the settings for when and how history is compacted.
    pub fn compaction(&self) -> &CompactionSettings {
        &self.compaction
    }

    /// Returns the settings that select the context engine and its options.
    pub fn engines(&self) -> &EngineSettings {
        &self.engines
    }

    /// Returns the path template of each agent's store, if it is not in the usual place. `~` and
    /// `{agentId}` are unexpanded. [`Self::open_files`] follows it; a backend that the host opens
    /// by itself does not.
    pub fn store_template(&self) -> Option<&str> {
        self.store_template.as_deref()
    }

    /// Returns the IANA name of the time zone of daily resets, if it is not the host's.
    pub fn time_zone(&self) -> Option<&str> {
        self.time_zone.as_deref()
    }

    /// Returns the configured agents. There may be none, and others may have stores too.
    pub fn agents(&self) -> &[AgentId] {
        &self.agents
    }

    /// Returns the agent that is used where none is named: `main` by default.
    pub fn default_agent(&self) -> &AgentId {
        &self.default_agent
    }

    /// Returns the configured agents and the default one.
    pub(crate) fn named_agents(&self) -> Vec<AgentId> {
        self.agents.iter().chain([&self.default_agent]).cloned().collect()
    }

    /// Returns the interval between heartbeats. Zero is never; `None` leaves it to the host.
    pub fn heartbeat(&self) -> Option<Duration> {
        self.heartbeat
    }

    /// Sets the settings for routing and resets.
    #[must_use]
    pub fn with_session(self, session: SessionSettings) -> Self {
        Self { session, ..self }
    }

    /// Sets the maintenance settings, which limit each agent's store.
    #[must_use]
    pub fn with_maintenance(self, maintenance: MaintenanceSettings) -> Self {
        Self { maintenance, ..self }
    }

    /// Sets the retention settings for cron runs.
    #[must_use]
    pub fn with_cron(self, cron: CronSettings) -> Self {
        Self { cron, ..self }
    }

    /// Sets the time limits of leases and locks.
    #[must_use]
    pub fn with_lock(self, lock: LockSettings) -> Self {
        Self { lock, ..self }
    }

    /// Sets the pruning settings. No smart default changes them afterwards.
    #[must_use]
    pub fn with_pruning(self, pruning: PruningSettings) -> Self {
        Self { pruning, has_pruning_mode: true, ..self }
    }

    /// Sets the compaction settings.
    #[must_use]
    pub fn with_compaction(self, compaction: CompactionSettings) -> Self {
        Self { compaction, ..self }
    }

    /// Sets the settings that select the context engine and its options.
    #[must_use]
    pub fn with_engines(self, engines: EngineSettings) -> Self {
        Self { engines, ..self }
    }

    /// Sets the path template of each agent's store, which [`Self::open_files`] follows.
    #[must_use]
    pub fn with_store_template(self, template: impl Into<String>) -> Self {
        Self { store_template: Some(template.into()), ..self }
    }

    /// Sets the time zone of daily resets, by its IANA name.
    #[must_use]
    pub fn with_time_zone(self, name: impl Into<String>) -> Self {
        Self { time_zone: Some(name.into()), ..self }
    }

    /// Sets the configured agents.
    #[must_use]
    pub fn with_agents(self, agents: impl IntoIterator<Item = AgentId>) -> Self {
        Self { agents: agents.into_iter().collect(), ..self }
    }

    /// Sets the agent that is used where none is named.
    #[must_use]
    pub fn with_default_agent(self, default_agent: AgentId) -> Self {
        Self { default_agent, ..self }
    }

    /// Sets the interval between heartbeats. Zero is never.
    #[must_use]
    pub fn with_heartbeat(self, every: Duration) -> Self {
        Self { heartbeat: Some(every), ..self }
    }

    /// Applies the defaults for Anthropic credentials. It fills only what is unset, so the file's
    /// credentials win over the environment's by going first.
    fn with_smart_defaults(mut self, auth: Option<AnthropicAuth>) -> Self {
        let Some(auth) = auth else { return self };
        if !self.has_pruning_mode {
            self.pruning = self.pruning.with_mode(AnthropicAuth::PRUNING_MODE);
            self.has_pruning_mode = true;
        }
        self.heartbeat.get_or_insert(auth.heartbeat());
        self
    }
}
