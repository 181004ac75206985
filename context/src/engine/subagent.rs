//! The arguments and results of an engine's subagent hooks.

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
    /// Creates the description of `parent` starting `child`.
    pub fn new(parent: EngineSession, child: EngineSession, context_mode: ContextMode) -> Self {
        Self { parent, child, context_mode, ttl: None, is_light: false }
    }

    /// Sets how long the child may live.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets whether the child has a light context. If it is also isolated, the engine is not asked.
    #[must_use]
    pub fn with_light_context(self, is_light: bool) -> Self {
        Self { is_light, ..self }
    }

    /// Returns the session that starts the subagent.
    pub fn parent(&self) -> &EngineSession {
        &self.parent
    }

    /// Returns the subagent's session.
    pub fn child(&self) -> &EngineSession {
        &self.child
    }

    /// Returns whether the child starts empty or with its parent's history.
    pub fn context_mode(&self) -> ContextMode {
        self.context_mode
    }

    /// Returns how long the child may live.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl
    }

    pub(super) fn skips_engine(&self) -> bool {
        self.is_light && self.context_mode == ContextMode::Isolated
    }
}

/// The history that a subagent starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContextMode {
    /// The subagent starts with no history.
    Isolated,
    /// The subagent starts with a copy of its parent's history.
    Fork,
}

/// An engine's preparation for a subagent, with its rollback. Drop it once the subagent has
/// started.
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
    /// Returns the key of the subagent's session.
    pub fn child_key(&self) -> &'a str {
        self.child_key
    }

    /// Returns why the subagent ended.
    pub fn reason(&self) -> SubagentEnd {
        self.reason
    }
}

/// The reason for which a subagent ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SubagentEnd {
    /// The subagent finished.
    Completed,
    /// The subagent's session was deleted.
    Deleted,
    /// Maintenance removed the subagent's session.
    Swept,
    /// The parent released the subagent.
    Released,
}
