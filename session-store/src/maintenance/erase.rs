//! Plans the erasure of every trace of a conversation, or of an agent.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::UNIX_EPOCH;

use indexmap::{IndexMap, IndexSet};

use super::builder::PlanBuilder;
use super::inventory::{Hold, Holder, Inventory};
use super::ownership::{self, Records};
use super::plan::{FileReason, MaintenancePlan, RowReason};
use crate::document;
use crate::file_name::{FileClass, base, leaf, subjects_of, without_fork_stamp};
use crate::key::SessionKey;
use crate::record::{Digest, Record, RecordName};
use crate::routing::Address;
use crate::row::Row;

/// The origin of a transcript, as its header records it.
#[derive(Clone, Debug)]
pub struct TranscriptOrigin {
    /// The conversation that wrote the transcript.
    pub key: Option<SessionKey>,
    /// That conversation's parent.
    pub parent_key: Option<SessionKey>,
    /// The file that the transcript was copied from.
    pub parent_file: Option<String>,
}

/// The state of erasing a conversation and its descendants: threads, subagents, branches and cron
/// runs, and theirs in turn.
///
/// It remembers what each [`plan`](Self::plan) has found. Apply the plan and plan again until nothing
/// is left, since a thread may fork meanwhile.
#[derive(Debug, Default)]
pub struct Erasure {
    /// `None` for a whole agent.
    key: Option<SessionKey>,
    /// The conversations whose keys are known, parents first, with the ids of their sessions.
    conversations: IndexMap<SessionKey, IndexSet<String>>,
    /// The digests of all their keys, known or not, parents first.
    owners: IndexSet<Digest>,
    /// Sessions' ids and the bases of transcripts' names.
    subjects: HashSet<Digest>,
    peers: HashSet<String>,
    /// Other people's threads whose keys only look like those of the conversations' own.
    namesakes: HashSet<SessionKey>,
    /// `None` for a file that has no header.
    origins: HashMap<String, Option<TranscriptOrigin>>,
    /// The key of each row in a backup of the store, with the session ids in its text.
    backed_up: Vec<(SessionKey, Vec<String>)>,
    shared_files: Vec<String>,
}

impl Erasure {
    /// Begins to erase the conversation under `key`.
    pub fn of_conversation(key: &SessionKey) -> Self {
        Self { key: Some(key.clone()), ..Self::default() }
    }

    /// Begins to erase every row of a store, and every file of a class that we know.
    pub fn of_agent() -> Self {
        Self::default()
    }

    /// Lists the files whose headers the plan needs, to be given to [`Self::note_origin`]. They are
    /// those that no row or record claims, and forks whose row does not name its parent.
    pub fn unknown_origins(&self, inventory: &Inventory) -> Vec<String> {
        if self.key.is_none() {
            return Vec::new();
        }
        let (rows, records) = (claims(inventory), Records::new(inventory));
        let is_in_doubt = |name: &str| {
            let is_copy = without_fork_stamp(leaf(name)).is_some();
            match claimant(&rows, name) {
                Some(Holder { row, .. }) => {
                    row.forked_from_parent() == Some(true) && row.named_parent().is_none()
                }
                None => is_copy || records.of_file(name).is_none(),
            }
        };
        let may_have_header = |name: &str, class| match class {
            FileClass::Temp | FileClass::Transcript | FileClass::Checkpoint => true,
            FileClass::Archive(_) => !inventory.folder.is_store_copy(name),
            _ => false,
        };
        let files = inventory.files.iter().filter(|(file, class)| {
            let name = &file.name;
            let is_new = file.size > 0 && !self.origins.contains_key(name);
            is_new && may_have_header(name, *class) && is_in_doubt(name)
        });
        files.map(|(file, _)| file.name.clone()).collect()
    }

    /// Records the origin in a file's header, or with `None` that it has no header.
    pub fn note_origin(&mut self, name: String, origin: Option<TranscriptOrigin>) {
        self.origins.insert(name, origin);
    }

    /// Notes the rows in one of the [backups](Self::store_backups), whole or damaged. A row that a
    /// salvage lost is there alone.
    pub fn note_backup(&mut self, bytes: &[u8]) {
        self.backed_up.extend(document::session_ids(bytes));
    }

    /// Notes what one of the plan's [spent records](MaintenancePlan::spent_records) says, which is
    /// all that is left of the key of a conversation whose row has gone.
    pub fn note_record(&mut self, bytes: &[u8]) {
        for line in Record::read(bytes) {
            let [_, session] = subjects_of(&line.file);
            self.conversations.entry(line.key).or_default().insert(session.to_owned());
        }
    }

