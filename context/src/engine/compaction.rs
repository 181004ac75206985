//! The result of an engine's compaction.

use turnkeep_compaction::CompactionReport;

/// The result of a compaction. No variant quarantines an engine.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CompactOutcome {
    /// The context was compacted, as this report describes.
    Compacted(Box<CompactionReport>),
    /// There was nothing to compact, for this reason.
    Skipped(String),
    /// The compaction failed, for this reason. The session is unchanged.
    Failed(String),
}

impl From<CompactionReport> for CompactOutcome {
    fn from(report: CompactionReport) -> Self {
        Self::Compacted(Box::new(report))
    }
}
