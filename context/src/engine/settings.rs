//! The settings of engines, and the arguments of factories and memory guidance.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::info::Capability;
use super::runtime::RuntimeSettings;
use super::session::EngineSession;

/// The host's callback for memory guidance.
type Guidance = dyn Fn(&MemoryQuery<'_>) -> Option<String> + Send + Sync;

/// The settings that select an engine and describe the host to it.
#[derive(Clone)]
pub struct EngineSettings {
    pub(super) slot: String,
    entries: BTreeMap<String, PluginEntry>,
    agent_dir: Option<PathBuf>,
    workspace_dir: Option<PathBuf>,
    pub(super) host_name: Option<String>,
    pub(super) runtime: RuntimeSettings,
    pub(super) capabilities: Vec<Capability>,
    pub(super) citations_mode: Option<String>,
    pub(super) memory_guidance: Option<Arc<Guidance>>,
    pub(super) has_recall_tools: bool,
}

/// One engine's settings, from `plugins.entries.<id>`.
#[derive(Clone)]
struct PluginEntry {
    is_enabled: bool,
    config: Option<Value>,
}

impl Default for EngineSettings {
    fn default() -> Self {
        Self {
            slot: String::new(),
            entries: BTreeMap::new(),
            agent_dir: None,
            workspace_dir: None,
            host_name: None,
            runtime: RuntimeSettings::default(),
            capabilities: Capability::EMBEDDED.to_vec(),
            citations_mode: None,
            memory_guidance: None,
            has_recall_tools: false,
        }
    }
}

impl EngineSettings {
    /// Selects an engine by id (`plugins.slots.contextEngine`). Blank, the default, is `legacy`.
    #[must_use]
    pub fn with_slot(self, id: impl Into<String>) -> Self {
        Self { slot: id.into(), ..self }
    }

    /// Sets an engine's options (`plugins.entries.<id>`). A disabled engine counts as unregistered.
    #[must_use]
    pub fn with_entry(
        mut self,
        id: impl Into<String>,
        is_enabled: bool,
        config: Option<Value>,
    ) -> Self {
        self.entries.insert(id.into(), PluginEntry { is_enabled, config });
        self
    }

    /// Adds `recall_search` and `recall_expand` to the tools of whichever engine is active. Cost-aware
    /// pruning does so by itself, since its placeholders send the model to them.
    #[must_use]
    pub fn with_recall_tools(self) -> Self {
        Self { has_recall_tools: true, ..self }
    }

    /// Sets the agent's folder, for factories.
    #[must_use]
    pub fn with_agent_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { agent_dir: Some(folder.into()), ..self }
    }

    /// Sets the workspace's folder, for factories.
    #[must_use]
    pub fn with_workspace_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace_dir: Some(folder.into()), ..self }
    }

    /// Sets the host's own name, for [`RuntimeSettings::host`](crate::RuntimeSettings::host).
    #[must_use]
    pub fn with_host_name(self, name: impl Into<String>) -> Self {
        Self { host_name: Some(name.into()), ..self }
    }

    /// Sets the facts that hold for every run, such as the harness. A turn can add its own.
    #[must_use]
    pub fn with_runtime(self, runtime: RuntimeSettings) -> Self {
        Self { runtime, ..self }
    }

    /// Sets the capabilities that the host offers. The default is [`Capability::EMBEDDED`].
    #[must_use]
    pub fn with_capabilities(self, capabilities: &[Capability]) -> Self {
        Self { capabilities: capabilities.to_vec(), ..self }
    }

    /// Sets how the host wants memories cited.
    #[must_use]
    pub fn with_citations_mode(self, mode: impl Into<String>) -> Self {
        Self { citations_mode: Some(mode.into()), ..self }
    }

    /// Sets the source of [`AssembleCall::memory_addition`](crate::AssembleCall::memory_addition).
    #[must_use]
    pub fn with_memory_guidance(
        self,
        guidance: impl Fn(&MemoryQuery<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { memory_guidance: Some(Arc::new(guidance)), ..self }
    }

    pub(super) fn is_enabled(&self, id: &str) -> bool {
        self.entries.get(id).is_none_or(|entry| entry.is_enabled)
    }

    pub(super) fn factory_context(&self, id: &str) -> FactoryContext<'_> {
        FactoryContext {
            config: self.entries.get(id).and_then(|entry| entry.config.as_ref()),
            agent_dir: self.agent_dir.as_deref(),
            workspace_dir: self.workspace_dir.as_deref(),
        }
    }
}

/// Leaves out the engines' options, which may hold secrets.
impl fmt::Debug for EngineSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("EngineSettings")
            .field("slot", &self.slot)
            .field("capabilities", &self.capabilities)
            .finish_non_exhaustive()
    }
}

/// The argument of an engine's factory: its options and folders.
#[derive(Clone, Copy, Debug, Default)]
pub struct FactoryContext<'a> {
    config: Option<&'a Value>,
    agent_dir: Option<&'a Path>,
    workspace_dir: Option<&'a Path>,
}

impl<'a> FactoryContext<'a> {
    /// Returns the engine's options.
    pub fn config(&self) -> Option<&'a Value> {
        self.config
    }

    /// Returns the agent's folder.
    pub fn agent_dir(&self) -> Option<&'a Path> {
        self.agent_dir
    }

    /// Returns the workspace's folder.
    pub fn workspace_dir(&self) -> Option<&'a Path> {
        self.workspace_dir
    }
}

/// The argument of the host's memory guidance callback.
#[derive(Clone, Copy, Debug)]
pub struct MemoryQuery<'a> {
    pub(super) session: &'a EngineSession,
    pub(super) available_tools: &'a [&'a str],
    pub(super) citations_mode: Option<&'a str>,
}

impl<'a> MemoryQuery<'a> {
    /// Returns the session, with its key and agent.
    pub fn session(&self) -> &'a EngineSession {
        self.session
    }

    /// Returns the names of the tools that the model can call.
    pub fn available_tools(&self) -> &'a [&'a str] {
        self.available_tools
    }

    /// Returns how the host wants memories cited.
    pub fn citations_mode(&self) -> Option<&'a str> {
        self.citations_mode
    }
}
