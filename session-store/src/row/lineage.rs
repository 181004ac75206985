//! The sessions and files that a conversation has had.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::Value;

use super::Row;
use crate::file_name::session_of;
use crate::id::SessionId;

const FAMILY: &str = "usageFamilySessionIds";
/// Files that successors replaced. They are live history, until the session is reset.
const PREDECESSORS: &str = "turnkeepPredecessors";
/// Files of ended sessions that no id in the family names. Only an erase looks for them.
const EARLIER_FILES: &str = "turnkeepEarlierFiles";
/// Files of rows that this one replaced with no reset to archive them. They stay while it does.
const DISPLACED_FILES: &str = "turnkeepDisplacedFiles";

impl Row {
    /// The names that the transcript may have when `sessionFile` is of no use, the likelier first.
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

    /// The names of the transcripts that this session's successors replaced, oldest first. The disk
    /// budget may since have removed some.
    pub fn predecessors(&self) -> Vec<String> {
        self.list(PREDECESSORS)
    }

    /// The ids of all the conversation's sessions, the current one included.
    pub(crate) fn family(&self) -> Vec<String> {
        self.list(FAMILY).into_iter().chain(self.filled("sessionId").map(String::from)).collect()
    }

    pub(crate) fn earlier_files(&self) -> Vec<String> {
        self.list(EARLIER_FILES)
    }

    pub(crate) fn extend_family(&mut self, old: &Self, id: &SessionId) {
        self.set_list(FAMILY, old.family().into_iter().chain([id.to_string()]));
    }

    /// Remembers those of `old`'s files that could not be found again from the family's ids.
    pub(crate) fn note_earlier_files(&mut self, old: &Self) {
        let family: HashSet<_> = self.family().into_iter().collect();
        let files = old.predecessors().into_iter().chain(old.session_file().map(String::from));
        let unfindable = files.filter(|file| {
            let name = file.rsplit(['/', '\\']).next().unwrap_or_default();
            !family.contains(session_of(name.trim_end_matches(".jsonl")))
        });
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

    /// Every name that the row's history may be under, even if its id is of no use to us.
    fn transcript_files(&self) -> IndexSet<String> {
        let by_id = self.filled("sessionId").map(|id| format!("{id}.jsonl"));
        let current = self.session_file().map(String::from).into_iter().chain(by_id);
        let lists = [self.default_transcript_names(), self.predecessors(), self.displaced_files()];
        let checkpoints = self.checkpoints();
        let copies = checkpoints.iter().flat_map(|checkpoint| checkpoint.files()).map(String::from);
        current.chain(lists.into_iter().flatten()).chain(copies).collect()
    }

    pub(crate) fn forget_lineage(&mut self) {
        self.remove_all(&["usageFamilyKey", FAMILY, PREDECESSORS, EARLIER_FILES, DISPLACED_FILES]);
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
