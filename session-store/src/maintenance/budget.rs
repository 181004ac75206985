//! Enforces a folder's disk budget, removing the least valuable things first.

use std::collections::HashSet;

use super::builder::PlanBuilder;
use super::inventory::{Hold, Holder};
use super::plan::{DiskUsage, FileReason, RowReason};
use super::settings::MaintenanceSettings;
use crate::document::{EMPTY, printed_row_len};
use crate::file_name::{FileClass, base};

pub(super) fn apply(builder: &mut PlanBuilder<'_>, settings: &MaintenanceSettings) {
    let Some((max, high_water)) = settings.max_disk_bytes().zip(settings.high_water_bytes()) else {
        return;
    };
    let row_bytes = |row: &Holder| printed_row_len(&row.key, &row.row);
    // Beside a new store, transcripts without a row may be those of a store that was lost.
    let is_new = builder.inventory.is_new(builder.now);
    let in_doubt = builder.files_where(|file, class| {
        is_new && class == FileClass::Transcript && builder.is_orphan(file, class)
    });
    let in_doubt: HashSet<_> = in_doubt.into_iter().collect();
    let files =
        builder.inventory.files.iter().enumerate().filter(|(index, _)| !in_doubt.contains(index));
    let files = files.map(|(_, (file, _))| file.size);
    let rows = builder.rows_where(|_| true).into_iter().map(|(_, row)| row_bytes(row));
    let unseen = builder.inventory.unseen.iter().map(|unseen| unseen.bytes);
    let mut total = files.chain(rows).chain(unseen).fold(EMPTY.len() as u64, u64::saturating_add);
    let usage = |builder: &PlanBuilder<'_>, total: u64| total.saturating_sub(builder.deleted_bytes);

    let before = usage(builder, total);
    if before > max {
        for file in expendable_files(builder).filter(|file| !in_doubt.contains(file)) {
            if usage(builder, total) > high_water {
                builder.delete(file, FileReason::DiskBudget);
            }
        }
        let mut rows = builder.rows_where(|row| !builder.is_spared(row));
        rows.sort_by_key(|(_, row)| row.updated);
        for (index, row) in rows {
            if usage(builder, total) <= high_water {
                break;
            }
            total = total.saturating_sub(row_bytes(row));
            builder.remove_rows(vec![(index, row)], RowReason::DiskBudget);
            for file in builder.files_left_by(row) {
                builder.delete(file, FileReason::DiskBudget);
            }
        }
    }
    builder.disk = Some(DiskUsage { before, after: usage(builder, total), max, high_water });
}

/// Returns the files that may be deleted before any row is, in order of deletion.
fn expendable_files(builder: &PlanBuilder<'_>) -> impl Iterator<Item = usize> + use<> {
    let prompts = builder.files_where(|file, class| {
        class == FileClass::SkillsPrompt && builder.is_orphan(file, class)
    });
    let leftovers = builder.files_where(|file, class| match class {
        FileClass::Archive(_) => true,
        FileClass::Temp => builder.is_stale(file),
        _ => builder.is_orphan(file, class),
    });

    let rows_in_use = builder.rows_where(|row| builder.is_in_use(row));
    let being_read: HashSet<_> =
        rows_in_use.iter().flat_map(|(_, row)| &row.predecessors).map(|name| base(name)).collect();
    let predecessors = builder.files_where(|file, class| {
        let base = base(&file.name);
        class.is_of_a_session()
            && builder.is_held(&Hold::Predecessor(base.into()))
            && !builder.is_held(&Hold::Transcript(base.into()))
            && !being_read.contains(base)
    });
    prompts.into_iter().chain(leftovers).chain(predecessors)
}
