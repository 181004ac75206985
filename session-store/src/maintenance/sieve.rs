//! Picks, from a store that is too large to hold, the rows and files that a pass may remove.
//!
//! The rest is kept only as a summary, so that the plan is the one that the whole store would give.
//! There are two exceptions. A heartbeat whose key begins as a channel's does is found only if all rows
//! are read, and what a crash left of a removed chat only by a cleanup.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use super::clock::{self, MAX_SILENCE};
use super::inventory::{Hold, Holder, Inventory, ListedFile};
use super::settings::MaintenanceSettings;
use super::{MaintenancePlan, Pass};
use crate::document::{EMPTY, printed_row_len};
use crate::file_name::{ArchiveReason, FileClass, base, subjects_of};
use crate::key::SessionKey;
use crate::record::{Digest, RecordName};
use crate::row::Row;
use crate::{AgentId, epoch};

/// How the keys of automated sessions begin, after any agent's part.
const AUTOMATED_KEYS: [&str; 8] = [
    "cron:",
    "hook:",
    "subagent:",
    "acp:",
    "acp-bridge:",
    "heartbeat",
    "main:heartbeat",
    "explicit:model-run-",
];

/// The summary of what a [`Sieve`] has left out of an inventory.
#[derive(Clone, Debug, Default)]
pub(super) struct Unseen {
    pub(super) rows: usize,
    /// How many count against the cap. They are newer than any row that the cap removes.
    pub(super) capped_rows: usize,
    pub(super) bytes: u64,
    /// The conversations of the inventory that unseen rows or records came from.
    pub(super) parents: HashSet<Digest>,
    /// The first and last time of use in each stretch that is too short to hide a silence.
    pub(super) times: BTreeMap<i64, [i64; 2]>,
    /// Whether every row has been looked at, without which a plan must not remove anything.
    pub(super) is_complete: bool,
    /// How many rows and files have been read.
    pub(super) read: usize,
}

/// A filter that builds the inventory of a large store from its pages.
///
/// Give it the rows of each of its [`row_queries`](Self::row_queries), and then the files: to
/// [`note_file`](Self::note_file) if it [`may_remove_others_files`](Self::may_remove_others_files),
/// the records to [`offer_record`](Self::offer_record), and all to
/// [`offer_file`](Self::offer_file) if it [`needs_files`](Self::needs_files). If the plan for its
/// [`inventory`](Self::inventory) removes anything, give every row that was not kept to
/// [`note_other_row`](Self::note_other_row), and plan again after [`finish`](Self::finish).
#[derive(Debug)]
pub struct Sieve<'a> {
    inventory: Inventory,
    unseen: Unseen,
    /// `None` for the retention of cron runs.
    scope: Option<(&'a MaintenanceSettings, &'a Pass)>,
    now: i64,
    reads_all_rows: bool,
    /// How many rows have come that the cap keeps before any automated one.
    favoured_rows: usize,
    /// The ids and bases by which the rows and files that are kept can be referred to.
    subjects: HashSet<String>,
    /// The subjects of the records that are kept, and of files that may go although no row does.
    digests: HashSet<Digest>,
    /// The keys that the rows and records that are kept have, or came from.
    keys: HashSet<Digest>,
    /// Those of `keys` whose reservation or list of predecessors something unseen needs.
    keys_in_use: HashSet<Digest>,
    /// In a cleanup, the hashes of what any row refers to.
    referred_to: HashSet<u64>,
    holds: HashSet<Hold>,
}

