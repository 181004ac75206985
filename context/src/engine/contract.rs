use super::assembly::Assembly;
use super::calls::{
    AfterTurnCall, AssembleCall, CompactCall, EraseCall, IngestBatchCall, IngestCall, SessionCall,
    ToolInvocation, ToolReply,
};
use super::compaction::CompactOutcome;
use super::error::EngineFuture;
use super::host::Maintained;
use super::info::EngineInfo;
use super::subagent::{EndedSubagent, PreparedSpawn, SubagentSpawn};

/// Decides what the model sees, how history is compacted and what crosses to subagents.
///
/// Four members are required. The others return an `Option`, which is `None` by default: to write
/// one is to declare it. One instance serves every session, several at once. A call is cancelled by
/// dropping its future.
///
/// ```
/// use turnkeep_context::*;
///
/// struct Terse;
///
/// impl ContextEngine for Terse {
///     fn info(&self) -> EngineInfo {
///         EngineInfo::new("terse", "Terse replies")
///     }
///
///     fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
///         Box::pin(async { Ok(false) })
///     }
///
///     fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
///         let assembly = Assembly::new(call.into_items()).with_system_prompt_addition("Be brief.");
///         Box::pin(async { Ok(assembly) })
///     }
///
///     fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
///         call.delegate()
///     }
/// }
///
/// let engines = Engines::new(EngineSettings::default().with_slot("terse"), std::time::SystemTime::now);
/// engines.register("terse", "my-app", |_| Ok(Box::new(Terse)))?;
/// assert_eq!(engines.health().active(), "terse");
/// # Ok::<(), EngineError>(())
/// ```
pub trait ContextEngine: Send + Sync {
    /// Describes the engine. Asked once, when the instance is made.
    fn info(&self) -> EngineInfo;

    /// Takes one stored message, and says whether the engine kept anything of it.
    fn ingest<'a>(&'a self, call: IngestCall<'a>) -> EngineFuture<'a, bool>;

    /// Chooses the messages of the next model call. Pruning and provider hygiene come after it.
    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly>;

    /// Makes the context smaller, for `/compact` and for recovery. There is no fallback: do the
    /// work, or [delegate](CompactCall::delegate) it.
    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome>;

    /// Runs when this instance first meets a session, which may already have a history.
    fn bootstrap<'a>(&'a self, call: SessionCall<'a>) -> Option<EngineFuture<'a, Bootstrapped>> {
        let _ = call;
        None
    }

    /// Takes a turn's messages at once, in place of `ingest`, and says how many it kept.
    fn ingest_batch<'a>(&'a self, call: IngestBatchCall<'a>) -> Option<EngineFuture<'a, u64>> {
        let _ = call;
        None
    }

    /// Runs after ingestion, however the turn ended. An engine that owns compaction may compact here.
    fn after_turn<'a>(&'a self, call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = call;
        None
    }

    /// Tidies a session after `bootstrap`, a compaction and a successful turn, for instance
    /// through [`EngineHost::rewrite`](crate::EngineHost::rewrite).
    fn maintain<'a>(&'a self, call: SessionCall<'a>) -> Option<EngineFuture<'a, Maintained>> {
        let _ = call;
        None
    }

    /// Runs one of the tools that `info` lists. Answer a model's mistake with
    /// [`ToolReply::error`]; an `Err` is a failure of the engine.
    fn call_tool<'a>(&'a self, call: ToolInvocation<'a>) -> Option<EngineFuture<'a, ToolReply>> {
        let _ = call;
        None
    }

    /// Runs before a subagent starts. Its failure fails the spawn.
    fn prepare_subagent_spawn<'a>(
        &'a self,
        spawn: &'a SubagentSpawn,
    ) -> Option<EngineFuture<'a, PreparedSpawn>> {
        let _ = spawn;
        None
    }

    /// Runs when a subagent is over.
    fn on_subagent_ended<'a>(&'a self, ended: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = ended;
        None
    }

    /// Deletes whatever the engine has kept of a conversation that the host is erasing.
    ///
    /// It is called on every registered engine, selected or not, and once for each thread and subagent
    /// that goes too. An error fails the erase, which the host can repeat.
    fn erase<'a>(&'a self, call: EraseCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = call;
        None
    }

    /// Runs at shutdown or reload, not for each session.
    fn dispose(&self) -> Option<EngineFuture<'_, ()>> {
        None
    }
}

/// What [`ContextEngine::bootstrap`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bootstrapped {
    /// The engine took the session in, with this many of its earlier messages.
    Imported(u64),
    /// There was nothing to do, for this reason.
    Skipped(String),
}