    /// Plans to delete the rows, transcripts, archives, sidecars and records that are left.
    ///
    /// Only a file that another row refers to is spared, so lease the plan's keys before applying it.
    pub fn plan(&mut self, inventory: &Inventory) -> MaintenancePlan {
        self.trace(inventory);
        let mut builder = PlanBuilder::new(inventory, UNIX_EPOCH);
        let rows = builder.rows_where(|row| self.owns(Digest::of_key(&row.key)));
        builder.remove_rows(rows.clone(), RowReason::Erased);

        let files = builder.files_where(|file, class| match class {
            // Such as `<transcript>.bak`, which a person or another program made.
            FileClass::Other => {
                file.name.find(".jsonl").is_some_and(|end| self.covers(&file.name[..end]))
            }
            FileClass::Record(_) | FileClass::InUse(_) => false,
            FileClass::SkillsPrompt if self.key.is_none() => true,
            _ => (self.key.is_none() && !file.name.contains('/')) || self.covers(&file.name),
        });
        self.shared_files.clear();
        for index in files {
            let (file, class) = &inventory.files[index];
            let [base, session] = subjects_of(&file.name);
            let is_held_as = |id: &str| builder.is_held(&Hold::Session(id.into()));
            if !builder.is_referred_to(&file.name) && !is_held_as(base) && !is_held_as(session) {
                builder.delete(index, FileReason::Erased);
            } else if *class != FileClass::SkillsPrompt && self.is_named(&file.name, &builder) {
                self.shared_files.push(file.name.clone());
            }
        }

        // A file that stays keeps a record, by which a later erase finds it.
        let staying: HashSet<_> =
            self.shared_files.iter().map(|name| Digest::of(base(name))).collect();
        if let Some((_, Holder { key, row, .. })) = rows.first() {
            let records = self.shared_files.iter().map(|name| Record::of_file(key, row, name));
            builder.new_records.extend(records);
        }
        let is_spent = |class: &FileClass| match class {
            FileClass::Record(record) => {
                self.owns(record.owner) && !staying.contains(&record.subject)
            }
            FileClass::InUse(_) => self.key.is_none(),
            _ => false,
        };
        let spent = inventory.files.iter().filter(|(_, class)| is_spent(class));
        builder.spent_records.extend(spent.map(|(file, _)| file.name.clone()));
        ownership::end_reservations(&mut builder);
        // A repeated erase reaches a record only through its parent's, and a reservation only through
        // its owner's records, so each must go before what leads to it.
        builder.spent_records.sort_by_cached_key(|name| {
            let record = RecordName::parse(name).unwrap_or_default();
            (Reverse(self.owners.get_index_of(&record.owner)), !record.is_reservation)
        });
        builder.finish(true)
    }

    /// Returns the conversations that have been found, parents first, each with the ids of its
    /// sessions.
    pub fn conversations(&self) -> impl Iterator<Item = (&SessionKey, Vec<String>)> {
        self.conversations.iter().map(|(key, ids)| (key, ids.iter().cloned().collect()))
    }

    /// Returns the files that the last plan spared because another conversation's row refers to
    /// them.
    pub fn shared_files(&self) -> &[String] {
        &self.shared_files
    }

    /// Lists the copies of the store, each of which must go through [`Self::redact`].
    pub fn store_backups(&self, inventory: &Inventory) -> Vec<String> {
        let copies = inventory.files.iter().filter(|(file, class)| {
            matches!(class, FileClass::Archive(_) | FileClass::Other)
                && inventory.folder.is_store_copy(&file.name)
                && !file.name.starts_with("../")
        });
        copies.map(|(file, _)| file.name.clone()).collect()
    }

    /// Lists the temporary files that are not transcripts. They are unfinished writes of the store,
    /// with every row.
    pub fn store_drafts(&self) -> Vec<String> {
        let headless = self.origins.iter().filter(|(_, origin)| origin.is_none());
        headless.map(|(name, _)| name.clone()).filter(|name| name.ends_with(".tmp")).collect()
    }

    /// Returns a copy of the store, whole or damaged, without the conversations' rows. `None` means
    /// that it has none of them.
    pub fn redact(&self, backup: &[u8]) -> Option<Vec<u8>> {
        let is_erased = |key: &SessionKey, row: &Row| {
            let mut keys = [key.clone()].into_iter().chain(key.parent(row));
            keys.any(|key| self.owns(Digest::of_key(&key)))
        };
        let keys = self.conversations.keys().map(SessionKey::as_str);
        let words = self.conversations.values().flatten().chain(&self.peers).map(String::as_str);
        document::redact(backup, is_erased, &keys.chain(words).collect::<Vec<_>>())
    }

    fn owns(&self, conversation: Digest) -> bool {
        self.key.is_none() || self.owners.contains(&conversation)
    }

    fn covers(&self, name: &str) -> bool {
        subjects_of(name).iter().any(|subject| self.subjects.contains(&Digest::of(subject)))
    }

    /// Returns whether the file is ours, and does not only look so because another session's id
    /// extends one of ours.
    fn is_named(&self, name: &str, builder: &PlanBuilder<'_>) -> bool {
        self.subjects.contains(&Digest::of(base(name)))
            || (self.key.is_some() && !builder.is_held(&Hold::Session(base(name).into())))
    }

