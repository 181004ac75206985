//! An engine's description of itself, and the capabilities that it requires of its host.

use std::collections::BTreeMap;
use std::sync::Arc;

use turnkeep_compaction::SummaryAuthor;

use super::error::{EngineError, EngineErrorKind};
use crate::Tool;

/// An engine's description of itself: id, name, compaction role, requirements and tools.
///
/// # Who compacts
///
/// | `EngineInfo` | Preflight and threshold | Checks before a model call | `/compact` and recovery |
/// | --- | --- | --- | --- |
/// | Default | Built-in compaction | On | The engine |
/// | `with_takes_automatic_compaction` | The engine | On | The engine |
/// | `with_owns_compaction` | Off: compact from `after_turn` | Off, unless the assembly says `PreassemblyMayOverflow` | The engine |
///
/// Nothing stands behind `compact`: one that does nothing turns off `/compact` and recovery. If its
/// result names a successor, the retry and later turns use that session, under the same key and in
/// the same store.
#[derive(Clone, Debug)]
pub struct EngineInfo {
    id: String,
    name: String,
    version: Option<String>,
    owns_compaction: bool,
    pub(super) takes_automatic_compaction: bool,
    pub(super) summary_author: Option<Arc<dyn SummaryAuthor>>,
    pub(super) maintenance_mode: EngineMaintenance,
    requirements: BTreeMap<HostOperation, HostRequirement>,
    tools: Vec<Tool>,
}

impl EngineInfo {
    /// Creates a description. Neither the id nor the name may be blank.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            version: None,
            owns_compaction: false,
            takes_automatic_compaction: false,
            summary_author: None,
            maintenance_mode: EngineMaintenance::default(),
            requirements: BTreeMap::new(),
            tools: Vec::new(),
        }
    }

    /// Sets the version, for the health report.
    #[must_use]
    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Sets whether the engine decides when to compact, and is responsible for the prompt's size.
    /// If so, the host's triggers are off, except recovery and `/compact`.
    #[must_use]
    pub fn with_owns_compaction(self, owns_compaction: bool) -> Self {
        Self { owns_compaction, ..self }
    }

    /// Sets whether the host's preflight and threshold triggers call this engine's `compact` in
    /// place of built-in compaction. The host still decides when, and keeps every check on.
    #[must_use]
    pub fn with_takes_automatic_compaction(self, takes_automatic_compaction: bool) -> Self {
        Self { takes_automatic_compaction, ..self }
    }

    /// Declares that the engine's `compact` only delegates to built-in compaction, with this author.
    /// Its summaries can then be written ahead, and without the session's lease.
    #[must_use]
    pub fn with_summary_author(self, author: Arc<dyn SummaryAuthor>) -> Self {
        Self { summary_author: Some(author), ..self }
    }

    /// Sets when `maintain` runs after a turn.
    #[must_use]
    pub fn with_maintenance_mode(self, maintenance_mode: EngineMaintenance) -> Self {
        Self { maintenance_mode, ..self }
    }

    /// Adds a requirement, so that `operation` fails before it starts on a host that lacks it.
    #[must_use]
    pub fn with_requirement(mut self, operation: HostOperation, needs: HostRequirement) -> Self {
        self.requirements.insert(operation, needs);
        self
    }

    /// Adds a tool for the model, which [`call_tool`](crate::ContextEngine::call_tool) runs.
    #[must_use]
    pub fn with_tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Returns the engine's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the engine's display name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the engine's version.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Returns whether the engine decides when to compact.
    pub fn owns_compaction(&self) -> bool {
        self.owns_compaction
    }

    /// Returns the tools that the engine offers.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub(super) fn validated(self) -> Result<Self, EngineError> {
        if self.id.trim().is_empty() || self.name.trim().is_empty() {
            return Err(EngineError::new("`info` must give an id and a name that are not blank"));
        }
        Ok(self)
    }

    pub(super) fn check_host(
        &self,
        operation: HostOperation,
        offered: &[Capability],
    ) -> Result<(), EngineError> {
        let Some(requirement) = self.requirements.get(&operation) else { return Ok(()) };
        let missing = requirement.capabilities.iter().filter(|needed| !offered.contains(needed));
        let missing: Vec<&str> = missing.map(|capability| capability.name()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let message = format!(
            "context engine `{}` cannot do {} on this host, which lacks {}. {}",
            self.id,
            operation.name(),
            missing.join(", "),
            requirement.message.as_deref().unwrap_or("Select another engine or another host."),
        );
        Err(EngineError::of_kind(EngineErrorKind::MissingCapabilities, message))
    }
}

/// The mode in which `maintain` runs after a turn. At other times it runs in the foreground.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineMaintenance {
    /// Maintenance runs before the turn ends.
    #[default]
    Foreground,
    /// Maintenance runs after the turn has ended, and before the session's next one begins.
    Background,
}

/// A host operation for which an engine can state requirements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum HostOperation {
    /// Running a turn.
    AgentRun,
    /// Compacting on request, as for `/compact`.
    ManualCompact,
    /// Starting a subagent.
    SubagentSpawn,
}

impl HostOperation {
    fn name(self) -> &'static str {
        match self {
            Self::AgentRun => "agent-run",
            Self::ManualCompact => "manual-compact",
            Self::SubagentSpawn => "subagent-spawn",
        }
    }
}

/// The capabilities that an engine requires of its host for one operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRequirement {
    capabilities: Vec<Capability>,
    message: Option<String>,
}

impl HostRequirement {
    /// Creates a requirement for all of `capabilities`.
    pub fn new(capabilities: impl IntoIterator<Item = Capability>) -> Self {
        Self { capabilities: capabilities.into_iter().collect(), message: None }
    }

    /// Sets the advice that ends the error message on a host that lacks a capability.
    #[must_use]
    pub fn with_unsupported_message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}

/// A feature that a host offers to engines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// The host calls `bootstrap`.
    Bootstrap,
    /// The host calls `after_turn`.
    AfterTurn,
    /// The host calls `maintain`.
    Maintain,
    /// The host sends the model what `assemble` returns.
    AssembleBeforePrompt,
    /// The host calls `compact`.
    Compact,
    /// The host lets the engine call a model.
    RuntimeLlmComplete,
    /// The host honours
    /// [`ContextProjection::ThreadBootstrap`](crate::ContextProjection::ThreadBootstrap).
    ThreadBootstrapProjection,
}

impl Capability {
    /// The capabilities of a host whose prompts a command-line program builds.
    pub const CLI_BACKEND: &'static [Self] = Self::THREADED.split_at(3).0;
    /// The capabilities of a host that calls the model itself.
    pub const EMBEDDED: &'static [Self] = Self::THREADED.split_at(6).0;
    /// The capabilities of a host whose backend also keeps its own thread, as Codex does.
    pub const THREADED: &'static [Self] = &[
        Self::Bootstrap,
        Self::AfterTurn,
        Self::Maintain,
        Self::AssembleBeforePrompt,
        Self::Compact,
        Self::RuntimeLlmComplete,
        Self::ThreadBootstrapProjection,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Bootstrap => "bootstrap",
            Self::AfterTurn => "after-turn",
            Self::Maintain => "maintain",
            Self::AssembleBeforePrompt => "assemble-before-prompt",
            Self::Compact => "compact",
            Self::RuntimeLlmComplete => "runtime-llm-complete",
            Self::ThreadBootstrapProjection => "thread-bootstrap-projection",
        }
    }
}
