//! Keeping a store within its limits.

mod budget;
mod clock;
mod draft;
mod erase;
mod inventory;
mod ownership;
mod plan;
mod schedule;
mod settings;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use self::draft::Draft;
pub use self::erase::{Erasure, TranscriptOrigin};
use self::inventory::Holder;
pub use self::inventory::{Inventory, ListedFile};
use self::ownership::Records;
pub use self::plan::{DiskUsage, FileReason, FileRemoval, MaintenancePlan, RowReason, RowRemoval};
pub use self::schedule::{MaintenanceDue, MaintenanceSchedule};
use self::settings::cap_trigger;
pub use self::settings::{CronSettings, MaintenanceMode, MaintenanceSettings};
use crate::epoch;
use crate::file_name::{ArchiveReason, FileClass, subjects_of};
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

    /// Whether this is an operator's round, which also looks at orphaned files.
    pub fn is_cleanup(&self) -> bool {
        self.is_cleanup
    }

    /// Whether the pass removes anything under `settings`, or only reports.
    pub fn is_enforced(&self, settings: &MaintenanceSettings) -> bool {
        self.overrides_warn || settings.mode() == MaintenanceMode::Enforce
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
        let (mut draft, records) = (Draft::new(self, now), Records::new(self));
        remove_unwanted_rows(&mut draft, pass);
        remove_excess_rows(&mut draft, settings, pass);
        delete_expired_archives(&mut draft, settings, &records);
        draft.retire_files_of_removed_rows();
        retire_files_left_earlier(&mut draft, &records);
        // The budget would begin with the transcripts whose rows the damage took.
        if self.recent_store_backup(now).is_none() {
            budget::apply(&mut draft, settings);
        }
        if pass.is_cleanup {
            retire_leftovers(&mut draft, settings);
        }
        ownership::update(&mut draft);
        clock::record_use(&mut draft);
        draft.finish(pass.is_enforced(settings))
    }

    /// Plans to remove the rows of cron runs that are past their retention.
    pub fn plan_cron_retention(
        &self,
        settings: &CronSettings,
        mode: MaintenanceMode,
        now: SystemTime,
    ) -> MaintenancePlan {
        let mut draft = Draft::new(self, now);
        let cutoff = draft.cutoff(settings.session_retention());
        let runs = draft.rows_where(|row| {
            let is_spared = draft.is_in_use(row) || draft.has_implausible_time(row);
            row.updated_before(cutoff) && row.key.is_cron_run(&row.row) && !is_spared
        });
        if !runs.is_empty() {
            draft.remove_rows(runs, RowReason::CronRetention);
            draft.retire_files_of_removed_rows();
            ownership::update(&mut draft);
        }
        draft.finish(mode == MaintenanceMode::Enforce)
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
    if capped_rows(draft, settings).len() >= full {
        let cutoff = draft.cutoff(Some(Duration::from_hours(24)));
        let probes = draft.rows_where(|row| {
            row.key.is_probe() && row.updated_before(cutoff) && !draft.is_spared(row)
        });
        draft.remove_rows(probes, RowReason::Probe);
    }

    let [automated, chats] =
        [settings.prune_after(), settings.prune_chats_after()].map(|span| draft.cutoff(span));
    let aged = draft.rows_where(|row| {
        row.updated_before(if row.is_automated { automated } else { chats })
            && !draft.is_spared(row)
    });
    draft.remove_rows(aged, RowReason::Age);

    let mut rows = capped_rows(draft, settings);
    if rows.len() >= full {
        // The rows that stay come first.
        rows.sort_by_key(|(_, row)| {
            let is_expendable = row.is_automated && settings.evicts_automated_first();
            (!draft.is_spared(row), is_expendable, Reverse(row.updated))
        });
        draft.remove_rows(rows.split_off(cap), RowReason::Cap);
    }
    draft.capped_rows = rows.len();
}

/// The rows that count against the cap. One that the cap may not remove takes no place under it.
fn capped_rows<'a>(draft: &Draft<'a>, settings: &MaintenanceSettings) -> Vec<(usize, &'a Holder)> {
    draft.rows_where(|row| {
        settings.caps(&row.key, &row.row)
            && !draft.inventory.in_use.contains(&row.key)
            && !draft.has_implausible_time(row)
    })
}

/// An archive that nothing shows to be an automated session's counts as a person's.
fn delete_expired_archives(
    draft: &mut Draft<'_>,
    settings: &MaintenanceSettings,
    records: &Records,
) {
    let Inventory { rows, folder, .. } = draft.inventory;
    let automated = rows.iter().filter(|row| row.is_automated);
    let automated: HashSet<_> = automated.flat_map(|row| row.subjects(folder)).collect();
    let is_automated = |name: &str| {
        subjects_of(name).iter().any(|subject| automated.contains(*subject))
            || records.of_file(name).is_some_and(|record| record.is_automated)
    };
    let expired = draft.files_where(|file, class| {
        let FileClass::Archive(Some((reason, at))) = class else { return false };
        let retention = match (reason, is_automated(&file.name)) {
            (ArchiveReason::Deleted, true) => settings.prune_after(),
            (ArchiveReason::Deleted, false) => settings.deleted_archive_retention(),
            (ArchiveReason::Reset, true) => settings.automated_reset_archive_retention(),
            (ArchiveReason::Reset, false) => settings.reset_archive_retention(),
            (ArchiveReason::Backup, _) => None,
        };
        let at = epoch::millis(at);
        at < draft.cutoff(retention) && clock::is_plausible(at, draft.now)
    });
    for file in expired {
        draft.delete(file, FileReason::ArchiveExpired);
    }
}

/// Tries again with the files that a removed row left, because they were locked or the disk refused.
fn retire_files_left_earlier(draft: &mut Draft<'_>, records: &Records) {
    let left = draft.files_where(|file, class| {
        class == FileClass::Transcript
            && draft.is_orphan(file, class)
            && records.of_file(&file.name).is_some()
    });
    for file in left {
        draft.retire(file, FileReason::RowRemoved);
    }
}

fn retire_leftovers(draft: &mut Draft<'_>, settings: &MaintenanceSettings) {
    let cutoff = draft.cutoff(settings.prune_after());
    for file in
        draft.files_where(|file, class| file.modified <= cutoff && draft.is_orphan(file, class))
    {
        draft.retire(file, FileReason::Orphan);
    }
    for file in draft.files_where(|file, class| class == FileClass::Temp && draft.is_stale(file)) {
        draft.delete(file, FileReason::StaleTemp);
    }
}
