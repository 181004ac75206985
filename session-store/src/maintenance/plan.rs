//! What maintenance would remove, and why.

use crate::key::SessionKey;
use crate::record::Record;

/// The rows and files to remove from one store. A dry run is a plan that is not applied.
///
/// Write the new records, remove the rows all at once, and then the files. A crash in between leaves
/// files that only a record names, which the next pass archives, and never a row without its transcript.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenancePlan {
    pub(super) is_enforced: bool,
    pub(super) rows_before: usize,
    pub(super) rows: Vec<RowRemoval>,
    pub(super) files: Vec<FileRemoval>,
    pub(super) disk: Option<DiskUsage>,
    pub(super) new_records: Vec<Record>,
    pub(super) spent_records: Vec<String>,
    /// How many of the rows that stay count against the cap.
    pub(super) capped_rows: usize,
}

impl MaintenancePlan {
    /// Whether to apply the plan. In `warn` mode it is only to be reported.
    pub fn is_enforced(&self) -> bool {
        self.is_enforced
    }

    /// Whether there is nothing to remove.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.files.is_empty()
    }

    /// The rows to remove.
    pub fn rows(&self) -> &[RowRemoval] {
        &self.rows
    }

    /// The files to archive or delete, each once. All of them were in the listing.
    pub fn files(&self) -> &[FileRemoval] {
        &self.files
    }

    /// The ownership records to write before any row is removed.
    pub fn new_records(&self) -> &[Record] {
        &self.new_records
    }

    /// The names of the records to delete last, once the files that they speak of have gone.
    pub fn spent_records(&self) -> &[String] {
        &self.spent_records
    }

    /// How many rows the store has.
    pub fn rows_before(&self) -> usize {
        self.rows_before
    }

    /// How many it will have once the plan is applied.
    pub fn rows_after(&self) -> usize {
        self.rows_before - self.rows.len()
    }

    /// How many rows go for this reason.
    pub fn rows_removed(&self, reason: RowReason) -> usize {
        self.rows.iter().filter(|row| row.reason == reason).count()
    }

    /// How the folder stands against its budget, if it has one.
    pub fn disk(&self) -> Option<DiskUsage> {
        self.disk
    }
}

/// A row to remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowRemoval {
    pub(super) key: SessionKey,
    pub(super) reason: RowReason,
}

impl RowRemoval {
    /// The row's key.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Why it goes.
    pub fn reason(&self) -> RowReason {
        self.reason
    }
}

/// Why a row goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RowReason {
    /// It has no transcript, or no message in it.
    Missing,
    /// It is one peer's session, and direct messages now share the main one.
    DmScope,
    /// It is left from trying a model out, and the store is full.
    Probe,
    /// It has not been used for too long.
    Age,
    /// The store has too many rows, and it is among the oldest.
    Cap,
    /// The folder is over its budget.
    DiskBudget,
    /// It is a cron run's, and past its retention.
    CronRetention,
    /// Its conversation or its agent is being erased.
    Erased,
}

impl RowReason {
    /// A short name for reports, such as `disk-budget`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::DmScope => "dm-scope",
            Self::Probe => "probe",
            Self::Age => "age",
            Self::Cap => "cap",
            Self::DiskBudget => "disk-budget",
            Self::CronRetention => "cron-retention",
            Self::Erased => "erased",
        }
    }
}

/// A file to archive or delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRemoval {
    pub(super) name: String,
    pub(super) size: u64,
    pub(super) reason: FileReason,
    pub(super) archive_as: Option<String>,
}

impl FileRemoval {
    /// The file's name in the listing.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size in the listing.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Why it goes.
    pub fn reason(&self) -> FileReason {
        self.reason
    }

    /// What to rename it to. `None` means that it is deleted.
    pub fn archive_as(&self) -> Option<&str> {
        self.archive_as.as_deref()
    }
}

/// Why a file goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileReason {
    /// Its row goes.
    RowRemoved,
    /// It is an archive past its retention.
    ArchiveExpired,
    /// No row refers to it.
    Orphan,
    /// It is a temporary file that nothing has written to for five minutes.
    StaleTemp,
    /// The folder is over its budget.
    DiskBudget,
    /// Its conversation or its agent is being erased.
    Erased,
}

impl FileReason {
    /// A short name for reports, such as `stale-temp`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::RowRemoved => "row-removed",
            Self::ArchiveExpired => "archive-expired",
            Self::Orphan => "orphan",
            Self::StaleTemp => "stale-temp",
            Self::DiskBudget => "disk-budget",
            Self::Erased => "erased",
        }
    }
}

/// A folder's size in bytes, beside its budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskUsage {
    pub(super) before: u64,
    pub(super) after: u64,
    pub(super) max: u64,
    pub(super) high_water: u64,
}

impl DiskUsage {
    /// The size once the other limits have been applied, and before the budget is.
    pub fn before(&self) -> u64 {
        self.before
    }

    /// The size once the budget has been applied. What is spared can keep it above the budget.
    pub fn after(&self) -> u64 {
        self.after
    }

    /// The size past which the folder is cut back.
    pub fn max(&self) -> u64 {
        self.max
    }

    /// The size that it is cut back to.
    pub fn high_water(&self) -> u64 {
        self.high_water
    }
}