impl<'a> Sieve<'a> {
    /// Creates a sieve that fills an empty inventory, or `None` if the pass needs every row at once.
    pub fn new(
        empty: Inventory,
        scope: Option<(&'a MaintenanceSettings, &'a Pass)>,
        row_count: Option<u64>,
        now: SystemTime,
    ) -> Option<Self> {
        let is_fixing = |pass: &Pass| pass.without_messages.is_some() || pass.retires_per_peer_rows;
        let reads_all_rows = scope.is_some_and(|(settings, pass)| {
            let may_be_full = row_count.is_none_or(|rows| rows > settings.max_entries() as u64);
            (settings.caps_chats() && may_be_full)
                || settings.max_disk_bytes().is_some()
                || pass.is_cleanup
        });
        let rows = row_count.filter(|_| !reads_all_rows).unwrap_or(0);
        scope.is_none_or(|(_, pass)| !is_fixing(pass)).then(|| Self {
            inventory: empty,
            unseen: Unseen { rows: rows.try_into().unwrap_or(usize::MAX), ..Unseen::default() },
            scope,
            now: epoch::millis(now),
            reads_all_rows,
            favoured_rows: 0,
            subjects: HashSet::new(),
            digests: HashSet::new(),
            keys: HashSet::new(),
            keys_in_use: HashSet::new(),
            referred_to: HashSet::new(),
            holds: HashSet::new(),
        })
    }

    /// Returns the rows to read, newest first: each query's prefix of keys, and the time in
    /// milliseconds before which its rows were last used.
    pub fn row_queries(&self, agent: &AgentId) -> Vec<(String, Option<i64>)> {
        if self.reads_all_rows {
            return vec![(String::new(), None)];
        }
        let kinds = if self.scope.is_some() { &AUTOMATED_KEYS[..] } else { &AUTOMATED_KEYS[..1] };
        let prefixes =
            kinds.iter().flat_map(|kind| [format!("agent:{agent}:{kind}"), kind.to_string()]);
        let aged = self.cutoff(MaintenanceSettings::prune_chats_after);
        let aged = aged.map(|cutoff| (String::new(), Some(cutoff)));
        prefixes.map(|prefix| (prefix, None)).chain(aged).collect()
    }

    /// Returns whether the row must be passed to [`keep_row`](Self::keep_row).
    pub fn wants_row(&mut self, key: &SessionKey, row: &Row) -> bool {
        self.unseen.read += 1;
        self.unseen.rows += usize::from(self.reads_all_rows);
        let Some((settings, pass)) = self.scope else { return key.is_automated(row) };
        let holder = Holder::new(&self.inventory.folder, key.clone(), row.clone());
        if pass.is_cleanup {
            self.referred_to.extend(holder.files().map(|name| hash(base(name))));
        }
        let is_plausible = holder.updated.is_none_or(|time| clock::is_plausible(time, self.now));
        let is_capped =
            settings.caps(key, row) && is_plausible && !self.inventory.in_use.contains(key);
        let is_favoured = is_capped && !(holder.is_automated && settings.evicts_automated_first());
        self.favoured_rows += usize::from(is_favoured);
        // One place under the cap is left for the active row, which stays however old it is.
        let is_near_cap = is_favoured
            && self.reads_all_rows
            && (self.favoured_rows >= settings.max_entries()
                || self.inventory.active.as_ref() == Some(key));
        let cutoff = self.cutoff(MaintenanceSettings::prune_chats_after).unwrap_or(i64::MIN);
        let is_aged = holder.updated_before(cutoff) && is_plausible && !key.is_protected(row);
        let is_wanted = holder.is_automated || is_aged || is_near_cap;
        if !is_wanted && self.reads_all_rows {
            self.unseen.capped_rows += usize::from(is_capped);
            if settings.max_disk_bytes().is_some() {
                self.unseen.bytes += printed_row_len(key, row);
            }
        }
        is_wanted
    }

    /// Adds a row to the inventory.
    pub fn keep_row(&mut self, key: SessionKey, row: Row) {
        let holder = Holder::new(&self.inventory.folder, key, row);
        self.unseen.rows = self.unseen.rows.saturating_sub(1);
        self.subjects.extend(holder.subjects(&self.inventory.folder));
        let keys = holder.key.parent(&holder.row).into_iter().chain([holder.key.clone()]);
        self.keys.extend(keys.map(|key| Digest::of_key(&key)));
        self.inventory.rows.push(holder);
    }

