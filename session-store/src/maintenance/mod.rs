//! Keeping a store within its limits.

mod budget;
mod draft;
mod erase;
mod inventory;
mod plan;
mod schedule;
mod settings;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::SystemTime;

use self::draft::Draft;
use self::inventory::Holder;
pub use self::inventory::{Inventory, ListedFile};
pub use self::plan::{DiskUsage, FileReason, FileRemoval, MaintenancePlan, RowReason, RowRemoval};
pub use self::schedule::{MaintenanceDue, MaintenanceSchedule};
use self::settings::cap_trigger;
pub use self::settings::{CronSettings, MaintenanceMode, MaintenanceSettings};
use crate::epoch::{self, DAY};
use crate::file_name::{ArchiveReason, FileClass};
use crate::key::SessionKey;
use crate::settings::{DmScope, SessionSettings};

/// How thorough a round of maintenance is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    is_cleanup: bool,
    overrides_warn: bool,
    without_messages: Option<HashSet<SessionKey>>,
    retires_per_peer_rows: bool,
}

impl Pass {
    /// The round that follows a turn. It lets the store overshoot its cap a little, so as to cut it
    /// back in batches, and leaves orphaned files alone.
    pub fn write() -> Self {
        Self {
            is_cleanup: false,
            overrides_warn: false,
            without_messages: None,
            retires_per_peer_rows: false,
        }
    }

    /// The round that an operator asks for. It holds the store to its cap, and collects orphans.
    pub fn cleanup() -> Self {
        Self { is_cleanup: true, ..Self::write() }
    }

    /// Enforces the plan even in `warn` mode.
    #[must_use]
    pub fn enforcing(self) -> Self {
        Self { overrides_warn: true, ..self }
    }

    /// Also removes the rows whose transcript is not in the listing, and those under these keys,
    /// whose transcripts the caller has found to hold no message.
    #[must_use]
    pub fn fixing_missing(self, without_messages: impl IntoIterator<Item = SessionKey>) -> Self {
        Self { without_messages: Some(without_messages.into_iter().collect()), ..self }
    }

    /// Also removes the rows of single peers, if these settings send direct messages to the main session.
    #[must_use]
    pub fn fixing_dm_scope(self, settings: &SessionSettings) -> Self {
        Self { retires_per_peer_rows: settings.dm_scope() == DmScope::Main, ..self }
    }
}

impl Inventory {
    /// Plans a round of maintenance: age, then the cap on rows, then old files, then the disk budget.
    pub fn plan(
        &self,
        settings: &MaintenanceSettings,
        pass: &Pass,
        now: SystemTime,
    ) -> MaintenancePlan {
        let mut draft = Draft::new(self, now);
        remove_unwanted_rows(&mut draft, pass);
        remove_excess_rows(&mut draft, settings, pass);
        delete_expired_archives(&mut draft, settings);
        draft.retire_files_of_removed_rows();
        budget::apply(&mut draft, settings);
        if pass.is_cleanup {
            delete_leftovers(&mut draft, settings);
        }
        draft.finish(pass.overrides_warn || settings.mode() == MaintenanceMode::Enforce)
    }

    /// Plans to remove the rows of cron runs that are past their retention, in any maintenance mode.
    pub fn plan_cron_retention(&self, settings: &CronSettings, now: SystemTime) -> MaintenancePlan {
        let mut draft = Draft::new(self, now);
        if let Some(cutoff) = settings.session_retention().map(|retention| draft.ago(retention)) {
            let runs = draft.rows_where(|row| {
                row.key.is_cron_run(&row.row) && row.updated_before(cutoff) && !draft.is_in_use(row)
            });
            draft.remove_rows(runs, RowReason::CronRetention);
            draft.retire_files_of_removed_rows();
        }
        draft.finish(true)
    }
}

fn remove_unwanted_rows(draft: &mut Draft<'_>, pass: &Pass) {
    if let Some(without_messages) = &pass.without_messages {
        let missing = draft.rows_where(|row| {
            !draft.is_in_use(row)
                && (without_messages.contains(&row.key) || has_no_transcript(draft, row))
        });
        draft.remove_rows(missing, RowReason::Missing);
    }
    if pass.retires_per_peer_rows {
        let per_peer = draft.rows_where(|row| row.key.is_per_peer() && !draft.is_in_use(row));
        draft.remove_rows(per_peer, RowReason::DmScope);
    }
}

/// The listing says nothing of other folders, or of a file named after an id that we would refuse.
fn has_no_transcript(draft: &Draft<'_>, row: &Holder) -> bool {
    let has_unsafe_id = row.row.filled("sessionId").is_some() && row.row.session_id().is_none();
    !has_unsafe_id
        && row
            .transcripts
            .iter()
            .all(|name| !name.contains('/') && draft.file_named(name).is_none())
}

fn remove_excess_rows(draft: &mut Draft<'_>, settings: &MaintenanceSettings, pass: &Pass) {
    let cap = settings.max_entries();
    let full = if pass.is_cleanup { cap.saturating_add(1) } else { cap_trigger(cap) };
    if draft.row_count() >= full {
        let probes = draft.rows_where(|row| {
            row.key.is_probe() && row.updated_before(draft.now - DAY) && !draft.is_spared(row)
        });
        draft.remove_rows(probes, RowReason::Probe);
    }

    let cutoff = draft.ago(settings.prune_after());
    let aged = draft.rows_where(|row| row.updated_before(cutoff) && !draft.is_spared(row));
    draft.remove_rows(aged, RowReason::Age);

    if draft.row_count() >= full {
        let mut rows = draft.rows_where(|row| !draft.is_spared(row));
        let places = cap.saturating_sub(draft.row_count() - rows.len());
        rows.sort_by_key(|(_, row)| Reverse(row.updated));
        draft.remove_rows(rows.into_iter().skip(places).collect(), RowReason::Cap);
    }
}

fn delete_expired_archives(draft: &mut Draft<'_>, settings: &MaintenanceSettings) {
    let expired = draft.files_where(|_, class| {
        let FileClass::Archive(Some((reason, at))) = class else { return false };
        let retention = match reason {
            ArchiveReason::Deleted => Some(settings.prune_after()),
            ArchiveReason::Reset => settings.reset_archive_retention(),
            ArchiveReason::Backup => None,
        };
        retention.is_some_and(|retention| epoch::millis(at) < draft.ago(retention))
    });
    for file in expired {
        draft.delete(file, FileReason::ArchiveExpired);
    }
}

fn delete_leftovers(draft: &mut Draft<'_>, settings: &MaintenanceSettings) {
    let cutoff = draft.ago(settings.prune_after());
    for file in
        draft.files_where(|file, class| file.modified <= cutoff && draft.is_orphan(file, class))
    {
        draft.delete(file, FileReason::Orphan);
    }
    for file in draft.files_where(|file, class| class == FileClass::Temp && draft.is_stale(file)) {
        draft.delete(file, FileReason::StaleTemp);
    }
}
