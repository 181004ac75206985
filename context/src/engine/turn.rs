//! The calls that one turn makes to its engine, in order.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;
use turnkeep_compaction::{CompactOptions, EngineRole, Order};
use turnkeep_transcript::{EntryId, Item, MessageView, Role};

use super::assembly::{Assembly, PromptAuthority};
use super::calls::{
    AfterTurnCall, AssembleCall, CompactCall, IngestBatchCall, IngestCall, SessionCall,
    ToolInvocation, ToolReply,
};
use super::compaction::CompactOutcome;
use super::contract::ContextEngine;
use super::error::{EngineError, EngineErrorKind, EngineFuture};
use super::health::Quarantine;
use super::host::EngineHost;
use super::info::EngineMaintenance;
use super::instance::{Instance, SessionState};
use super::legacy::LegacyEngine;
use super::maintenance::BackgroundMaintenance;
use super::registry::ignore_quarantined;
use super::runtime::RuntimeSettings;
use super::session::EngineSession;
use super::supervisor::Engines;
use crate::prompt::Request;
use crate::recall::tools as recall;

/// The most warnings kept, since a long tool loop could meet the same one at every step.
const MAX_SETBACKS: usize = 8;

/// The outcome of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TurnOutcome {
    /// The turn ended with a reply.
    Succeeded,
    /// The turn ended with an error.
    Failed,
    /// The host aborted the turn.
    Aborted,
}

/// The driver of an engine's calls during one turn.
///
/// [`record`](Self::record) each stored message, [`assemble`](Self::assemble) before each model
/// call, and [`finish`](Self::finish) however the turn ends.
pub struct EngineTurn {
    engines: Engines,
    instance: Arc<Instance>,
    state: Arc<SessionState>,
    session: EngineSession,
    prompt: Option<String>,
    recorded: HashSet<EntryId>,
    to_ingest: Vec<Item>,
    /// How many messages were waiting at the last assembly; `None` before the first.
    waiting_at_assembly: Option<usize>,
    /// The size of the history before the last assembly, if the engine wants that checked.
    unassembled_tokens: Option<u64>,
    has_deferred_maintenance: bool,
    setbacks: Vec<EngineError>,
}

impl EngineTurn {
    pub(super) fn new(
        engines: Engines,
        instance: Arc<Instance>,
        mut session: EngineSession,
    ) -> Self {
        let (selected, source) = engines.selection();
        session.runtime = engines.settings.runtime.clone();
        session.runtime.note_selection(engines.settings.host_name.as_deref(), &selected, source);
        Self {
            state: instance.visit(session.id(), Arc::default()),
            engines,
            instance,
            session,
            prompt: None,
            recorded: HashSet::new(),
            to_ingest: Vec::new(),
            waiting_at_assembly: None,
            unassembled_tokens: None,
            has_deferred_maintenance: false,
            setbacks: Vec::new(),
        }
    }

    pub(super) async fn open(&mut self, host: &mut dyn EngineHost) -> Result<(), EngineError> {
        self.catch_up(host);
        let caught_up = self.deferred_maintenance().run(host).await;
        self.tolerate_summarizer_error(caught_up)?;
        if self.state.is_bootstrapped.load(Ordering::SeqCst) {
            return Ok(());
        }
        let call = SessionCall { session: &self.session, host };
        let bootstrapped = self.call("bootstrap", |engine| engine.bootstrap(call)).await;
        if self.tolerate_summarizer_error(bootstrapped)? {
            self.state.is_bootstrapped.store(true, Ordering::SeqCst);
            self.maintain(host).await?;
        }
        Ok(())
    }

    /// Records a message that this turn stored. The engine ingests each entry once.
    pub fn record(&mut self, item: Item) {
        if item.entry_id().is_some_and(|id| self.recorded.insert(id.clone())) {
            if item.role() == Role::User {
                self.prompt = Some(item.message().text().into_owned());
            }
            self.to_ingest.push(item);
        }
    }

    /// Records which model is to be called, for the engine's later calls.
    pub fn note_request(&mut self, request: &Request) {
        self.session.runtime.note_request(request);
    }

    /// Updates the runtime facts that the engine's later calls see.
    pub fn update_runtime(&mut self, change: impl FnOnce(RuntimeSettings) -> RuntimeSettings) {
        self.session.runtime = change(self.session.runtime.clone());
    }