    /// Returns whether the pass may remove a file that no automated session has had.
    pub fn may_remove_others_files(&self) -> bool {
        self.scope.is_some_and(|(settings, pass)| {
            pass.is_cleanup
                || settings.reset_archive_retention().is_some()
                || settings.deleted_archive_retention().is_some()
        })
    }

    /// Notes a file that may be removed by its age, so that its record is kept too.
    pub fn note_file(&mut self, file: &ListedFile) {
        self.unseen.read += 1;
        if self.may_be_due(file, self.inventory.folder.classify(&file.name)) {
            self.digests.extend(subjects_of(&file.name).map(Digest::of));
        }
    }

    /// Notes a file in the folder of records.
    pub fn offer_record(&mut self, file: ListedFile) {
        self.unseen.read += 1;
        match self.inventory.folder.classify(&file.name) {
            FileClass::Record(record) if self.keeps(record) => {
                self.digests.insert(record.subject);
                self.keys.extend(record.parent.into_iter().chain([record.owner]));
            }
            class @ FileClass::InUse(_) => self.inventory.files.push((file, class)),
            _ => {}
        }
    }

    /// Returns whether any file can matter to the plan.
    pub fn needs_files(&self) -> bool {
        let reads_all = self
            .scope
            .is_some_and(|(settings, pass)| pass.is_cleanup || settings.max_disk_bytes().is_some());
        reads_all || !self.inventory.rows.is_empty() || !self.digests.is_empty()
    }

    /// Adds a file to the inventory, or to the summary.
    pub fn offer_file(&mut self, file: ListedFile) {
        self.unseen.read += 1;
        let class = self.inventory.folder.classify(&file.name);
        let is_wanted = match class {
            FileClass::InUse(_) => return,
            FileClass::Record(record) => self.offer_again(record),
            FileClass::Other => false,
            _ => {
                let has_record = |subject| self.digests.contains(&Digest::of(subject));
                let subjects = subjects_of(&file.name);
                self.may_be_due(&file, class)
                    || self.inventory.folder.is_store(base(&file.name))
                    || subjects.iter().any(|subject| self.subjects.contains(*subject))
                    || (!self.digests.is_empty() && subjects.into_iter().any(has_record))
            }
        };
        if is_wanted {
            self.subjects.insert(base(&file.name).to_owned());
            return self.inventory.files.push((file, class));
        }
        self.unseen.bytes = self.unseen.bytes.saturating_add(file.size);
        if let FileClass::Archive(Some((_, at))) = class {
            self.note_time(epoch::millis(at));
        }
    }

    /// Returns whether the store is over its disk budget, for which any row or file may have to go.
    pub fn is_over_budget(&self) -> bool {
        let Some(max) = self.scope.and_then(|(settings, _)| settings.max_disk_bytes()) else {
            return false;
        };
        let rows = self.inventory.rows.iter().map(|row| printed_row_len(&row.key, &row.row));
        let sizes = rows.chain(self.inventory.files.iter().map(|(file, _)| file.size));
        sizes.chain([EMPTY.len() as u64]).fold(self.unseen.bytes, u64::saturating_add) > max
    }

    /// Notes what a row that is not in the inventory needs of it.
    pub fn note_other_row(&mut self, key: SessionKey, row: Row) {
        self.unseen.read += 1;
        let holder = Holder::new(&self.inventory.folder, key, row);
        let is_ours = |hold: &Hold| match hold {
            Hold::Session(name) | Hold::Transcript(name) | Hold::Predecessor(name) => {
                self.subjects.contains(name)
            }
            Hold::Attachment(name) => self.subjects.contains(base(name)),
        };
        self.holds.extend(holder.holds().filter(is_ours));
        let ours =
            |key: &SessionKey| Some(Digest::of_key(key)).filter(|key| self.keys.contains(key));
        self.unseen.parents.extend(holder.key.parent(&holder.row).as_ref().and_then(ours));
        if !holder.predecessors.is_empty() {
            self.keys_in_use.extend(ours(&holder.key));
        }
        for time in [holder.updated, holder.row.millis("sessionStartedAt")].into_iter().flatten() {
            self.note_time(time);
        }
    }

