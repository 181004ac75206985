//! The sessions and files that a conversation has had.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::Value;

use super::Row;
use crate::file_name::{leaf, session_of};
use crate::folder::StoreFolder;
use crate::id::SessionId;
use crate::key::SessionKey;
use crate::record::{Record, RecordName};

/// A list that has grown past this is cut back to half of it.
const MAX_LIST_LEN: usize = 16;

const FAMILY: &str = "usageFamilySessionIds";
/// Files that successors replaced. They are live history, until the session is reset.
const PREDECESSORS: &str = "turnkeepPredecessors";
/// The name of the record that lists the predecessors for which the row has no room.
const OLDER_PREDECESSORS: &str = "turnkeepOlderPredecessors";
/// Files of ended sessions that no id in the family names.
const EARLIER_FILES: &str = "turnkeepEarlierFiles";
/// Files of rows that this one replaced with no reset to archive them. They stay while it does.
const DISPLACED_FILES: &str = "turnkeepDisplacedFiles";

#[doc(hidden)]
impl Row {
    /// Returns the names that the transcript may have when `sessionFile` is of no use, the likelier
    /// first.
    pub fn default_transcript_names(&self) -> Vec<String> {
        let Some(id) = self.session_id() else { return Vec::new() };
        let thread_in = |object| self.object(object)?.id("threadId");
        let thread = self.id("lastThreadId").or_else(|| thread_in("deliveryContext"));
        let thread = thread.or_else(|| thread_in("origin"));
        let in_thread = thread.map(|thread| id.transcript_name(Some(&thread)));
        in_thread.into_iter().chain([id.transcript_name(None)]).collect()
    }

    /// Points the row at the file that has replaced its transcript, whose name was `replaced`.
    pub fn move_to_successor(&mut self, id: &SessionId, session_file: &str, replaced: &str) {
        self.extend_family(&self.clone(), id);
        self.set_list(PREDECESSORS, self.predecessors().into_iter().chain([replaced.into()]));
        self.set_text("sessionId", id.as_str());
        self.set_session_file(session_file);
    }

    /// Returns the names of the newest transcripts that this session's successors replaced, oldest
    /// first. The disk budget may since have removed some.
    pub fn predecessors(&self) -> Vec<String> {
        self.list(PREDECESSORS)
    }

    /// Returns the name of the [`Record`] that lists the predecessors from before
    /// [`Self::predecessors`].
    pub fn older_predecessors_record(&self) -> Option<&str> {
        self.text(OLDER_PREDECESSORS).filter(|name| RecordName::parse(name).is_some())
    }

    /// Returns a row that lists every predecessor, given the bytes of its record of the older ones.
    /// It is for reading, and not to be stored.
    #[must_use]
    pub fn with_older_predecessors(mut self, record: &[u8]) -> Self {
        let older = Record::read(record).map(|line| line.file);
        self.set_list(PREDECESSORS, older.chain(self.predecessors()));
        self
    }

    /// Truncates the lists of sessions and files, so that the row does not grow with the
    /// conversation. Returns the records that take the place of what was cut.
    pub fn bound_lineage(&mut self, key: &SessionKey, folder: &StoreFolder) -> Vec<Record> {
        let (ids, earlier) = (self.cut_short(FAMILY), self.cut_short(EARLIER_FILES));
        let older = self.cut_short(PREDECESSORS);
        let files = ids.iter().map(|id| format!("{id}.jsonl")).chain(earlier).chain(older.clone());
        let mut records = self.records_of(key, folder, files);
        if let Some(first) = older.first() {
            let new_name =
                || RecordName { is_list: true, ..RecordName::new(key, self, first) }.to_name();
            let name = self.older_predecessors_record().map_or_else(new_name, String::from);
            self.set_text(OLDER_PREDECESSORS, &name);
            records.push(Record::listing(name, key, &older));
        }
        records
    }

    /// Returns records of every file that the row knows of, for when it is about to be overwritten.
    pub fn ownership_records(&self, key: &SessionKey, folder: &StoreFolder) -> Vec<Record> {
        let ended = self.family().into_iter().map(|id| format!("{id}.jsonl"));
        self.records_of(
            key,
            folder,
            ended.chain(self.earlier_files()).chain(self.transcript_files()),
        )
    }

    /// Records a file of an ended session that its id would not lead to, so that an erase finds it.
    pub fn note_earlier_file(&mut self, name: &str) {
        self.set_list(EARLIER_FILES, self.earlier_files().into_iter().chain([name.to_owned()]));
    }

