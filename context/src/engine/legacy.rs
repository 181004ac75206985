//! The default engine.

use super::assembly::Assembly;
use super::calls::{AssembleCall, CompactCall, IngestCall};
use super::compaction::CompactOutcome;
use super::contract::ContextEngine;
use super::error::EngineFuture;
use super::info::EngineInfo;

/// The default engine, and the fallback for a quarantined one. It passes the history on unchanged
/// and uses built-in compaction.
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "DefaultEngine", alias = "FallbackEngine")]
#[non_exhaustive]
pub struct LegacyEngine;

impl LegacyEngine {
    /// The id of the default engine, which no other engine can register.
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
