//! A context engine that has every member, and may fail or panic in any of them.

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::Arc;

use futures_lite::future::yield_now;
use parking_lot::Mutex;
use serde_json::json;
use turnkeep::Tool;
use turnkeep::compaction::Order;
use turnkeep::context::*;

use crate::event::Event;
use crate::hazards::Hazards;

/// The keys whose copies the engine has been told to erase, on any host.
pub(crate) type ErasedKeys = Arc<Mutex<BTreeSet<String>>>;

#[derive(Clone)]
pub(crate) struct Unruly {
    pub(crate) hazards: Hazards,
    pub(crate) owns_compaction: bool,
    pub(crate) erased: ErasedKeys,
}

impl Unruly {
    pub(crate) const ID: &str = "unruly";

    /// A fault may come before the future is made, before its work, or after it.
    fn member<'a, T: Send + 'a>(
        &'a self,
        name: &'static str,
        work: impl Future<Output = Result<T, EngineError>> + Send + 'a,
    ) -> EngineFuture<'a, T> {
        let start = self.stumble(name);
        Box::pin(async move {
            start?;
            yield_now().await;
            let answer = work.await?;
            self.stumble(name).map(|()| answer)
        })
    }

    fn stumble(&self, name: &'static str) -> Result<(), EngineError> {
        if !self.hazards.chance(self.hazards.weather().engine) {
            return Ok(());
        }
        if self.hazards.chance(50) {
            self.hazards.note_fault(Event::EnginePanicked, name);
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new("the engine panicked"));
        }
        self.hazards.note_fault(Event::EngineFailed, name);
        Err(EngineError::new("the engine's database is down"))
    }
}

impl ContextEngine for Unruly {
    fn info(&self) -> EngineInfo {
        let info = EngineInfo::new(Self::ID, "Unruly")
            .with_owns_compaction(self.owns_compaction)
            .with_tool(Tool::new("ponder", "Thinks it over.", json!({"type": "object"})));
        match self.hazards.chance(50) {
            true => info.with_maintenance_mode(EngineMaintenance::Background),
            false => info,
        }
    }

    fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
        self.member("ingest", async { Ok(true) })
    }

    /// Sometimes drops messages with no regard for what pairs with what.
    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        self.member("assemble", async move {
            let mut items = call.into_items();
            if self.hazards.chance(self.hazards.weather().engine * 4) {
                items.retain(|_| self.hazards.chance(70));
            }
            Ok(Assembly::new(items).with_system_prompt_addition("Mind the engine."))
        })
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        self.member("compact", call.delegate())
    }

    fn bootstrap<'a>(&'a self, _: SessionCall<'a>) -> Option<EngineFuture<'a, Bootstrapped>> {
        Some(self.member("bootstrap", async { Ok(Bootstrapped::Imported(0)) }))
    }

    fn ingest_batch<'a>(&'a self, _: IngestBatchCall<'a>) -> Option<EngineFuture<'a, u64>> {
        self.owns_compaction.then(|| self.member("ingest_batch", async { Ok(0) }))
    }

    fn after_turn<'a>(&'a self, mut call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
        Some(self.member("after_turn", async move {
            let host = call.host();
            let size = host.estimator().messages(&host.items());
            let full = host.budget().filter(|budget| size > budget.threshold());
            if let Some(budget) = full.filter(|_| self.owns_compaction) {
                host.compact_built_in(CompactOptions::new(Order::threshold(budget))).await?;
            }
            Ok(())
        }))
    }

    fn maintain<'a>(&'a self, mut call: SessionCall<'a>) -> Option<EngineFuture<'a, Maintained>> {
        Some(self.member("maintain", async move {
            call.host().append_custom(CustomEntry::new("unruly.state", json!({}))).await?;
            Ok(Maintained::unchanged("all is tidy"))
        }))
    }

    fn call_tool<'a>(&'a self, _: ToolInvocation<'a>) -> Option<EngineFuture<'a, ToolReply>> {
        Some(self.member("call_tool", async { Ok(ToolReply::new("Pondered.")) }))
    }

    fn prepare_subagent_spawn<'a>(
        &'a self,
        _: &'a SubagentSpawn,
    ) -> Option<EngineFuture<'a, PreparedSpawn>> {
        Some(self.member("prepare_subagent_spawn", async { Ok(PreparedSpawn::default()) }))
    }

    fn on_subagent_ended<'a>(&'a self, _: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        Some(self.member("on_subagent_ended", async { Ok(()) }))
    }

    fn erase<'a>(&'a self, call: EraseCall<'a>) -> Option<EngineFuture<'a, ()>> {
        Some(self.member("erase", async move {
            self.erased.lock().insert(call.key().to_owned());
            Ok(())
        }))
    }

    fn dispose(&self) -> Option<EngineFuture<'_, ()>> {
        Some(self.member("dispose", async { Ok(()) }))
    }
}
