use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::calls::EraseCall;
use super::contract::ContextEngine;
use super::error::EngineError;
use super::health::EngineHealth;
use super::host::EngineHost;
use super::info::HostOperation;
use super::instance::Instance;
use super::registry::{Registry, ignore_quarantined};
use super::session::EngineSession;
use super::settings::{EngineSettings, FactoryContext};
use super::subagent::{EndedSubagent, PreparedSpawn, SubagentEnd, SubagentSpawn};
use super::turn::EngineTurn;
use crate::prompt::Tool;

/// Holds the registered engines and runs the selected one. Clones share everything.
///
/// An engine that fails or panics is quarantined, and `legacy` does its work from that call on.
#[derive(Clone)]
pub struct Engines {
    registry: Arc<Registry>,
}

impl Engines {
    /// `clock` dates quarantines.
    pub fn new(
        settings: EngineSettings,
        clock: impl Fn() -> SystemTime + Send + Sync + 'static,
    ) -> Self {
        Self { registry: Arc::new(Registry::new(settings, Box::new(clock))) }
    }

    /// Registers a factory, which runs when its engine is first needed.
    ///
    /// The same owner may register an id again, which reloads the engine and lifts its quarantine.
    /// Fails if the id is blank, `legacy` or another owner's.
    pub fn register<Factory>(
        &self,
        id: &str,
        owner: &str,
        factory: Factory,
    ) -> Result<(), EngineError>
    where
        Factory: Fn(&FactoryContext<'_>) -> Result<Box<dyn ContextEngine>, EngineError>,
        Factory: Send + Sync + 'static,
    {
        self.registry.register(id.trim(), owner, Arc::new(factory))
    }

    /// Removes an engine, and empties the slot if it was selected. Says whether `owner` had it.
    pub fn uninstall(&self, id: &str, owner: &str) -> bool {
        self.registry.uninstall(id.trim(), owner)
    }

    /// Selects the engine of later turns. Sessions keep their history.
    pub fn select(&self, id: &str) {
        self.registry.select(id.trim());
    }

    /// Reports the engine at work and any quarantines.
    pub fn health(&self) -> EngineHealth {
        self.registry.health()
    }

    /// The tools of the engine at work, to add to each request.
    pub fn tools(&self) -> Vec<Tool> {
        self.registry.active().info.tools().to_vec()
    }

    /// Fails if the engine at work needs more for `operation` than the host offers.
    pub fn check(&self, operation: HostOperation) -> Result<(), EngineError> {
        self.active_for(operation).map(drop)
    }

    /// Starts a turn, or a `/compact` between turns: checks the engine's requirements, waits for the
    /// session's deferred maintenance, and introduces the session if the engine has not met it.
    pub async fn start(
        &self,
        operation: HostOperation,
        session: EngineSession,
        host: &mut dyn EngineHost,
    ) -> Result<EngineTurn, EngineError> {
        self.dispose_of(self.registry.take_replaced()).await;
        let instance = self.active_for(operation)?;
        let mut turn = EngineTurn::new(Arc::clone(&self.registry), instance, session);
        turn.open(host).await?;
        Ok(turn)
    }

    fn active_for(&self, operation: HostOperation) -> Result<Arc<Instance>, EngineError> {
        let instance = self.registry.active();
        instance.info.check_host(operation, &self.registry.settings.capabilities)?;
        Ok(instance)
    }

    /// Has the engine prepare for a subagent. On an error, do not start the subagent.
    pub async fn prepare_spawn(&self, spawn: &SubagentSpawn) -> Result<PreparedSpawn, EngineError> {
        let instance = self.active_for(HostOperation::SubagentSpawn)?;
        if spawn.skips_engine() {
            return Ok(PreparedSpawn::default());
        }
        let prepared = self
            .registry
            .call(&instance, "prepareSubagentSpawn", |engine| engine.prepare_subagent_spawn(spawn));
        Ok(prepared.await?.unwrap_or_default())
    }

    /// Tells the engine that a subagent is over.
    pub async fn end_subagent(
        &self,
        child_key: &str,
        reason: SubagentEnd,
    ) -> Result<(), EngineError> {
        let instance = self.registry.active();
        let ended = EndedSubagent { child_key, reason };
        let told = self
            .registry
            .call(&instance, "onSubagentEnded", |engine| engine.on_subagent_ended(ended));
        ignore_quarantined(told.await).map(drop)
    }

    /// Has every registered engine erase its copy of a conversation. Returns the id and the error of
    /// each that failed.
    pub async fn erase(&self, call: EraseCall<'_>) -> Vec<(String, EngineError)> {
        self.registry.erase(call).await
    }

    /// Cancels background maintenance and disposes of the engine, for a shutdown or a reload.
    /// A later turn gets a new instance.
    pub async fn dispose(&self) {
        self.dispose_of(self.registry.take_all()).await;
    }

    async fn dispose_of(&self, instances: Vec<Arc<Instance>>) {
        for instance in instances {
            instance.stop();
            if self.registry.call(&instance, "dispose", ContextEngine::dispose).await.is_err() {
                tracing::warn!(engine = instance.id, "context engine failed to shut down");
            }
        }
    }
}

impl fmt::Debug for Engines {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (selected, _) = self.registry.selection();
        formatter.debug_struct("Engines").field("selected", &selected).finish_non_exhaustive()
    }
}
