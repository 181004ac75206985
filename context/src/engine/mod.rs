//! Context engines: the trait that they implement, their access to a session, and the supervisor
//! that runs them.

mod assembly;
mod calls;
mod compaction;
mod contract;
mod error;
mod health;
mod host;
mod info;
mod instance;
mod legacy;
mod maintenance;
mod registry;
mod runtime;
mod session;
mod settings;
mod subagent;
mod supervisor;
#[cfg(test)]
pub(crate) mod test_host;
#[cfg(test)]
mod tests;
mod turn;

pub use assembly::{Assembly, ContextProjection, PromptAuthority};
pub use calls::{
    AfterTurnCall, AssembleCall, CompactCall, EraseCall, IngestBatchCall, IngestCall, SessionCall,
    ToolInvocation, ToolReply,
};
pub use compaction::CompactOutcome;
pub use contract::{Bootstrapped, ContextEngine};
pub use error::{EngineError, EngineErrorKind, EngineFuture};
pub use health::{EngineHealth, Quarantine};
pub use host::{CustomEntry, EngineHost, Maintained, PastBatch, PastCursor, Replacements};
pub use info::{Capability, EngineInfo, EngineMaintenance, HostOperation, HostRequirement};
pub use legacy::LegacyEngine;
pub use maintenance::BackgroundMaintenance;
pub use runtime::{RuntimeMode, RuntimeReason, RuntimeSettings, SelectionSource};
pub use session::EngineSession;
pub use settings::{EngineSettings, FactoryContext, MemoryQuery};
pub use subagent::{ContextMode, EndedSubagent, PreparedSpawn, SubagentEnd, SubagentSpawn};
pub use supervisor::Engines;
pub use turn::{EngineTurn, TurnOutcome};
