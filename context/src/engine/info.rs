use std::collections::BTreeMap;

use super::error::{EngineError, EngineErrorKind};
use crate::prompt::Tool;

/// What an engine says about itself.
#[derive(Clone, Debug)]
pub struct EngineInfo {
    id: String,
    name: String,
    version: Option<String>,
    owns_compaction: bool,
    takes_automatic_compaction: bool,
    maintenance_mode: EngineMaintenance,
    requirements: BTreeMap<HostOperation, HostRequirement>,
    tools: Vec<Tool>,
}

impl EngineInfo {
    /// Neither the id nor the name may be blank.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            version: None,
            owns_compaction: false,
            takes_automatic_compaction: false,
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

    /// An engine that owns compaction decides when to compact, and answers for the size of the
    /// prompt. The host's triggers are off, except recovery and `/compact`.
    #[must_use]
    pub fn with_owns_compaction(self, owns_compaction: bool) -> Self {
        Self { owns_compaction, ..self }
    }

    /// Has the host's preflight and threshold triggers call this engine's `compact` in place of
    /// built-in compaction. The host still decides when, and keeps every check on.
    #[must_use]
    pub fn with_takes_automatic_compaction(self, takes_automatic_compaction: bool) -> Self {
        Self { takes_automatic_compaction, ..self }
    }

    /// Sets when `maintain` runs after a turn.
    #[must_use]
    pub fn with_maintenance_mode(self, maintenance_mode: EngineMaintenance) -> Self {
        Self { maintenance_mode, ..self }
    }

    /// Has `operation` fail before it starts on a host that lacks what the engine needs.
    #[must_use]
    pub fn with_requirement(mut self, operation: HostOperation, needs: HostRequirement) -> Self {
        self.requirements.insert(operation, needs);
        self
    }

    /// Offers the model a tool, which [`call_tool`](crate::ContextEngine::call_tool) runs.
    #[must_use]
    pub fn with_tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// The engine's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The engine's name, for people.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The engine's version.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether the engine decides when to compact.
    pub fn owns_compaction(&self) -> bool {
        self.owns_compaction
    }

    /// Whether the preflight and threshold triggers call the engine.
    pub(super) fn takes_automatic_compaction(&self) -> bool {
        self.takes_automatic_compaction
    }

    /// When `maintain` runs after a turn.
    pub(super) fn maintenance_mode(&self) -> EngineMaintenance {
        self.maintenance_mode
    }

    /// The tools that the engine offers.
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

/// When `maintain` runs after a turn. At other times it always runs in the foreground.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineMaintenance {
    /// Before the turn ends.
    #[default]
    Foreground,
    /// After the turn has ended, and before the session's next one begins.
    Background,
}

/// Something a host does for which an engine can state requirements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum HostOperation {
    /// A turn.
    AgentRun,
    /// `/compact`.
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

/// What an engine needs of its host for one operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRequirement {
    capabilities: Vec<Capability>,
    message: Option<String>,
}

impl HostRequirement {
    /// Requires every one of `capabilities`.
    pub fn new(capabilities: impl IntoIterator<Item = Capability>) -> Self {
        Self { capabilities: capabilities.into_iter().collect(), message: None }
    }

    /// Sets the advice that ends the error on a host that lacks one.
    #[must_use]
    pub fn with_unsupported_message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}

/// Something that a host can do for an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Calls `bootstrap`.
    Bootstrap,
    /// Calls `after_turn`.
    AfterTurn,
    /// Calls `maintain`.
    Maintain,
    /// Sends the model what `assemble` returns.
    AssembleBeforePrompt,
    /// Calls `compact`.
    Compact,
    /// Lets the engine call a model.
    RuntimeLlmComplete,
    /// Honours [`ContextProjection::ThreadBootstrap`](crate::ContextProjection::ThreadBootstrap).
    ThreadBootstrapProjection,
}

impl Capability {
    /// What a host offers when a command-line program builds the prompt.
    pub const CLI_BACKEND: &'static [Self] = Self::THREADED.split_at(3).0;
    /// What a host offers when it calls the model itself.
    pub const EMBEDDED: &'static [Self] = Self::THREADED.split_at(6).0;
    /// What a host offers when its backend also keeps a thread of its own, as Codex does.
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
