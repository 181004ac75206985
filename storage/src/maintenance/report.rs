//! What a run of maintenance tells its caller.

use turnkeep_session_store::MaintenancePlan;

use crate::Error;

/// What maintenance did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaintenanceReport {
    pub(super) plan: MaintenancePlan,
    pub(super) is_applied: bool,
    pub(super) spared_files: Vec<String>,
    pub(super) setbacks: Vec<Error>,
}

impl MaintenanceReport {
    /// What was removed, or would be, and why.
    pub fn plan(&self) -> &MaintenancePlan {
        &self.plan
    }

    /// False after a dry run, and when the settings only warn.
    pub fn is_applied(&self) -> bool {
        self.is_applied
    }

    /// The plan's files that stayed, because they came into use while it was being applied.
    pub fn spared_files(&self) -> &[String] {
        &self.spared_files
    }

    /// An error for each of the plan's files that the disk refused to archive or delete. The rest
    /// of the plan was applied, and the next pass tries again. An erase has none: it fails instead, and keeps its row.
    pub fn setbacks(&self) -> &[Error] {
        &self.setbacks
    }
}
