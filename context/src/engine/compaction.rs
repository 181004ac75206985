use turnkeep_compaction::CompactionReport;

/// How a compaction ended. None of these quarantines an engine.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CompactOutcome {
    /// The context is smaller.
    Compacted(Box<CompactionReport>),
    /// There was nothing to do, for this reason.
    Skipped(String),
    /// It could not be done, for this reason. The session is as it was.
    Failed(String),
}

impl From<CompactionReport> for CompactOutcome {
    fn from(report: CompactionReport) -> Self {
        Self::Compacted(Box::new(report))
    }
}
