//! Plans the removals that keep a store within its limits.

mod budget;
mod builder;
mod clock;
mod erase;
mod inventory;
mod ownership;
mod plan;
mod schedule;
mod settings;
mod sieve;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use self::builder::PlanBuilder;
pub use self::erase::{Erasure, TranscriptOrigin};
use self::inventory::Holder;
pub use self::inventory::{Inventory, ListedFile};
use self::ownership::Records;
pub use self::plan::{DiskUsage, FileReason, FileRemoval, MaintenancePlan, RowReason, RowRemoval};
pub use self::schedule::{MaintenanceDue, MaintenanceSchedule};
use self::settings::cap_trigger;
pub use self::settings::{CronSettings, MaintenanceMode, MaintenanceSettings};
pub use self::sieve::Sieve;
use crate::epoch;
use crate::file_name::{ArchiveReason, FileClass, subjects_of};
use crate::key::SessionKey;
use crate::settings::{DmScope, SessionSettings};

/// The scope of one round of maintenance: what it looks at, and whether it overrides `warn` mode.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "MaintenanceScope")]
pub struct Pass {
    is_cleanup: bool,
    overrides_warn: bool,
    without_messages: Option<HashSet<SessionKey>>,
    retires_per_peer_rows: bool,
}

impl Pass {
    /// Creates the pass that follows a turn. It lets the store overshoot its cap a little, so as to
    /// cut it back in batches, and leaves orphaned files alone.
    pub fn write() -> Self {
        Self {
            is_cleanup: false,
            overrides_warn: false,
            without_messages: None,
            retires_per_peer_rows: false,
        }
    }

    /// Creates the pass that an operator asks for. It holds the store to its cap, and collects
    /// orphans.
    pub fn cleanup() -> Self {
        Self { is_cleanup: true, ..Self::write() }
    }

    /// Returns whether this is an operator's pass, which also looks at orphaned files.
    pub fn is_cleanup(&self) -> bool {
        self.is_cleanup
    }

    /// Returns whether the pass removes anything under `settings`, or only reports.
    pub fn is_enforced(&self, settings: &MaintenanceSettings) -> bool {
        self.overrides_warn || settings.mode() == MaintenanceMode::Enforce
    }

    /// Enforces the plan even in `warn` mode.
    #[must_use]
    pub fn enforcing(self) -> Self {
        Self { overrides_warn: true, ..self }
    }

    /// Makes the pass remove rows whose transcript is missing or empty. Those are the rows whose
    /// transcript is not in the listing, and those under these keys, whose transcripts the caller
    /// has found to hold no message.
    #[must_use]
    pub fn fixing_missing(self, without_messages: impl IntoIterator<Item = SessionKey>) -> Self {
        Self { without_messages: Some(without_messages.into_iter().collect()), ..self }
    }

    /// Makes the pass remove per-peer rows, if `settings` send direct messages to the main session.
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
        let (mut builder, records) = (PlanBuilder::new(self, now), Records::new(self));
        remove_unwanted_rows(&mut builder, pass);
        remove_excess_rows(&mut builder, settings, pass);
        delete_expired_archives(&mut builder, settings, &records);
        builder.retire_files_of_removed_rows();
        retire_files_left_earlier(&mut builder, &records);
        // The budget would begin with the transcripts whose rows the damage took.
        if self.recent_store_backup(now).is_none() {
            budget::apply(&mut builder, settings);
        }
        if pass.is_cleanup {
            retire_leftovers(&mut builder, settings);
        }
        ownership::update(&mut builder);
        clock::record_use(&mut builder);
        builder.finish(pass.is_enforced(settings))
    }

    /// Plans to remove the rows of cron runs that are past their retention.
    pub fn plan_cron_retention(
        &self,
        settings: &CronSettings,
        mode: MaintenanceMode,
        now: SystemTime,
    ) -> MaintenancePlan {
        let mut builder = PlanBuilder::new(self, now);
        let cutoff = builder.cutoff(settings.session_retention());
        let runs = builder.rows_where(|row| {
            let is_spared = builder.is_in_use(row) || builder.has_implausible_time(row);
            row.updated_before(cutoff) && row.key.is_cron_run(&row.row) && !is_spared
        });
        if !runs.is_empty() {
            builder.remove_rows(runs, RowReason::CronRetention);
            builder.retire_files_of_removed_rows();
            ownership::update(&mut builder);
        }
        builder.finish(mode == MaintenanceMode::Enforce)
    }
}

fn remove_unwanted_rows(builder: &mut PlanBuilder<'_>, pass: &Pass) {
    if let Some(without_messages) = &pass.without_messages {
        let missing = builder.rows_where(|row| {
            !builder.is_in_use(row)
                && (without_messages.contains(&row.key) || has_no_transcript(builder, row))
        });
        builder.remove_rows(missing, RowReason::Missing);
    }
    if pass.retires_per_peer_rows {
        let per_peer = builder.rows_where(|row| row.key.is_per_peer() && !builder.is_in_use(row));
        builder.remove_rows(per_peer, RowReason::DmScope);
    }
}