    /// Follows parents to their children, and transcripts to their copies, until no more turn up.
    fn trace(&mut self, inventory: &Inventory) {
        if let Some(key) = self.key.as_ref().map(SessionKey::as_stored) {
            self.owners.insert(Digest::of_key(&key));
            self.conversations.entry(key).or_default();
        }
        let by_key: HashMap<_, _> = inventory.rows.iter().map(|row| (&row.key, row)).collect();
        let mut rows = Vec::with_capacity(inventory.rows.len());
        for child in &inventory.rows {
            let parent = child.key.parent(&child.row);
            if parent
                .as_ref()
                .and_then(|key| by_key.get(key))
                .is_some_and(|row| is_namesake(row, child))
            {
                self.namesakes.insert(child.key.clone());
            }
            let parent = parent.filter(|_| !self.namesakes.contains(&child.key));
            rows.push((Digest::of_key(&child.key), parent.as_ref().map(Digest::of_key), child));
        }
        let mut records: Vec<_> = inventory.records().map(|(_, record)| record).collect();
        let (claims, recorded) = (claims(inventory), Records::new(inventory));
        let mut backed_up = self.backed_up.clone();
        let mut origins: Vec<_> = self.origins.clone().into_iter().collect();

        loop {
            let is_related = |owner, parent: Option<Digest>| {
                self.owns(owner) || parent.is_some_and(|parent| self.owns(parent))
            };
            let found_rows: Vec<_> = rows
                .extract_if(.., |(owner, parent, child)| {
                    // A branch of a subagent may outlive every trace of that subagent.
                    let spawner = child.row.spawned_by().map(SessionKey::new);
                    is_related(*owner, *parent)
                        || is_related(*owner, spawner.as_ref().map(Digest::of_key))
                })
                .collect();
            let found_records: Vec<_> =
                records.extract_if(.., |record| is_related(record.owner, record.parent)).collect();
            let found_files: Vec<_> = origins
                .extract_if(.., |(_, origin)| {
                    origin.as_ref().is_some_and(|origin| self.gave(origin))
                })
                .collect();
            let found_ids: Vec<_> = backed_up
                .extract_if(.., |(key, _)| {
                    let parent = key.parent(&Row::default()).filter(|_| !by_key.contains_key(key));
                    is_related(Digest::of_key(key), parent.as_ref().map(Digest::of_key))
                })
                .flat_map(|(_, ids)| ids)
                .collect();
            if [found_rows.len(), found_records.len(), found_files.len(), found_ids.len()] == [0; 4]
            {
                return;
            }
            // Damage can run two rows together, so an id that is known to be another's is left out.
            let unclaimed = found_ids
                .iter()
                .filter(|id| !claims.contains_key(*id) && recorded.of_file(id).is_none());
            self.subjects.extend(unclaimed.map(|id| Digest::of(id)));
            for (owner, _, Holder { key, row, .. }) in &found_rows {
                self.owners.insert(*owner);
                self.conversations.entry(key.clone()).or_default().extend(row.family());
                self.peers.extend(row.delivery().map(|delivery| delivery.to().to_owned()));
                self.peers.extend(Address::noted_in(row).and_then(|address| address.id));
            }
            let subjects = found_rows.iter().flat_map(|(.., row)| row.subjects(&inventory.folder));
            self.subjects.extend(subjects.map(|subject| Digest::of(&subject)));
            for RecordName { owner, subject, .. } in found_records {
                self.owners.insert(owner);
                self.subjects.insert(subject);
            }
            for (name, origin) in found_files {
                let by_row = claimant(&claims, &name).map(|row| Digest::of_key(&row.key));
                self.owners.extend(by_row.or_else(|| Some(recorded.of_file(&name)?.owner)));
                self.subjects.insert(Digest::of(base(&name)));
                // A row that has this key now, and does not claim the file, is a later conversation's.
                if let Some(key) =
                    origin.and_then(|origin| origin.key).filter(|key| !by_key.contains_key(key))
                {
                    self.owners.insert(Digest::of_key(&key));
                    let [_, session] = subjects_of(&name);
                    self.conversations.entry(key).or_default().insert(session.to_owned());
                }
            }
        }
    }

    fn gave(&self, origin: &TranscriptOrigin) -> bool {
        origin.key.iter().chain(&origin.parent_key).any(|key| self.owns(Digest::of_key(key)))
            || origin.parent_file.as_deref().is_some_and(|file| self.covers(leaf(file)))
    }
}

/// Returns each row by the ids and bases that it claims.
fn claims(inventory: &Inventory) -> HashMap<String, &Holder> {
    let rows = inventory.rows.iter();
    rows.flat_map(|row| {
        row.subjects(&inventory.folder).into_iter().map(move |subject| (subject, row))
    })
    .collect()
}

fn claimant<'a>(claims: &HashMap<String, &'a Holder>, name: &str) -> Option<&'a Holder> {
    subjects_of(name).into_iter().find_map(|subject| claims.get(subject).copied())
}

/// Returns whether `child` is a thread of another person, whose id folds to the same key as
/// `parent`'s.
fn is_namesake(parent: &Holder, child: &Holder) -> bool {
    let addresses = Address::noted_in(&parent.row).zip(Address::noted_in(&child.row));
    child.row.named_parent().is_none()
        && addresses.is_some_and(|(chat, thread)| {
            chat.channel == thread.channel && Some(chat) != thread.around()
        })
}
