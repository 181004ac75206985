use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use super::error::{EngineError, EngineFuture};
use super::session::EngineSession;

/// A subagent that is about to start.
#[derive(Clone, Debug)]
pub struct SubagentSpawn {
    parent: EngineSession,
    child: EngineSession,
    context_mode: ContextMode,
    ttl: Option<Duration>,
    is_light: bool,
}

impl SubagentSpawn {
    /// `parent` starts `child`.
    pub fn new(parent: EngineSession, child: EngineSession, context_mode: ContextMode) -> Self {
        Self { parent, child, context_mode, ttl: None, is_light: false }
    }

    /// Sets how long the child may live.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// An isolated child with a light context starts without the engine being asked.
    #[must_use]
    pub fn with_light_context(self, is_light: bool) -> Self {
        Self { is_light, ..self }
    }

    /// The session that starts the subagent.
    pub fn parent(&self) -> &EngineSession {
        &self.parent
    }

    /// The subagent's session.
    pub fn child(&self) -> &EngineSession {
        &self.child
    }

    /// What the child starts with.
    pub fn context_mode(&self) -> ContextMode {
        self.context_mode
    }

    /// How long the child may live.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl
    }

    pub(super) fn skips_engine(&self) -> bool {
        self.is_light && self.context_mode == ContextMode::Isolated
    }
}

/// What a subagent starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContextMode {
    /// No history.
    Isolated,
    /// A copy of its parent's history.
    Fork,
}

/// What an engine set up for a subagent. Drop it once the subagent has started.
#[derive(Default)]
pub struct PreparedSpawn {
    rollback: Option<EngineFuture<'static, ()>>,
}

impl PreparedSpawn {
    /// Sets the work that undoes the preparation. It runs only if the spawn fails.
    #[must_use]
    pub fn with_rollback(
        self,
        rollback: impl Future<Output = Result<(), EngineError>> + Send + 'static,
    ) -> Self {
        Self { rollback: Some(Box::pin(rollback)) }
    }

    /// Undoes the preparation after a failed spawn. The spawn's error is the one that matters, so
    /// a failure here is only logged.
    pub async fn roll_back(self) {
        let Some(rollback) = self.rollback else { return };
        if !matches!(AssertUnwindSafe(rollback).catch_unwind().await, Ok(Ok(()))) {
            tracing::warn!("the context engine could not roll back a subagent's preparation");
        }
    }
}

impl fmt::Debug for PreparedSpawn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PreparedSpawn").finish_non_exhaustive()
    }
}

/// The argument of `on_subagent_ended`.
#[derive(Clone, Copy, Debug)]
pub struct EndedSubagent<'a> {
    pub(super) child_key: &'a str,
    pub(super) reason: SubagentEnd,
}

impl<'a> EndedSubagent<'a> {
    /// The key of the subagent's session.
    pub fn child_key(&self) -> &'a str {
        self.child_key
    }

    /// Why it is over.
    pub fn reason(&self) -> SubagentEnd {
        self.reason
    }
}

/// Why a subagent is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SubagentEnd {
    /// It finished.
    Completed,
    /// Its session was deleted.
    Deleted,
    /// Maintenance removed its session.
    Swept,
    /// Its parent let go of it.
    Released,
}
