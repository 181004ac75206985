//! The supervisor that runs the selected engine.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::contract::ContextEngine;
use super::error::EngineError;
use super::host::EngineHost;
use super::info::HostOperation;
use super::instance::Instance;
use super::registry::{State, ignore_quarantined};
use super::session::EngineSession;
use super::settings::EngineSettings;
use super::subagent::{EndedSubagent, PreparedSpawn, SubagentEnd, SubagentSpawn};
use super::turn::EngineTurn;
use crate::{Tool, recall};

/// The registry of context engines, which also runs the selected one. Clones share all state.
///
/// An engine that fails or panics is quarantined, and `legacy` does its work from that call on.
///
/// A cancelled call, `CompactOutcome::Failed` and an error of the host that the engine passes on
/// quarantine nothing. A program built with `panic = "abort"` cannot survive an engine's panic.
#[derive(Clone)]
pub struct Engines {
    pub(super) settings: Arc<EngineSettings>,
    pub(super) legacy: Arc<Instance>,
    pub(super) clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    /// Held while a factory runs, so that racing turns share one instance. `state` is not, so a
    /// slow factory delays only those who need its engine.
    pub(super) building: Arc<Mutex<()>>,
    pub(super) state: Arc<Mutex<State>>,
}

impl Engines {
    /// Creates a registry with no engine but `legacy`. `clock` timestamps quarantines.
    #[doc(hidden)]
    pub fn new(
        settings: EngineSettings,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        Self {
            state: Arc::new(Mutex::new(State::selecting(&settings.slot))),
            settings: Arc::new(settings),
            legacy: Instance::legacy(),
            clock: Arc::new(clock),
            building: Arc::default(),
        }
    }

    /// Returns the active engine's tools and any [recall tools](EngineSettings::with_recall_tools), to
    /// add to each request. Of two tools with one name, the engine's is kept.
    pub fn tools(&self) -> Vec<Tool> {
        let own = self.active().info.tools().to_vec();
        let is_free = |tool: &Tool| own.iter().all(|other| other.name() != tool.name());
        let recall = self.settings.has_recall_tools.then(recall::tools::tools);
        let added = Vec::from_iter(recall.into_iter().flatten().filter(is_free));
        [own, added].concat()
    }

    /// Checks that the host offers every capability that the active engine needs for `operation`.
    #[doc(hidden)]
    pub fn check(&self, operation: HostOperation) -> Result<(), EngineError> {
        self.active_for(operation).map(drop)
    }

    /// Starts a turn, or a `/compact` between turns: checks the engine's requirements, waits for
    /// the session's deferred maintenance, and bootstraps the session if it is new to the engine.
    #[doc(hidden)]
    pub async fn start(
        &self,
        operation: HostOperation,
        session: EngineSession,
        host: &mut dyn EngineHost,
    ) -> Result<EngineTurn, EngineError> {
        self.dispose_of(self.take_replaced()).await;
        let instance = self.active_for(operation)?;
        let mut turn = EngineTurn::new(self.clone(), instance, session);
        turn.open(host).await?;
        Ok(turn)
    }

    fn active_for(&self, operation: HostOperation) -> Result<Arc<Instance>, EngineError> {
        let instance = self.active();
        instance.info.check_host(operation, &self.settings.capabilities)?;
        Ok(instance)
    }

    /// Asks the engine to prepare for a subagent. On an error, do not start the subagent.
    #[doc(hidden)]
    pub async fn prepare_spawn(&self, spawn: &SubagentSpawn) -> Result<PreparedSpawn, EngineError> {
        let instance = self.active_for(HostOperation::SubagentSpawn)?;
        if spawn.skips_engine() {
            return Ok(PreparedSpawn::default());
        }
        let prepared = self
            .call(&instance, "prepareSubagentSpawn", |engine| engine.prepare_subagent_spawn(spawn));
        Ok(prepared.await?.unwrap_or_default())
    }

    /// Notifies the engine that a subagent has ended.
    #[doc(hidden)]
    pub async fn end_subagent(
        &self,
        child_key: &str,
        reason: SubagentEnd,
    ) -> Result<(), EngineError> {
        let instance = self.active();
        let ended = EndedSubagent { child_key, reason };
        let told =
            self.call(&instance, "onSubagentEnded", |engine| engine.on_subagent_ended(ended));
        ignore_quarantined(told.await).map(drop)
    }

    /// Cancels background maintenance and disposes of the engine, for a shutdown or a reload.
    /// A later turn gets a new instance.
    pub async fn dispose(&self) {
        self.dispose_of(self.take_all()).await;
    }

    async fn dispose_of(&self, instances: Vec<Arc<Instance>>) {
        for instance in instances {
            instance.stop();
            if self.call(&instance, "dispose", ContextEngine::dispose).await.is_err() {
                tracing::warn!(engine = instance.id, "context engine failed to shut down");
            }
        }
    }
}

impl fmt::Debug for Engines {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (selected, _) = self.selection();
        formatter.debug_struct("Engines").field("selected", &selected).finish_non_exhaustive()
    }
}
