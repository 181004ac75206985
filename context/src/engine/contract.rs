//! The trait that context engines implement.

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

/// A plugin that decides what the model sees, how history is compacted and what subagents inherit.
///
/// Four members are required. The others return an `Option`, which is `None` by default, so
/// overriding one is all it takes to enable it. One instance serves every session, several at once.
/// A call is cancelled by dropping its future.
///
/// # Order of calls
///
/// | When | Calls, in order |
/// | --- | --- |
/// | The instance first meets a session | `bootstrap`, `maintain` |
/// | Before each model call | `assemble`. If the engine owns compaction and messages were stored since the last call, ingestion and `after_turn` come first. |
/// | A turn ends, however it went | `ingest_batch` (or `ingest` for each message), `after_turn` |
/// | All of that succeeded | `maintain` |
/// | `/compact`, overflow or timeout recovery | `compact`, then `maintain` if it compacted |
/// | The model calls a tool listed in `info` | `call_tool` |
/// | A subagent starts | `prepare_subagent_spawn`, unless the child is isolated with a light context. Its rollback runs if the spawn then fails. |
/// | The host calls `Sessions::end_subagent` | `on_subagent_ended` |
/// | The host erases a conversation | `erase`, on every registered engine, for it and for each thread and subagent. An error fails the erase, and quarantines nothing. |
/// | Shutdown or reload | `dispose` |
///
/// An entry is ingested at most once, and not at all if its turn is dropped before `finish`.
/// Messages meant for one request alone never reach an engine. An instance remembers the sessions
/// of at least its last 16,384 turns; it meets an older one again, as it would after a restart, so
/// make `bootstrap` safe to repeat.
///
/// # Errors
///
/// An engine's own error or panic quarantines it, and [`LegacyEngine`](crate::LegacyEngine) is the
/// fallback until it is registered again. Errors of the [`EngineHost`](crate::EngineHost) that are
/// passed on with `?` quarantine nothing.
///
/// # Examples
///
/// ```
/// use turnkeep::context::{
///     AssembleCall, Assembly, CompactCall, CompactOutcome, ContextEngine, EngineFuture,
///     EngineInfo, IngestCall,
/// };
/// use turnkeep::{Memory, Sessions};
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
/// let sessions = Sessions::builder(Memory::new()).build()?;
/// sessions.engines().register("terse", "my-app", |_| Ok(Box::new(Terse)))?;
/// sessions.engines().select("terse");
/// assert_eq!(sessions.engines().health().active(), "terse");
/// # Ok::<(), turnkeep::Error>(())
/// ```
pub trait ContextEngine: Send + Sync {
    /// Returns the engine's id, name, options and tools. Called once, when the instance is created.
    fn info(&self) -> EngineInfo;

    /// Ingests one stored message, and returns whether the engine kept anything of it.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the turn goes on.
    fn ingest<'a>(&'a self, call: IngestCall<'a>) -> EngineFuture<'a, bool>;

    /// Returns the messages of the next model call. Pruning and provider hygiene run afterwards.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the call uses the rebuilt history.
    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly>;

    /// Compacts the context, for `/compact` and for recovery. There is no fallback: do the work, or
    /// [delegate](CompactCall::delegate) it.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and a `/compact` returns that error. Return
    /// [`CompactOutcome::Failed`] to fail without a quarantine.
    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome>;

    /// Initialises the engine for a session that is new to this instance and may have a history.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the turn goes on.
    fn bootstrap<'a>(&'a self, call: SessionCall<'a>) -> Option<EngineFuture<'a, Bootstrapped>> {
        let _ = call;
        None
    }

    /// Ingests a turn's messages at once, in place of `ingest`, and returns how many were kept.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the turn goes on.
    fn ingest_batch<'a>(&'a self, call: IngestBatchCall<'a>) -> Option<EngineFuture<'a, u64>> {
        let _ = call;
        None
    }

    /// Runs after ingestion, however the turn ended. An engine that owns compaction may compact
    /// here.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the turn goes on.
    fn after_turn<'a>(&'a self, call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = call;
        None
    }

    /// Maintains a session after `bootstrap`, a compaction and a successful turn, for instance
    /// through [`EngineHost::rewrite`](crate::EngineHost::rewrite).
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the turn goes on.
    fn maintain<'a>(&'a self, call: SessionCall<'a>) -> Option<EngineFuture<'a, Maintained>> {
        let _ = call;
        None
    }

    /// Runs one of the tools that `info` lists. Answer a model's mistake with [`ToolReply::error`].
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and the model is told that the tool is unavailable.
    fn call_tool<'a>(&'a self, call: ToolInvocation<'a>) -> Option<EngineFuture<'a, ToolReply>> {
        let _ = call;
        None
    }

    /// Prepares for a subagent that is about to start.
    ///
    /// # Errors
    ///
    /// Any error fails the spawn. The engine's own also quarantines it.
    fn prepare_subagent_spawn<'a>(
        &'a self,
        spawn: &'a SubagentSpawn,
    ) -> Option<EngineFuture<'a, PreparedSpawn>> {
        let _ = spawn;
        None
    }

    /// Notifies the engine that a subagent has ended.
    ///
    /// # Errors
    ///
    /// The engine's own error quarantines it, and is not returned to the host.
    fn on_subagent_ended<'a>(&'a self, ended: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = ended;
        None
    }

    /// Deletes whatever the engine has kept of a conversation that the host is erasing.
    ///
    /// It is called on every registered engine, selected or not, and once for each thread and
    /// subagent that is erased with it. A purge of one message calls it too. The session then goes on,
    /// and [`bootstrap`](Self::bootstrap) can rebuild the copy from the transcript.
    ///
    /// # Errors
    ///
    /// An error quarantines nothing. It fails the erase, which the host can repeat.
    fn erase<'a>(&'a self, call: EraseCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let _ = call;
        None
    }

    /// Releases the engine's resources at shutdown or reload, not for each session.
    ///
    /// # Errors
    ///
    /// An error is logged, and the shutdown or reload goes on.
    fn dispose(&self) -> Option<EngineFuture<'_, ()>> {
        None
    }
}

/// The result of [`ContextEngine::bootstrap`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bootstrapped {
    /// The engine imported this many of the session's earlier messages.
    Imported(u64),
    /// The engine had nothing to import, for this reason.
    Skipped(String),
}