/// Returns whether the row's transcript is known to be missing. The listing says nothing of other
/// folders, or of a file named after an id that we would refuse.
fn has_no_transcript(builder: &PlanBuilder<'_>, row: &Holder) -> bool {
    let has_unsafe_id = row.row.filled("sessionId").is_some() && row.row.session_id().is_none();
    !has_unsafe_id
        && row
            .transcripts
            .iter()
            .all(|name| !name.contains('/') && builder.file_named(name).is_none())
}

fn remove_excess_rows(builder: &mut PlanBuilder<'_>, settings: &MaintenanceSettings, pass: &Pass) {
    let cap = settings.max_entries();
    let full = if pass.is_cleanup { cap.saturating_add(1) } else { cap_trigger(cap) };
    let unseen = builder.inventory.unseen.as_ref().map_or(0, |unseen| unseen.capped_rows);
    if capped_rows(builder, settings).len() + unseen >= full {
        let cutoff = builder.cutoff(Some(Duration::from_hours(24)));
        let probes = builder.rows_where(|row| {
            row.key.is_probe() && row.updated_before(cutoff) && !builder.is_spared(row)
        });
        builder.remove_rows(probes, RowReason::Probe);
    }

    let [automated, chats] =
        [settings.prune_after(), settings.prune_chats_after()].map(|span| builder.cutoff(span));
    let aged = builder.rows_where(|row| {
        row.updated_before(if row.is_automated { automated } else { chats })
            && !builder.is_spared(row)
    });
    builder.remove_rows(aged, RowReason::Age);

    let mut rows = capped_rows(builder, settings);
    if rows.len() + unseen >= full {
        // The rows that stay come first.
        rows.sort_by_key(|(_, row)| {
            let is_expendable = row.is_automated && settings.evicts_automated_first();
            (!builder.is_spared(row), is_expendable, Reverse(row.updated))
        });
        builder.remove_rows(rows.split_off(cap.saturating_sub(unseen)), RowReason::Cap);
    }
    builder.capped_rows = rows.len() + unseen;
}

/// Returns the rows that count against the cap. One that the cap may not remove takes no place
/// under it.
fn capped_rows<'a>(
    builder: &PlanBuilder<'a>,
    settings: &MaintenanceSettings,
) -> Vec<(usize, &'a Holder)> {
    builder.rows_where(|row| {
        settings.caps(&row.key, &row.row)
            && !builder.inventory.in_use.contains(&row.key)
            && !builder.has_implausible_time(row)
    })
}

/// Deletes the archives that are past their retention. An archive that nothing shows to be an
/// automated session's counts as a person's.
fn delete_expired_archives(
    builder: &mut PlanBuilder<'_>,
    settings: &MaintenanceSettings,
    records: &Records,
) {
    let Inventory { rows, folder, .. } = builder.inventory;
    let automated = rows.iter().filter(|row| row.is_automated);
    let automated: HashSet<_> = automated.flat_map(|row| row.subjects(folder)).collect();
    let is_automated = |name: &str| {
        subjects_of(name).iter().any(|subject| automated.contains(*subject))
            || records.of_file(name).is_some_and(|record| record.is_automated)
    };
    let expired = builder.files_where(|file, class| {
        let FileClass::Archive(Some((reason, at))) = class else { return false };
        let retention = match (reason, is_automated(&file.name)) {
            (ArchiveReason::Deleted, true) => settings.prune_after(),
            (ArchiveReason::Deleted, false) => settings.deleted_archive_retention(),
            (ArchiveReason::Reset, true) => settings.automated_reset_archive_retention(),
            (ArchiveReason::Reset, false) => settings.reset_archive_retention(),
            (ArchiveReason::Backup, _) => None,
        };
        let at = epoch::millis(at);
        at < builder.cutoff(retention) && clock::is_plausible(at, builder.now)
    });
    for file in expired {
        builder.delete(file, FileReason::ArchiveExpired);
    }
}

/// Retries the files that a removed row left, because they were locked or the disk refused.
fn retire_files_left_earlier(builder: &mut PlanBuilder<'_>, records: &Records) {
    let left = builder.files_where(|file, class| {
        class == FileClass::Transcript
            && builder.is_orphan(file, class)
            && records.of_file(&file.name).is_some()
    });
    for file in left {
        builder.retire(file, FileReason::RowRemoved);
    }
}

fn retire_leftovers(builder: &mut PlanBuilder<'_>, settings: &MaintenanceSettings) {
    let cutoff = builder.cutoff(settings.prune_after());
    for file in
        builder.files_where(|file, class| file.modified <= cutoff && builder.is_orphan(file, class))
    {
        builder.retire(file, FileReason::Orphan);
    }
    for file in
        builder.files_where(|file, class| class == FileClass::Temp && builder.is_stale(file))
    {
        builder.delete(file, FileReason::StaleTemp);
    }
}
