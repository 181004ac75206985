//! Maintenance plans: the rows and files to remove, with the reasons.

use crate::key::SessionKey;
use crate::record::Record;

/// The rows and files to remove from one store. A dry run is a plan that is not applied.
///
/// Remove the rows all at once, and then the files, so that a crash in between never leaves a row
/// without its transcript. `turnkeep` first records whose the files are, and its next pass archives
/// any that a crash left.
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
    /// How many rows and files were read, if the store is too large to be read whole.
    pub(super) sifted: usize,
}

impl MaintenancePlan {
    /// Returns whether to apply the plan. In `warn` mode it is only to be reported.
    pub fn is_enforced(&self) -> bool {
        self.is_enforced
    }

    /// Returns whether there is nothing to remove.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.files.is_empty()
    }

    /// Returns the rows to remove.
    pub fn rows(&self) -> &[RowRemoval] {
        &self.rows
    }

    /// Returns the files to archive or delete, each once. All of them were in the listing.
    pub fn files(&self) -> &[FileRemoval] {
        &self.files
    }

    /// Returns the ownership records to write before any row is removed.
    #[doc(hidden)]
    pub fn new_records(&self) -> &[Record] {
        &self.new_records
    }

    /// Returns the names of the records to delete last, once the files that they speak of have
    /// gone.
    #[doc(hidden)]
    pub fn spent_records(&self) -> &[String] {
        &self.spent_records
    }

    /// Returns how many rows the store has.
    pub fn rows_before(&self) -> usize {
        self.rows_before
    }

    /// Returns how many rows the store will have once the plan is applied.
    pub fn rows_after(&self) -> usize {
        self.rows_before - self.rows.len()
    }

    /// Returns how many rows the plan removes for this reason.
    pub fn rows_removed(&self, reason: RowReason) -> usize {
        self.rows.iter().filter(|row| row.reason == reason).count()
    }

    /// Returns the folder's size and its disk budget, if it has a budget.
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
    /// Returns the row's key.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns why the row is removed.
    pub fn reason(&self) -> RowReason {
        self.reason
    }
}

/// The reason that maintenance removes a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RowReason {
    /// The row has no transcript, or no message in it.
    Missing,
    /// The row is one peer's session, and direct messages now share the main one.
    DmScope,
    /// The row is left from a model probe, and the store is full.
    Probe,
    /// The row has been unused for too long.
    Age,
    /// The store has too many rows, and this one is among the oldest.
    Cap,
    /// The folder is over its disk budget.
    DiskBudget,
    /// The row is a cron run's, and past its retention.
    CronRetention,
    /// The row's conversation or agent is being erased.
    Erased,
}

impl RowReason {
    /// Returns a short name for reports, such as `disk-budget`.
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
    /// Returns the file's name in the listing.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the file's size in bytes, as listed.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns why the file is archived or deleted.
    pub fn reason(&self) -> FileReason {
        self.reason
    }

    /// Returns the name to archive the file under, or `None` if it is to be deleted.
    pub fn archive_as(&self) -> Option<&str> {
        self.archive_as.as_deref()
    }
}

/// The reason that maintenance archives or deletes a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileReason {
    /// The file's row is removed.
    RowRemoved,
    /// The file is an archive past its retention.
    ArchiveExpired,
    /// No row refers to the file.
    Orphan,
    /// The file is temporary, and nothing has written to it for five minutes.
    StaleTemp,
    /// The folder is over its disk budget.
    DiskBudget,
    /// The file's conversation or agent is being erased.
    Erased,
}

impl FileReason {
    /// Returns a short name for reports, such as `stale-temp`.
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

/// A folder's size and its disk budget, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskUsage {
    pub(super) before: u64,
    pub(super) after: u64,
    pub(super) max: u64,
    pub(super) high_water: u64,
}

impl DiskUsage {
    /// Returns the folder's size after the other limits are applied, and before the budget is.
    pub fn before(&self) -> u64 {
        self.before
    }

    /// Returns the folder's size after the budget is applied. Exempt files can keep it over budget.
    pub fn after(&self) -> u64 {
        self.after
    }

    /// Returns the size past which the folder is cut back.
    pub fn max(&self) -> u64 {
        self.max
    }

    /// Returns the size that an over-budget folder is cut back to.
    pub fn high_water(&self) -> u64 {
        self.high_water
    }
}
