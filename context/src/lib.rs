//! What a model sees and says. This crate turns a session's history into a prompt that its provider
//! accepts, runs compactions with the host's summariser, supervises context engines, and reads what
//! comes back: replies, errors and the silent `NO_REPLY`.
//!
//! It never touches a file, a socket, a clock or a thread, and never changes a stored message.
//! Its futures wait only for the host's own, so they run under any executor.
//!
//! A [`Request`] describes a model call, and a [`PromptBuilder`] makes its [`Prompt`]. To decide for
//! yourself what a model sees, implement [`ContextEngine`].
//!
//! ```
//! use turnkeep_context::{Classifier, Diagnosis, Failure, deliverable};
//!
//! let refusal = Failure::new("prompt is too long: 210000 tokens > 200000 maximum");
//! let Diagnosis::Overflow(overflow) = Classifier::default().classify(&refusal) else { panic!() };
//! assert_eq!(overflow.limit(), Some(200_000));
//!
//! assert_eq!(deliverable("NO_REPLY"), None);
//! assert_eq!(deliverable("No, thanks."), Some("No, thanks."));
//! ```

mod engine;
mod epoch;
mod planner;
mod prompt;
mod recall;
mod silent;

pub use engine::{
    AfterTurnCall, AssembleCall, Assembly, Bootstrapped, Capability, CompactCall, CompactOutcome,
    ContextEngine, ContextMode, ContextProjection, CustomEntry, EndedSubagent, EngineError,
    EngineErrorKind, EngineFuture, EngineHealth, EngineHost, EngineInfo, EngineMaintenance,
    EngineSession, EngineSettings, Engines, EraseCall, FactoryContext, HostOperation,
    HostRequirement, IngestBatchCall, IngestCall, LegacyEngine, Maintained, MemoryQuery, PastBatch,
    PastCursor, PreparedSpawn, PromptAuthority, Quarantine, Replacements, RuntimeMode,
    RuntimeReason, RuntimeSettings, SelectionSource, SessionCall, SubagentEnd, SubagentSpawn,
    ToolInvocation, ToolReply,
};
pub use prompt::{Cut, CutReason, PrefixChange, Prompt, PromptReport, PromptSize, Request, Tool};
pub use recall::RecallEngine;
pub use silent::{NO_REPLY, SilentFilter, deliverable};

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::engine::{BackgroundMaintenance, EngineTurn, TurnOutcome};
    pub use crate::planner::{
        Action, Facts, FlushHistory, ModelCall, PlanError, Planner, PromptCache, Recovery,
        StatedLimits,
    };
    pub use crate::prompt::{
        BuiltPrompt, CutLog, CutRecord, PromptBuilder, PromptFingerprint, PromptInput, Reduction,
    };
}
