//! The report of a maintenance pass or an erase.

use turnkeep_session_store::MaintenancePlan;

use crate::Error;

/// The report of a maintenance pass or an erase, or of its dry run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaintenanceReport {
    pub(super) plan: MaintenancePlan,
    pub(super) is_applied: bool,
    pub(super) spared_files: Vec<String>,
    pub(super) setbacks: Vec<Error>,
}

impl MaintenanceReport {
    /// Returns the plan: what was removed, or would be, and why.
    pub fn plan(&self) -> &MaintenancePlan {
        &self.plan
    }

    /// Returns whether the plan was applied: false after a dry run, and when the settings only
    /// warn.
    pub fn is_applied(&self) -> bool {
        self.is_applied
    }

    /// Returns the plan's files that stayed, because they came into use while it was being applied.
    pub fn spared_files(&self) -> &[String] {
        &self.spared_files
    }

    /// Returns a warning for each of the plan's files that the disk refused to archive or delete.
    /// The rest of the plan was applied, and the next pass retries. An erase has none: it fails
    /// instead, and keeps its row.
    #[doc(alias = "warnings")]
    pub fn setbacks(&self) -> &[Error] {
        &self.setbacks
    }
}
