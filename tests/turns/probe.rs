//! An engine that notes its calls, and does what the test says.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use turnkeep::context::*;

use crate::harness::Host;
use crate::scribe::{Scribe, config, scripted_with};

pub(crate) type Member<T> = for<'a> fn(&'a mut dyn EngineHost) -> EngineFuture<'a, T>;

#[derive(Clone)]
pub(crate) struct Probe {
    pub(crate) info: EngineInfo,
    pub(crate) panics_in: &'static str,
    pub(crate) assemble: fn(AssembleCall<'_>) -> Assembly,
    /// Without one it delegates.
    pub(crate) compact: Option<Member<CompactOutcome>>,
    pub(crate) after_turn: Member<()>,
    pub(crate) maintain: Member<Maintained>,
    /// Each call's member, with what it was told.
    pub(crate) calls: Arc<Mutex<Vec<(&'static str, Value)>>>,
}

impl Probe {
    pub(crate) fn new() -> Self {
        Self {
            info: EngineInfo::new("probe", "Probe").with_tool(Tool::new(
                "look",
                "Looks.",
                json!({}),
            )),
            panics_in: "",
            assemble: |call| Assembly::new(call.into_items()),
            compact: None,
            after_turn: |_| Box::pin(async { Ok(()) }),
            maintain: |_| Box::pin(async { Ok(Maintained::default()) }),
            calls: Arc::default(),
        }
    }

    pub(crate) fn with_info(self, change: impl FnOnce(EngineInfo) -> EngineInfo) -> Self {
        Self { info: change(self.info), ..self }
    }

    /// A host on which it is selected.
    pub(crate) fn host(&self, compaction: Value) -> (Host, Scribe) {
        let (host, scribe) = scripted_with(config(compaction), |builder| builder);
        self.install(&host);
        (host, scribe)
    }

    pub(crate) fn install(&self, host: &Host) {
        let (probe, engines) = (self.clone(), host.sessions.engines());
        let factory = move |_: &FactoryContext<'_>| -> Result<Box<dyn ContextEngine>, EngineError> {
            assert_ne!(probe.panics_in, "factory");
            Ok(Box::new(probe.clone()))
        };
        engines.register("probe", "tests", factory).unwrap();
        engines.select("probe");
    }

    pub(crate) fn take_calls(&self) -> Vec<&'static str> {
        self.calls.lock().drain(..).map(|(member, _)| member).collect()
    }

    /// What the last call of `member` was told.
    pub(crate) fn told(&self, member: &str) -> Value {
        self.calls.lock().iter().rfind(|(called, _)| *called == member).unwrap().1.clone()
    }

    fn note(&self, member: &'static str, told: Value) {
        self.calls.lock().push((member, told));
        assert_ne!(self.panics_in, member);
    }
}

impl ContextEngine for Probe {
    fn info(&self) -> EngineInfo {
        assert_ne!(self.panics_in, "info");
        self.info.clone()
    }

    fn ingest<'a>(&'a self, call: IngestCall<'a>) -> EngineFuture<'a, bool> {
        self.note("ingest", json!([call.item().message().text(), call.session().is_heartbeat()]));
        Box::pin(async { Ok(true) })
    }

    /// It leaves the work to `ingest`.
    fn ingest_batch<'a>(&'a self, _: IngestBatchCall<'a>) -> Option<EngineFuture<'a, u64>> {
        assert_ne!(self.panics_in, "ingestBatch");
        None
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        let (messages, runtime) = (call.items().len(), call.session().runtime());
        self.note(
            "assemble",
            json!({"messages": messages, "prompt": call.prompt(), "runtime": runtime}),
        );
        Box::pin(async { Ok((self.assemble)(call)) })
    }

    fn compact<'a>(&'a self, mut call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        Box::pin(async move {
            let (options, model) = (call.options(), call.session().runtime().resolved_model());
            let tokens = options.current_tokens();
            self.note(
                "compact",
                json!({"tokens": tokens, "forced": options.is_forced(), "model": model}),
            );
            match self.compact {
                Some(compact) => compact(call.host()).await,
                None => call.delegate().await,
            }
        })
    }

    fn bootstrap<'a>(&'a self, _: SessionCall<'a>) -> Option<EngineFuture<'a, Bootstrapped>> {
        self.note("bootstrap", Value::Null);
        Some(Box::pin(async { Ok(Bootstrapped::Imported(0)) }))
    }

    fn after_turn<'a>(&'a self, mut call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
        self.note("afterTurn", json!([call.pre_prompt_count(), call.items().len()]));
        Some(Box::pin(async move { (self.after_turn)(call.host()).await }))
    }

    fn maintain<'a>(&'a self, mut call: SessionCall<'a>) -> Option<EngineFuture<'a, Maintained>> {
        self.note("maintain", json!(call.session().id()));
        Some(Box::pin(async move { (self.maintain)(call.host()).await }))
    }

    fn call_tool<'a>(&'a self, _: ToolInvocation<'a>) -> Option<EngineFuture<'a, ToolReply>> {
        self.note("callTool", Value::Null);
        Some(Box::pin(async { Ok(ToolReply::new("Seen.")) }))
    }

    fn prepare_subagent_spawn<'a>(
        &'a self,
        spawn: &'a SubagentSpawn,
    ) -> Option<EngineFuture<'a, PreparedSpawn>> {
        let is_fork = spawn.context_mode() == ContextMode::Fork;
        let child = spawn.child();
        self.note(
            "prepareSubagentSpawn",
            json!([spawn.parent().key(), child.key(), child.file(), is_fork]),
        );
        let probe = self.clone();
        let rollback = async move {
            probe.note("rollback", Value::Null);
            Ok(())
        };
        Some(Box::pin(async { Ok(PreparedSpawn::default().with_rollback(rollback)) }))
    }

    fn on_subagent_ended<'a>(&'a self, ended: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        self.note("onSubagentEnded", json!(ended.child_key()));
        Some(Box::pin(async { Ok(()) }))
    }

    fn dispose(&self) -> Option<EngineFuture<'_, ()>> {
        self.note("dispose", Value::Null);
        Some(Box::pin(async { Ok(()) }))
    }
}
