//! Decides what a model sees. This crate builds a session's history into a prompt that its provider
//! accepts, plans a turn's next action (send, reduce, flush or compact), runs context engines, and
//! filters silent `NO_REPLY` replies.
//!
//! It never touches a file, a socket, a clock or a thread, and never changes a stored message.
//! Its futures wait only for the host's own, so they run under any executor.
//!
//! A [`Request`] describes a model call. The `turnkeep` crate's `Turn` returns the [`Prompt`] for
//! it, with a [`PromptReport`] of what was cut. To choose the messages yourself, implement
//! [`ContextEngine`], as [`RecallEngine`] does. [`deliverable`] and [`SilentFilter`] return the
//! part of a reply to show the user.
//!
//! ```
//! use turnkeep_context::{SilentFilter, deliverable};
//!
//! assert_eq!(deliverable("NO_REPLY"), None);
//! assert_eq!(deliverable("No, thanks."), Some("No, thanks."));
//!
//! let mut filter = SilentFilter::new();
//! assert_eq!(filter.push("Saved. NO_"), "Saved.");
//! assert_eq!(filter.push("REPLY"), "");
//! assert_eq!(filter.finish(), "");
//! ```
//!
//! A new engine implements [`ContextEngine`] in any crate; `src/recall/` is a full example. The
//! prompt builder is in `src/prompt/`, where a new kind of cut gets a rule in `cut_log.rs`, its
//! effect in `state.rs` and a [`CutReason`] in `report.rs`. The planner is in `src/planner/`, where
//! a new remedy for a failed model call goes in `recovery.rs`.

#![cfg_attr(docsrs, feature(doc_cfg))]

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
pub use prompt::{
    Cut, CutReason, Miscount, PrefixChange, Prompt, PromptReport, PromptSize, Request,
};
pub use recall::RecallEngine;
pub use silent::{NO_REPLY, SilentFilter, deliverable};
pub use turnkeep_providers::Tool;

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::engine::{BackgroundMaintenance, EngineTurn, TurnOutcome};
    pub use crate::planner::{
        Action, Facts, FlushHistory, ModelCall, PlanError, Planner, PromptCache, ReadySummary,
        Recovery, StatedLimits, SummaryBasis,
    };
    pub use crate::prompt::{
        BuiltPrompt, CutLog, CutRecord, PromptBuilder, PromptFingerprint, PromptInput, Reduction,
    };
}
