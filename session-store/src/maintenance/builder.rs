//! Builds a maintenance plan, tracking what the store would hold after the removals so far.
//!
//! Rows and files are named by their index in the inventory. Holds are counted, so that asking
//! whether a file is still wanted takes constant time.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use super::clock;
use super::inventory::{Hold, Holder, Inventory, ListedFile};
use super::plan::{DiskUsage, FileReason, FileRemoval, MaintenancePlan, RowReason, RowRemoval};
use crate::epoch::{self, MINUTE};
use crate::file_name::{ArchiveReason, FileClass, archive_name, base, trajectory_names};
use crate::record::Record;

/// A file written more recently than this may be about to get its row, or its final name.
const STALE_AFTER: i64 = 5 * MINUTE;

/// A maintenance plan under construction.
pub(super) struct PlanBuilder<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) now: i64,
    pub(super) disk: Option<DiskUsage>,
    pub(super) deleted_bytes: u64,
    pub(super) capped_rows: usize,
    pub(super) new_records: Vec<Record>,
    pub(super) spent_records: Vec<String>,
    /// When the store was first used after a silence so long that the clock may have jumped.
    pub(super) clock_jump: Option<i64>,
    file_indices: HashMap<&'a str, usize>,
    holds: HashMap<Hold, usize>,
    removed_rows: BTreeMap<usize, RowReason>,
    removed_files: BTreeMap<usize, FileRemoval>,
}

impl<'a> PlanBuilder<'a> {
    pub(super) fn new(inventory: &'a Inventory, now: SystemTime) -> Self {
        let mut holds = HashMap::new();
        let own = inventory.rows.iter().flat_map(Holder::holds);
        for hold in own.chain(inventory.held_elsewhere.iter().cloned()) {
            *holds.entry(hold).or_default() += 1;
        }
        let names = inventory.files.iter().map(|(file, _)| file.name.as_str());
        Self {
            inventory,
            now: epoch::millis(now),
            disk: None,
            deleted_bytes: 0,
            capped_rows: 0,
            new_records: Vec::new(),
            spent_records: Vec::new(),
            clock_jump: clock::last_jump(inventory, epoch::millis(now)),
            file_indices: names.zip(0..).collect(),
            holds,
            removed_rows: BTreeMap::new(),
            removed_files: BTreeMap::new(),
        }
    }

    pub(super) fn finish(self, is_enforced: bool) -> MaintenancePlan {
        let (rows, unseen) = (&self.inventory.rows, self.inventory.unseen.as_ref());
        let removal =
            |(index, reason): (usize, _)| RowRemoval { key: rows[index].key.clone(), reason };
        MaintenancePlan {
            is_enforced,
            rows_before: rows.len() + unseen.map_or(0, |unseen| unseen.rows),
            sifted: unseen.map_or(0, |unseen| unseen.read),
            rows: self.removed_rows.into_iter().map(removal).collect(),
            files: self.removed_files.into_values().collect(),
            disk: self.disk,
            new_records: self.new_records,
            spent_records: self.spent_records,
            capped_rows: self.capped_rows,
        }
    }

    /// Returns the time before which things are older than `span`. Ages count from a jump of the
    /// clock.
    pub(super) fn cutoff(&self, span: Option<Duration>) -> i64 {
        let cutoff = span.map_or(i64::MIN, |span| self.now.saturating_sub(epoch::span(span)));
        if self.clock_jump.is_some_and(|jump| jump > cutoff) { i64::MIN } else { cutoff }
    }