    /// Sets the conversation that this thread or branch came from, so that erasing that one reaches
    /// this one.
    pub fn set_parent_session_key(&mut self, parent: &SessionKey) {
        self.set_text("parentSessionKey", parent.as_str());
    }

    pub(crate) fn named_parent(&self) -> Option<SessionKey> {
        self.parent_session_key().or(self.spawned_by()).map(SessionKey::new)
    }

    fn records_of(
        &self,
        key: &SessionKey,
        folder: &StoreFolder,
        files: impl Iterator<Item = String>,
    ) -> Vec<Record> {
        let names: IndexSet<_> = files.filter_map(|file| folder.name_of(&file)).collect();
        names.iter().map(|name| Record::of_file(key, self, name)).collect()
    }

    /// Returns the oldest items of a list that has grown too long, and leaves the rest.
    fn cut_short(&mut self, name: &str) -> Vec<String> {
        let mut items = self.list(name);
        if items.len() <= MAX_LIST_LEN {
            return Vec::new();
        }
        self.set_list(name, items.split_off(items.len() - MAX_LIST_LEN / 2).into_iter());
        items
    }

    /// Returns the ids of all the conversation's sessions, the current one included.
    pub fn family(&self) -> Vec<String> {
        self.list(FAMILY).into_iter().chain(self.filled("sessionId").map(String::from)).collect()
    }

    /// Returns the files of ended sessions that no id in the family names.
    pub fn earlier_files(&self) -> Vec<String> {
        self.list(EARLIER_FILES)
    }

    pub(crate) fn extend_family(&mut self, old: &Self, id: &SessionId) {
        self.set_list(FAMILY, old.family().into_iter().chain([id.to_string()]));
    }

    /// Remembers those of `old`'s files that could not be found again from the family's ids.
    pub(crate) fn note_earlier_files(&mut self, old: &Self) {
        let family: HashSet<_> = self.family().into_iter().collect();
        let files = old.predecessors().into_iter().chain(old.session_file().map(String::from));
        let unfindable = files
            .filter(|file| !family.contains(session_of(leaf(file).trim_end_matches(".jsonl"))));
        self.set_list(EARLIER_FILES, old.earlier_files().into_iter().chain(unfindable));
    }

    pub(crate) fn displaced_files(&self) -> Vec<String> {
        self.list(DISPLACED_FILES)
    }

    /// Takes over the transcripts of a row that is about to go, so that they do not become orphans.
    pub(crate) fn displace(&mut self, other: &Self) {
        let own = self.transcript_files();
        let foreign = other.transcript_files().into_iter().filter(|file| !own.contains(file));
        self.set_list(DISPLACED_FILES, self.displaced_files().into_iter().chain(foreign));

        let family = self.family();
        let ended = other.list(FAMILY).into_iter().filter(|id| !family.contains(id));
        let earlier = ended.map(|id| format!("{id}.jsonl")).chain(other.earlier_files());
        self.set_list(EARLIER_FILES, self.earlier_files().into_iter().chain(earlier));
    }

    pub(crate) fn keep_displaced_files(&mut self, old: &Self) {
        self.set_list(DISPLACED_FILES, old.displaced_files().into_iter());
    }

    /// Returns every name that the row's history may be under, even if its id is of no use to us.
    fn transcript_files(&self) -> IndexSet<String> {
        let by_id = self.filled("sessionId").map(|id| format!("{id}.jsonl"));
        let current = self.session_file().map(String::from).into_iter().chain(by_id);
        let lists = [self.default_transcript_names(), self.predecessors(), self.displaced_files()];
        let checkpoints = self.checkpoints();
        let copies = checkpoints.iter().flat_map(|checkpoint| checkpoint.files()).map(String::from);
        current.chain(lists.into_iter().flatten()).chain(copies).collect()
    }

    pub(crate) fn forget_lineage(&mut self) {
        self.remove_all(&["usageFamilyKey", FAMILY, EARLIER_FILES, DISPLACED_FILES]);
        self.remove_all(&[PREDECESSORS, OLDER_PREDECESSORS]);
    }

    fn list(&self, name: &str) -> Vec<String> {
        let items = self.get::<Vec<Value>>(name).unwrap_or_default();
        items.iter().filter_map(Value::as_str).map(String::from).collect()
    }

    fn set_list(&mut self, name: &str, items: impl Iterator<Item = String>) {
        let distinct: IndexSet<_> = items.collect();
        if !distinct.is_empty() {
            self.set_value(name, Value::from_iter(distinct));
        }
    }
}