    /// Asks the engine what the model should see. An engine that owns compaction first ingests
    /// what was stored since the last model call.
    pub async fn assemble(
        &mut self,
        request: &Request,
        host: &mut dyn EngineHost,
    ) -> Result<Assembly, EngineError> {
        self.note_request(request);
        let has_news = self.waiting_at_assembly.is_some_and(|count| self.to_ingest.len() > count);
        if has_news && self.engine().info.owns_compaction() {
            self.hand_over(host).await?;
        }
        self.waiting_at_assembly = Some(self.to_ingest.len());
        self.catch_up(host);

        let call = AssembleCall {
            session: &self.session,
            items: host.items(),
            host,
            request,
            prompt: self.prompt.as_deref(),
            settings: &self.engines.settings,
        };
        let assembly = match self.call("assemble", |engine| Some(engine.assemble(call))).await {
            Ok(Some(assembly)) => assembly,
            failed => {
                self.tolerate_summarizer_error(failed).map(|_| Assembly::new(host.items()))?
            }
        };
        self.unassembled_tokens = (assembly.authority == PromptAuthority::PreassemblyMayOverflow)
            .then(|| host.estimator().messages(&host.items()));
        Ok(assembly)
    }

    /// Returns which of the host's compaction triggers apply, as of the last assembly.
    pub fn role(&self) -> EngineRole {
        match (self.engine().info.owns_compaction(), self.unassembled_tokens) {
            (false, None) => EngineRole::Plain,
            (true, None) => EngineRole::Owner,
            (false, Some(history_tokens)) => EngineRole::PlainMayOverflow { history_tokens },
            (true, Some(history_tokens)) => EngineRole::OwnerMayOverflow { history_tokens },
        }
    }

    /// Returns whether the engine carries out this order. If not, the built-in compactor does.
    pub fn takes(&self, order: Order) -> bool {
        let engine = self.engine();
        engine.id != LegacyEngine::ID
            && (order.through_engine() || engine.info.takes_automatic_compaction)
    }

    /// Returns `options` as the built-in compactor would get them, if the summary can be written without
    /// a call to the engine, and so without the session's lease.
    pub fn as_built_in(&self, options: CompactOptions) -> Option<CompactOptions> {
        if !self.takes(options.order()) {
            return Some(options);
        }
        Some(options.with_author(self.engine().info.summary_author.clone()?))
    }

    /// Asks the engine to compact. The caller applies the timeout. The engine's error is returned,
    /// as well as quarantining it.
    pub async fn compact(
        &mut self,
        options: CompactOptions,
        host: &mut dyn EngineHost,
    ) -> Result<CompactOutcome, EngineError> {
        self.catch_up(host);
        let call = CompactCall { session: &self.session, host, options: &options };
        let outcome =
            self.engines.call(self.engine(), "compact", |engine| Some(engine.compact(call)));
        outcome.await?.ok_or_else(EngineError::cancelled)
    }

    /// Runs the engine's maintenance, once the host has followed a compaction of `order`. The
    /// compaction is committed, so a failure here is only a warning.
    pub async fn after_compaction(&mut self, order: Order, host: &mut dyn EngineHost) {
        self.catch_up(host);
        if self.takes(order)
            && let Err(error) = self.maintain(host).await
        {
            self.note_setback(error);
        }
    }

    /// Runs one of the engine's tools or a recall tool, or returns `None` if there is none of that name. If the engine
    /// fails, the reply says so and the turn can go on.
    pub async fn call_tool(
        &mut self,
        name: &str,
        arguments: &Value,
        host: &mut dyn EngineHost,
    ) -> Result<Option<ToolReply>, EngineError> {
        let is_own = self.instance.info.tools().iter().any(|tool| tool.name() == name);
        if !(is_own || self.engines.settings.has_recall_tools && recall::is_recall_tool(name)) {
            return Ok(None);
        }
        self.catch_up(host);
        let call = ToolInvocation { session: &self.session, host, name, arguments };
        if !is_own {
            return recall::run(call, recall::DEFAULT_PAGE_TOKENS).await.map(Some);
        }
        let reply = match self.call("callTool", |engine| engine.call_tool(call)).await {
            Ok(Some(reply)) => reply,
            failed => self
                .tolerate_summarizer_error(failed)
                .map(|_| ToolReply::error("This tool is not available. Go on without it."))?,
        };
        Ok(Some(reply))
    }

    /// Finishes the turn: the engine ingests it and, if all went well, maintains the session,
    /// unless it defers that to [`take_background`](Self::take_background).
    pub async fn finish(
        &mut self,
        outcome: TurnOutcome,
        host: &mut dyn EngineHost,
    ) -> Result<(), EngineError> {
        if !self.hand_over(host).await? || outcome != TurnOutcome::Succeeded {
            return Ok(());
        }
        self.catch_up(host);
        if self.engine().info.maintenance_mode == EngineMaintenance::Foreground {
            return self.maintain(host).await;
        }
        let was_owed = self.state.is_maintenance_owed.swap(true, Ordering::SeqCst);
        self.has_deferred_maintenance |= !was_owed;
        Ok(())
    }