    pub(super) fn removed_rows(&self) -> Vec<&'a Holder> {
        self.removed_rows.keys().map(|index| &self.inventory.rows[*index]).collect()
    }

    /// Returns the rows that are left and meet `wanted`, in the store's order.
    pub(super) fn rows_where(&self, wanted: impl Fn(&Holder) -> bool) -> Vec<(usize, &'a Holder)> {
        let rows = self.inventory.rows.iter().enumerate();
        rows.filter(|(index, row)| !self.removed_rows.contains_key(index) && wanted(row)).collect()
    }

    /// Returns the files that are left and meet `wanted`, oldest first. One to be archived is an
    /// archive.
    pub(super) fn files_where(
        &self,
        wanted: impl Fn(&ListedFile, FileClass) -> bool,
    ) -> Vec<usize> {
        let files = &self.inventory.files;
        let is_wanted = |index: &usize| match (&files[*index], self.removed_files.get(index)) {
            ((file, class), None) => wanted(file, *class),
            ((file, _), Some(removal)) => {
                removal.archive_as.is_some() && wanted(file, FileClass::Archive(None))
            }
        };
        let mut indices: Vec<_> = (0..files.len()).filter(is_wanted).collect();
        indices.sort_by_key(|index| files[*index].0.modified);
        indices
    }

    pub(super) fn file_named(&self, name: &str) -> Option<usize> {
        self.file_indices.get(name).copied()
    }

    pub(super) fn is_in_use(&self, row: &Holder) -> bool {
        self.inventory.in_use.contains(&row.key) || self.inventory.active.as_ref() == Some(&row.key)
    }

    /// Returns whether the row's time is too implausible to remove it by. A row with no time counts
    /// as the oldest.
    pub(super) fn has_implausible_time(&self, row: &Holder) -> bool {
        row.updated.is_some_and(|updated| !clock::is_plausible(updated, self.now))
    }

    pub(super) fn is_spared(&self, row: &Holder) -> bool {
        self.is_in_use(row) || row.key.is_protected(&row.row) || self.has_implausible_time(row)
    }

    pub(super) fn is_held(&self, hold: &Hold) -> bool {
        self.holds.get(hold).is_some_and(|count| *count > 0)
    }

    pub(super) fn is_referred_to(&self, name: &str) -> bool {
        self.is_held(&Hold::Transcript(base(name).into()))
            || self.is_held(&Hold::Predecessor(base(name).into()))
            || self.is_held(&Hold::Attachment(name.into()))
    }

    pub(super) fn is_stale(&self, file: &ListedFile) -> bool {
        file.modified <= self.now - STALE_AFTER
    }

    pub(super) fn is_orphan(&self, file: &ListedFile, class: FileClass) -> bool {
        let can_be_orphaned = match class {
            FileClass::Transcript | FileClass::Checkpoint | FileClass::Trajectory => true,
            FileClass::SkillsPrompt => self.is_stale(file),
            FileClass::Temp | FileClass::Archive(_) | FileClass::Other => false,
            FileClass::Record(_) | FileClass::InUse(_) => false,
        };
        can_be_orphaned && !self.is_referred_to(&file.name)
    }

    pub(super) fn remove_rows(&mut self, rows: Vec<(usize, &Holder)>, reason: RowReason) {
        for (index, row) in rows {
            self.removed_rows.insert(index, reason);
            for hold in row.holds() {
                self.holds.entry(hold).and_modify(|count| *count -= 1);
            }
        }
    }

    /// Returns a removed row's transcripts and their trajectories, less any that another row
    /// shares.
    pub(super) fn files_left_by(&self, row: &Holder) -> Vec<usize> {
        if row.row.filled("sessionId").is_some_and(|id| self.is_held(&Hold::Session(id.into()))) {
            return Vec::new();
        }
        let transcripts = row.history().filter(|name| !self.is_referred_to(name));
        let names =
            transcripts.flat_map(|name| trajectory_names(name).into_iter().chain([name.clone()]));
        names.filter_map(|name| self.file_named(&name)).collect()
    }

    /// Archives the transcripts of the rows removed so far, and deletes their trajectories.
    pub(super) fn retire_files_of_removed_rows(&mut self) {
        let rows = self.removed_rows();
        for index in Vec::from_iter(rows.into_iter().flat_map(|row| self.files_left_by(row))) {
            self.retire(index, FileReason::RowRemoved);
        }
    }

    /// Archives a file that holds a conversation, and deletes any other.
    pub(super) fn retire(&mut self, index: usize, reason: FileReason) {
        match self.inventory.files[index].1 {
            FileClass::Trajectory | FileClass::SkillsPrompt => self.delete(index, reason),
            _ => self.archive(index, reason),
        }
    }

    /// Plans to delete a file. A locked one is skipped, except by an erase, which must fail rather
    /// than leave it.
    pub(super) fn delete(&mut self, index: usize, reason: FileReason) {
        let (ListedFile { name, size, is_locked, .. }, _) = &self.inventory.files[index];
        let is_deleted =
            self.removed_files.get(&index).is_some_and(|file| file.archive_as.is_none());
        if !is_deleted && (!is_locked || reason == FileReason::Erased) {
            self.deleted_bytes = self.deleted_bytes.saturating_add(*size);
            let removal = FileRemoval { name: name.clone(), size: *size, reason, archive_as: None };
            self.removed_files.insert(index, removal);
        }
    }

    fn archive(&mut self, index: usize, reason: FileReason) {
        let (file, _) = &self.inventory.files[index];
        if !file.is_locked {
            let archive =
                archive_name(&file.name, ArchiveReason::Deleted, epoch::instant(self.now));
            self.removed_files.entry(index).or_insert_with(|| FileRemoval {
                name: file.name.clone(),
                size: file.size,
                reason,
                archive_as: Some(archive),
            });
        }
    }
}
