//! Keeps the ownership records in step with the rows and files that a plan removes.

use std::collections::{HashMap, HashSet};

use super::builder::PlanBuilder;
use super::inventory::Inventory;
use crate::file_name::{FileClass, base, subjects_of};
use crate::key::SessionKey;
use crate::record::{Digest, Record, RecordName};

/// An index of the records in a listing, by the session or file that each is about.
pub(super) struct Records(HashMap<Digest, RecordName>);

impl Records {
    pub(super) fn new(inventory: &Inventory) -> Self {
        let of_files =
            inventory.records().filter(|(_, record)| !record.is_list && !record.is_reservation);
        Self(of_files.map(|(_, record)| (record.subject, record)).collect())
    }

    pub(super) fn of_file(&self, name: &str) -> Option<RecordName> {
        if self.0.is_empty() {
            return None;
        }
        subjects_of(name).into_iter().find_map(|subject| self.0.get(&Digest::of(subject)).copied())
    }
}

impl Inventory {
    /// Returns those of `keys` from which a row or an archive in this store came.
    #[doc(hidden)]
    pub fn parents_among(&self, keys: &[SessionKey]) -> Vec<SessionKey> {
        let parents = self.parents();
        keys.iter().filter(|key| parents.contains(&Digest::of_key(key))).cloned().collect()
    }

    fn parents(&self) -> HashSet<Digest> {
        let of_rows = self.rows.iter().filter_map(|row| row.key.parent(&row.row));
        let of_records = self.records().filter_map(|(_, record)| record.parent);
        let unseen = self.unseen.iter().flat_map(|unseen| unseen.parents.iter().copied());
        of_rows.map(|key| Digest::of_key(&key)).chain(of_records).chain(unseen).collect()
    }

    pub(super) fn records(&self) -> impl Iterator<Item = (&str, RecordName)> {
        self.files.iter().filter_map(|(file, class)| match class {
            FileClass::Record(record) => Some((file.name.as_str(), *record)),
            _ => None,
        })
    }
}

/// Plans records for the files that removed rows leave, and the end of records that have no more use.
pub(super) fn update(builder: &mut PlanBuilder<'_>) {
    let inventory = builder.inventory;
    let removed = builder.removed_rows();
    if removed.is_empty() && inventory.records().next().is_none() {
        return;
    }
    let mut files: HashMap<&str, Vec<&str>> = HashMap::new();
    for index in builder.files_where(|_, class| class.is_of_a_session()) {
        let name = &inventory.files[index].0.name;
        subjects_of(name)
            .into_iter()
            .for_each(|subject| files.entry(subject).or_default().push(name));
    }
    // A conversation that has children needs a record to link them to its own parent.
    let parents = inventory.parents();

    for row in removed {
        let subjects = row.subjects(&inventory.folder);
        let left = subjects.iter().filter_map(|subject| files.get(subject.as_str())).flatten();
        let mut bases: Vec<_> = left.map(|name| base(name)).collect();
        if bases.is_empty() && parents.contains(&Digest::of_key(&row.key)) {
            bases.push(row.row.filled("sessionId").unwrap_or_default());
        }
        if !bases.is_empty() && !row.is_automated {
            builder.new_records.push(Record::reservation(&row.key, &row.row));
        }
        bases.sort_unstable();
        bases.dedup();
        let record = |base| Record::of_file(&row.key, &row.row, &format!("{base}.jsonl"));
        builder.new_records.extend(bases.into_iter().map(record));
    }

    let subjects: HashSet<_> = files.keys().map(|subject| Digest::of(subject)).collect();
    let with_predecessors = inventory.rows.iter().filter(|row| !row.predecessors.is_empty());
    let with_predecessors: HashSet<_> =
        with_predecessors.map(|row| Digest::of_key(&row.key)).collect();
    let is_needed = |record: RecordName| match record.is_list {
        true => with_predecessors.contains(&record.owner),
        false => {
            subjects.contains(&record.subject)
                || (record.parent.is_some() && parents.contains(&record.owner))
        }
    };
    let spent =
        inventory.records().filter(|(_, record)| !record.is_reservation && !is_needed(*record));
    builder.spent_records.extend(spent.map(|(name, _)| name.to_owned()));
    end_reservations(builder);
}

/// Plans to delete the reservations of keys from which no row or other record hangs any more.
pub(super) fn end_reservations(builder: &mut PlanBuilder<'_>) {
    let spent: HashSet<_> = builder.spent_records.iter().map(String::as_str).collect();
    let left = builder.inventory.records().filter(|(name, _)| !spent.contains(name));
    let (reservations, others): (Vec<_>, Vec<_>) =
        left.partition(|(_, record)| record.is_reservation);
    if reservations.is_empty() {
        return;
    }
    let new = builder.new_records.iter().filter_map(|record| RecordName::parse(&record.name));
    let records = others.into_iter().map(|(_, record)| record).chain(new);
    let of_records = records.flat_map(|record| [Some(record.owner), record.parent]).flatten();
    let of_rows =
        builder.rows_where(|_| true).into_iter().filter_map(|(_, row)| row.key.parent(&row.row));
    let needed: HashSet<_> = of_rows.map(|key| Digest::of_key(&key)).chain(of_records).collect();
    let ended = reservations.into_iter().filter(|(_, record)| !needed.contains(&record.owner));
    builder.spent_records.extend(ended.map(|(name, _)| name.to_owned()));
}
