//! One scripted engine, driven through the supervisor.

mod lifecycle;
mod selection;

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use futures_lite::future::block_on;
use parking_lot::Mutex;
use serde_json::json;
use turnkeep_compaction::{CompactOptions, CompactionSettings, Order, SummaryError};
use turnkeep_transcript::Message;

use super::test_host::TestHost;
use super::*;
use crate::Tool;

const OPTIONAL_MEMBERS: [&str; 8] = [
    "bootstrap",
    "ingestBatch",
    "afterTurn",
    "maintain",
    "callTool",
    "prepareSubagentSpawn",
    "onSubagentEnded",
    "dispose",
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Error,
    PanicWhenCalled,
    PanicWhenPolled,
    Summarizer,
    Host,
    Hang,
}

/// Logs each call that reaches it. Clones share the log and the fault.
#[derive(Clone)]
struct Probe {
    info: EngineInfo,
    members: Vec<String>,
    fault: Arc<Mutex<Option<(String, Fault)>>>,
    calls: Arc<Mutex<Vec<&'static str>>>,
    /// What the engine was told, for the tests that look.
    notes: Arc<Mutex<Vec<serde_json::Value>>>,
    authority: PromptAuthority,
}

impl Probe {
    fn with_members(members: &[impl AsRef<str>]) -> Self {
        Self {
            info: EngineInfo::new("probe", "Probe").with_tool(Tool::new(
                "look",
                "Looks",
                json!({}),
            )),
            members: members.iter().map(|member| member.as_ref().to_owned()).collect(),
            fault: Arc::default(),
            calls: Arc::default(),
            notes: Arc::default(),
            authority: PromptAuthority::default(),
        }
    }

    fn with_info(mut self, change: impl FnOnce(EngineInfo) -> EngineInfo) -> Self {
        self.info = change(self.info);
        self
    }

    fn fail(&self, member: &str, fault: Fault) {
        *self.fault.lock() = Some((member.to_owned(), fault));
    }

    fn fault_in(&self, member: &str) -> Option<Fault> {
        self.fault.lock().clone().filter(|(name, _)| name == member).map(|(_, fault)| fault)
    }

    fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock())
    }

    fn register(&self, engines: &Engines) {
        let probe = self.clone();
        let registered =
            engines.register("probe", "tests", move |_| match probe.fault_in("factory") {
                None => Ok(Box::new(probe.clone())),
                Some(Fault::Error) => Err(EngineError::new("broken")),
                Some(_) => panic!("broken"),
            });
        registered.unwrap();
    }

    fn engines_with(&self, settings: EngineSettings) -> Engines {
        let engines = Engines::new(settings.with_slot(" probe "), || UNIX_EPOCH);
        self.register(&engines);
        engines
    }

    fn engines(&self) -> Engines {
        self.engines_with(EngineSettings::default())
    }

    fn answer<'a, T>(&self, member: &'static str, then: EngineFuture<'a, T>) -> EngineFuture<'a, T>
    where
        T: 'a,
    {
        self.calls.lock().push(member);
        let fault = self.fault_in(member);
        assert!(!matches!(fault, Some(Fault::PanicWhenCalled)), "broken");
        Box::pin(async move {
            match fault {
                None => then.await,
                Some(Fault::Error) => Err(EngineError::new("broken")),
                Some(Fault::Summarizer) => Err(SummaryError::Timeout.into()),
                Some(Fault::Host) => Err(EngineError::host(std::fmt::Error)),
                Some(Fault::Hang) => std::future::pending().await,
                Some(_) => panic!("broken"),
            }
        })
    }

    fn optional<T>(&self, member: &'static str, value: T) -> Option<EngineFuture<'static, T>>
    where
        T: Send + 'static,
    {
        let is_present = self.members.iter().any(|name| name == member);
        is_present.then(|| self.answer(member, Box::pin(async { Ok(value) })))
    }
}

impl ContextEngine for Probe {
    fn info(&self) -> EngineInfo {
        assert!(self.fault_in("info").is_none(), "broken");
        self.info.clone()
    }

    fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
        self.answer("ingest", Box::pin(async { Ok(true) }))
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        let note = json!({ "prompt": call.prompt(), "runtime": call.session().runtime() });
        self.notes.lock().push(note);
        let latest = call.items().last().cloned().into_iter().collect();
        let assembly = Assembly::new(latest)
            .with_authority(self.authority)
            .with_system_prompt_addition(call.memory_addition().unwrap_or_default());
        self.answer("assemble", Box::pin(async { Ok(assembly) }))
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        self.answer("compact", call.delegate())
    }

    fn bootstrap<'a>(&'a self, _: SessionCall<'a>) -> Option<EngineFuture<'a, Bootstrapped>> {
        self.optional("bootstrap", Bootstrapped::Imported(0))
    }

    fn ingest_batch<'a>(&'a self, _: IngestBatchCall<'a>) -> Option<EngineFuture<'a, u64>> {
        self.optional("ingestBatch", 0)
    }

    fn after_turn<'a>(&'a self, call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let id = call.session().id();
        self.notes.lock().push(json!([id, call.pre_prompt_count(), call.items().len()]));
        self.optional("afterTurn", ())
    }

    fn maintain<'a>(&'a self, _: SessionCall<'a>) -> Option<EngineFuture<'a, Maintained>> {
        self.optional("maintain", Maintained::default())
    }

    fn call_tool<'a>(&'a self, _: ToolInvocation<'a>) -> Option<EngineFuture<'a, ToolReply>> {
        self.optional("callTool", ToolReply::new("seen"))
    }

    fn prepare_subagent_spawn<'a>(
        &'a self,
        _: &'a SubagentSpawn,
    ) -> Option<EngineFuture<'a, PreparedSpawn>> {
        let probe = self.clone();
        let rollback = async move { probe.answer("rollback", Box::pin(async { Ok(()) })).await };
        self.optional("prepareSubagentSpawn", PreparedSpawn::default().with_rollback(rollback))
    }

    fn on_subagent_ended<'a>(&'a self, _: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        self.optional("onSubagentEnded", ())
    }

    fn dispose(&self) -> Option<EngineFuture<'_, ()>> {
        self.optional("dispose", ())
    }
}

fn host_with_history() -> TestHost {
    let mut host = TestHost::new(4096);
    for _ in 0..4 {
        host.say(Message::user("Tell me more. ".repeat(100)));
        host.say(Message::assistant("There is more. ".repeat(100)));
    }
    host
}

fn start(engines: &Engines, host: &mut TestHost) -> EngineTurn {
    block_on(engines.start(HostOperation::AgentRun, EngineSession::new("one"), host)).unwrap()
}

fn assemble(turn: &mut EngineTurn, host: &mut TestHost) -> Assembly {
    block_on(turn.assemble(&host.request(), host)).unwrap()
}

fn finish(turn: &mut EngineTurn, host: &mut TestHost) -> Option<BackgroundMaintenance> {
    block_on(turn.finish(TurnOutcome::Succeeded, host)).unwrap();
    turn.take_background()
}

fn run_turn(engines: &Engines, host: &mut TestHost) -> Option<BackgroundMaintenance> {
    let mut turn = start(engines, host);
    turn.record(host.say(Message::user("Hello")));
    assemble(&mut turn, host);
    finish(&mut turn, host)
}

fn manual(host: &TestHost) -> CompactOptions {
    CompactOptions::new(Order::manual(host.budget().unwrap(), &CompactionSettings::default()))
}

fn spawn(mode: ContextMode) -> SubagentSpawn {
    SubagentSpawn::new(EngineSession::new("one"), EngineSession::new("child"), mode)
}

fn quarantined_at(engines: &Engines) -> Option<String> {
    engines.health().quarantines().first().map(|quarantine| quarantine.operation().to_owned())
}

mod vectors {
    use super::*;

    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Input {
        members: Vec<String>,
        new_messages: usize,
        outcome: String,
        fails: Option<String>,
    }

    #[test]
    fn engine_turn() {
        turnkeep_testkit::vectors::check("engine_turn", &[], |input: Input| {
            let probe = Probe::with_members(&input.members);
            input.fails.iter().for_each(|member| probe.fail(member, Fault::Error));
            let (engines, mut host) = (probe.engines(), host_with_history());
            let mut turn = start(&engines, &mut host);
            assemble(&mut turn, &mut host);
            for _ in 0..input.new_messages {
                turn.record(host.say(Message::user("Hello")));
            }
            let outcome = match input.outcome.as_str() {
                "ok" => TurnOutcome::Succeeded,
                "aborted" => TurnOutcome::Aborted,
                _ => TurnOutcome::Failed,
            };
            block_on(turn.finish(outcome, &mut host)).unwrap();
            json!({ "calls": probe.take_calls(), "quarantinedAt": quarantined_at(&engines) })
        });
    }
}