    /// Takes the maintenance that [`finish`](Self::finish) deferred, if none was waiting already.
    /// Take it after the turn's last compaction, which may have moved the session to a successor.
    pub fn take_background(&mut self) -> Option<BackgroundMaintenance> {
        std::mem::take(&mut self.has_deferred_maintenance).then(|| self.deferred_maintenance())
    }

    /// Returns the selected engine's quarantine, if `legacy` is running as its fallback.
    pub fn quarantine(&self) -> Option<Quarantine> {
        self.engines.quarantine_of(self.session.runtime.selected_engine()?)
    }

    /// Takes the warnings: errors, such as the summariser's, that neither quarantined the engine
    /// nor stopped the turn.
    pub fn take_setbacks(&mut self) -> Vec<EngineError> {
        std::mem::take(&mut self.setbacks)
    }

    /// Runs ingestion, then `after_turn`, and returns whether both succeeded.
    async fn hand_over(&mut self, host: &mut dyn EngineHost) -> Result<bool, EngineError> {
        self.catch_up(host);
        // Taken first, so that a cancelled call is never followed by a second with the same entries.
        let new_items = std::mem::take(&mut self.to_ingest);
        let is_ingested = self.ingest(&new_items, host).await?;

        let new_ids: HashSet<_> = new_items.iter().map(Item::entry_id).collect();
        let items = host.items();
        let pre_prompt_count =
            items.iter().take_while(|item| !new_ids.contains(&item.entry_id())).count();
        self.catch_up(host);
        let call = AfterTurnCall { session: &self.session, host, items: &items, pre_prompt_count };
        let told = self.call("afterTurn", |engine| engine.after_turn(call)).await;
        Ok(self.tolerate_summarizer_error(told)? && is_ingested)
    }

    async fn ingest(
        &mut self,
        items: &[Item],
        host: &mut dyn EngineHost,
    ) -> Result<bool, EngineError> {
        if items.is_empty() {
            return Ok(true);
        }
        let call = IngestBatchCall { session: &self.session, host, items };
        let batch = self.call("ingestBatch", |engine| engine.ingest_batch(call)).await;
        if !matches!(batch, Ok(None)) {
            return self.tolerate_summarizer_error(batch);
        }
        let mut is_complete = true;
        for item in items {
            let call = IngestCall { session: &self.session, host, item };
            let ingested = self.call("ingest", |engine| Some(engine.ingest(call))).await;
            is_complete &= self.tolerate_summarizer_error(ingested)?;
        }
        Ok(is_complete)
    }

    async fn maintain(&mut self, host: &mut dyn EngineHost) -> Result<(), EngineError> {
        self.catch_up(host);
        let call = SessionCall { session: &self.session, host };
        let maintained = self.call("maintain", |engine| engine.maintain(call)).await;
        self.tolerate_summarizer_error(maintained).map(drop)
    }

    fn deferred_maintenance(&self) -> BackgroundMaintenance {
        BackgroundMaintenance {
            engines: self.engines.clone(),
            instance: Arc::clone(&self.instance),
            state: Arc::clone(&self.state),
            session: self.session.clone(),
        }
    }

    /// Returns the turn's engine, or `legacy` from the moment that it is out of service.
    fn engine(&self) -> &Instance {
        if self.instance.is_stopped() { &self.engines.legacy } else { &self.instance }
    }

    /// Calls a member. Returns `None` if it is absent, or failed and quarantined the engine.
    async fn call<'a, T>(
        &'a self,
        operation: &'static str,
        member: impl FnOnce(&'a dyn ContextEngine) -> Option<EngineFuture<'a, T>>,
    ) -> Result<Option<T>, EngineError> {
        ignore_quarantined(self.engines.call(self.engine(), operation, member).await)
    }

    /// Turns a summariser's error into a warning, so that it does not cost the user a reply, and
    /// returns whether the call succeeded. The host's own errors go back to it.
    fn tolerate_summarizer_error<T>(
        &mut self,
        result: Result<T, EngineError>,
    ) -> Result<bool, EngineError> {
        match result {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == EngineErrorKind::Summarizer => {
                self.note_setback(error);
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn note_setback(&mut self, error: EngineError) {
        if self.setbacks.len() < MAX_SETBACKS {
            self.setbacks.push(error);
        }
    }

    /// Updates the budget and follows a successor, since any member may have compacted.
    fn catch_up(&mut self, host: &dyn EngineHost) {
        self.session.runtime.prompt_token_budget = host.budget().map(|budget| budget.threshold());
        if let Some(successor) = host.successor()
            && successor.session_id() != self.session.id()
        {
            self.session.follow(&successor);
            self.state = self.instance.visit(self.session.id(), Arc::clone(&self.state));
        }
    }
}

impl fmt::Debug for EngineTurn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("EngineTurn");
        fields.field("engine", &self.engine().id).field("session", &self.session.id());
        fields.finish_non_exhaustive()
    }
}
