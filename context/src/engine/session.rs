//! The identity of a session, as an engine sees it.

use turnkeep_compaction::SessionTarget;

use super::runtime::RuntimeSettings;

/// The session that a call to an engine is about.
#[derive(Clone, Debug, Default)]
pub struct EngineSession {
    id: String,
    key: Option<String>,
    agent_id: Option<String>,
    file: Option<String>,
    is_heartbeat: bool,
    pub(super) runtime: RuntimeSettings,
}

impl EngineSession {
    /// Creates the description of the session with this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Sets the session's key.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the session's agent.
    #[must_use]
    pub fn with_agent_id(self, agent_id: impl Into<String>) -> Self {
        Self { agent_id: Some(agent_id.into()), ..self }
    }

    /// Sets the name of the session's transcript.
    #[must_use]
    pub fn with_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Sets whether this turn is a heartbeat.
    #[must_use]
    pub fn with_heartbeat(self, is_heartbeat: bool) -> Self {
        Self { is_heartbeat, ..self }
    }

    /// Returns the session's id, which a reset or a successor changes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the conversation's key, which a reset or a successor does not change.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Returns the session's agent.
    pub fn agent_id(&self) -> Option<&str> {
        self.agent_id.as_deref()
    }

    /// Returns the name of the session's transcript.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// Returns whether this turn is a heartbeat.
    pub fn is_heartbeat(&self) -> bool {
        self.is_heartbeat
    }

    /// Returns facts about the run, such as its model and limits.
    pub fn runtime(&self) -> &RuntimeSettings {
        &self.runtime
    }

    pub(super) fn follow(&mut self, target: &SessionTarget) {
        target.session_id().clone_into(&mut self.id);
        self.file = target.file().map(str::to_owned);
    }
}