    /// Returns the inventory so far. Its plan removes all that the final one will, and maybe more.
    pub fn inventory(&self) -> Inventory {
        Inventory { unseen: Some(self.unseen.clone()), ..self.inventory.clone() }
    }

    /// Returns the inventory, once every row has been noted.
    pub fn finish(mut self) -> Inventory {
        let is_needed = |record: &RecordName| {
            let has_children = record.is_reservation && self.unseen.parents.contains(&record.owner);
            (record.is_list || record.is_reservation)
                && (has_children || self.keys_in_use.contains(&record.owner))
        };
        let files = &mut self.inventory.files;
        files.retain(|(_, class)| !matches!(class, FileClass::Record(record) if is_needed(record)));
        files.sort_by(|(first, _), (second, _)| first.name.cmp(&second.name));
        self.inventory.held_elsewhere.extend(self.holds);
        Inventory { unseen: Some(Unseen { is_complete: true, ..self.unseen }), ..self.inventory }
    }

    fn keeps(&self, record: RecordName) -> bool {
        !record.is_reservation
            && (record.is_automated
                || self.digests.contains(&record.subject)
                || (record.is_list && self.keys.contains(&record.owner)))
    }

    /// Returns whether a record is kept, and otherwise notes whom it needs.
    fn offer_again(&mut self, record: RecordName) -> bool {
        let is_ours = self.keys.contains(&record.owner);
        // One that was written since the records were read has not had its files looked for.
        if is_ours && (record.is_reservation || self.digests.contains(&record.subject)) {
            return true;
        }
        self.keys_in_use.extend(is_ours.then_some(record.owner));
        self.unseen.parents.extend(record.parent.filter(|parent| self.keys.contains(parent)));
        false
    }

    /// Returns whether a file may be removed, whoever's it is.
    fn may_be_due(&self, file: &ListedFile, class: FileClass) -> bool {
        let (reason, at) = match class {
            FileClass::Archive(Some(archived)) => archived,
            FileClass::Archive(None) | FileClass::Record(_) => return false,
            FileClass::InUse(_) | FileClass::Other => return false,
            _ => {
                return self.scope.is_some_and(|(_, pass)| pass.is_cleanup)
                    && !self.referred_to.contains(&hash(base(&file.name)));
            }
        };
        let cutoff = match reason {
            ArchiveReason::Reset => self.cutoff(MaintenanceSettings::reset_archive_retention),
            ArchiveReason::Deleted => self.cutoff(MaintenanceSettings::deleted_archive_retention),
            ArchiveReason::Backup => None,
        };
        cutoff.is_some_and(|cutoff| epoch::millis(at) < cutoff)
    }

    fn cutoff(&self, retention: fn(&MaintenanceSettings) -> Option<Duration>) -> Option<i64> {
        Some(self.now.saturating_sub(epoch::span(retention(self.scope?.0)?)))
    }

    fn note_time(&mut self, time: i64) {
        if clock::is_plausible(time, self.now) && time <= self.now {
            let [first, last] = self.unseen.times.entry(time / MAX_SILENCE).or_insert([time; 2]);
            (*first, *last) = (time.min(*first), time.max(*last));
        }
    }
}

impl MaintenancePlan {
    /// Returns whether the plan removes a row, a file or a record.
    #[doc(hidden)]
    pub fn removes_anything(&self) -> bool {
        !self.is_empty() || !self.spent_records.is_empty()
    }
}

fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}
