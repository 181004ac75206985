use super::assembly::Assembly;
use super::calls::{AssembleCall, CompactCall, IngestCall};
use super::compaction::CompactOutcome;
use super::contract::ContextEngine;
use super::error::EngineFuture;
use super::info::EngineInfo;

/// The default engine, and the one that stands in for a quarantined one. It shows the history as
/// it is and uses built-in compaction.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LegacyEngine;

impl LegacyEngine {
    /// Its id, which no other engine can take.
    pub const ID: &'static str = "legacy";
}

impl ContextEngine for LegacyEngine {
    fn info(&self) -> EngineInfo {
        EngineInfo::new(Self::ID, "Built-in compaction").with_version(env!("CARGO_PKG_VERSION"))
    }

    fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        Box::pin(async { Ok(Assembly::new(call.into_items())) })
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        call.delegate()
    }
}
