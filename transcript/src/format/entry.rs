//! Transcript entries and their kinds.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::Span;
use super::time::parse_millis;
use crate::message::object::{Field, Object};
use crate::message::{EntryId, Item, Message, epoch};

/// The field of a rewrite's copy that holds the id of the message as it was first stored.
pub(crate) const ORIGIN: &str = "turnkeepOrigin";
/// The flag of a purged entry's tombstone.
pub(crate) const PURGED: &str = "turnkeepPurged";

/// One line of a transcript: a message, a compaction, a setting or a note.
///
/// It is immutable and cheap to clone, and keeps the fields that we do not know.
#[derive(Clone)]
pub struct Entry(Arc<Stored>);

/// The shared data of an [`Entry`].
struct Stored {
    id: EntryId,
    kind: EntryKind,
    /// Copies of what the tree reads, so that building it leaves `fields` out of the cache.
    parent: Option<Field>,
    is_side: bool,
    fields: Object,
    span: Span,
}

/// The type of a transcript entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EntryKind {
    /// A message of the conversation.
    Message,
    /// A message from an extension to the model.
    CustomMessage,
    /// An extension's state, which no model sees.
    Custom,
    /// A summary that replaces the history before its first kept entry.
    Compaction,
    /// A reset, which clears the history before its first kept entry and leaves no summary.
    Reset,
    /// A summary of an abandoned branch.
    BranchSummary,
    /// A label for another entry.
    Label,
    /// The session's name.
    SessionInfo,
    /// A switch to another model.
    ModelChange,
    /// A switch to another thinking level.
    ThinkingLevelChange,
    /// A move of the conversation's end to another entry.
    Leaf,
    /// An unknown entry type. In the tree it stands for its parent.
    Unknown,
}

const TYPE_NAMES: [(EntryKind, &str); 11] = [
    (EntryKind::Message, "message"),
    (EntryKind::CustomMessage, "custom_message"),
    (EntryKind::Custom, "custom"),
    (EntryKind::Compaction, "compaction"),
    (EntryKind::Reset, "reset"),
    (EntryKind::BranchSummary, "branch_summary"),
    (EntryKind::Label, "label"),
    (EntryKind::SessionInfo, "session_info"),
    (EntryKind::ModelChange, "model_change"),
    (EntryKind::ThinkingLevelChange, "thinking_level_change"),
    (EntryKind::Leaf, "leaf"),
];

impl EntryKind {
    pub(crate) fn of(fields: &Object) -> Self {
        Self::from_name(fields.text("type").unwrap_or_default())
    }

    pub(crate) fn from_name(name: &str) -> Self {
        TYPE_NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Unknown, |(kind, _)| *kind)
    }

    pub(crate) fn name(self) -> &'static str {
        TYPE_NAMES.iter().find(|(kind, _)| *kind == self).map_or("", |(_, name)| name)
    }

    /// Returns whether this is a compaction or reset, the last of which starts the context.
    pub(crate) fn is_boundary(self) -> bool {
        matches!(self, Self::Compaction | Self::Reset)
    }

    /// Returns whether this is a link, which parent chains pass through but no branch includes.
    pub(crate) fn is_link(self) -> bool {
        matches!(self, Self::Leaf | Self::Unknown)
    }
}

/// A field that names an entry. The tree's rules tell an absent one from a null one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference<'a> {
    Absent,
    Null,
    Id(&'a str),
}

impl<'a> Reference<'a> {
    pub(crate) fn of(fields: &'a Object, name: &str) -> Self {
        Self::in_field(fields.get(name))
    }

    fn in_field(field: Option<&'a Field>) -> Self {
        match field {
            Some(Field::Text(id)) if id.is_empty() => Self::Null,
            Some(Field::Text(id)) => Self::Id(id),
            Some(Field::Json(json)) if json == "null" => Self::Null,
            _ => Self::Absent,
        }
    }

    pub(crate) fn id(self) -> Option<&'a str> {
        match self {
            Self::Id(id) => Some(id),
            _ => None,
        }
    }
}

impl Entry {
    /// Returns the entry's kind.
    pub fn kind(&self) -> EntryKind {
        self.0.kind
    }

    /// Returns the type as it is stored, which tells unknown kinds apart.
    pub fn type_name(&self) -> &str {
        self.str_field("type").unwrap_or_default()
    }

    /// Returns the entry's id.
    pub fn id(&self) -> &EntryId {
        &self.0.id
    }

    /// Returns the stored parent id. On a branch, side entries and links may lie between the two.
    pub fn parent_id(&self) -> Option<EntryId> {
        self.parent().id().map(EntryId::new)
    }

    /// Returns when the entry was written, or the epoch if that is unreadable.
    pub fn timestamp(&self) -> SystemTime {
        epoch::from_millis(self.millis())
    }

    /// Returns whether this is a side entry, which does not move the conversation's end.
    pub fn is_side(&self) -> bool {
        self.0.is_side
    }

    /// Returns whether the entry's content has been purged, so that only its place in the tree is left.
    pub fn is_purged(&self) -> bool {
        self.0.fields.is_true(PURGED)
    }

    /// Returns the id under which the entry was first stored, before any rewrite copied it.
    pub(crate) fn origin(&self) -> &str {
        self.str_field(ORIGIN).unwrap_or(self.id().as_str())
    }

    /// Returns whether a rewrite made this entry from `earlier`. A copy that names no origin is known by
    /// being on the side and keeping the time.
    pub(crate) fn is_copy_of(&self, earlier: &Self) -> bool {
        match self.str_field(ORIGIN) {
            Some(origin) => origin == earlier.origin(),
            None => self.is_side() && self.millis() == earlier.millis(),
        }
    }

    /// Returns the message of a message entry.
    pub fn message(&self) -> Option<&Message> {
        match self.0.fields.get("message") {
            Some(Field::Message(message)) if self.kind() == EntryKind::Message => Some(message),
            _ => None,
        }
    }

    /// Returns an extension's name for its custom entry or custom message.
    pub fn custom_type(&self) -> Option<&str> {
        self.str_field("customType")
    }

    /// Returns the state in a custom entry, if it deserialises as a `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Option<T> {
        self.field("data")
    }

    /// Returns the details of a summary or a custom message, if they are a `T`.
    pub fn details<T: DeserializeOwned>(&self) -> Option<T> {
        self.field("details")
    }

    /// Returns the text of a compaction or a branch summary.
    pub fn summary(&self) -> Option<&str> {
        self.str_field("summary")
    }

    /// Returns the oldest entry that a compaction or a reset leaves in context. Its own id, or
    /// `None`, means that it leaves none.
    pub fn first_kept_entry_id(&self) -> Option<EntryId> {
        self.reference("firstKeptEntryId").id().map(EntryId::new)
    }

    /// Returns whether this is a daily or idle reset, which no person asked for.
    #[doc(hidden)]
    pub fn is_timed_reset(&self) -> bool {
        self.kind() == EntryKind::Reset
            && matches!(self.str_field("reason"), Some("daily" | "idle"))
    }

    /// Returns the context's size in tokens before a compaction.
    pub fn tokens_before(&self) -> Option<u64> {
        self.field::<f64>("tokensBefore").map(|tokens| tokens as u64)
    }

    /// Returns the entry that a label names, or that a leaf entry moves to.
    pub fn target_id(&self) -> Option<EntryId> {
        self.reference("targetId").id().map(EntryId::new)
    }

    /// Returns the stored field of that name, if it holds a string.
    pub fn str_field(&self, name: &str) -> Option<&str> {
        self.0.fields.text(name)
    }

    /// Returns the stored field of that name, if it holds a `T`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.0.fields.decode(name)
    }

    /// Returns the message that represents this entry in a context, if any.
    pub fn item(&self) -> Option<Item> {
        let message = match self.kind() {
            EntryKind::Message => self.message()?.clone(),
            EntryKind::CustomMessage => {
                self.as_message("custom", &["customType", "content", "display", "details"])
            }
            EntryKind::BranchSummary if !self.summary()?.is_empty() => {
                self.as_message("branchSummary", &["summary", "fromId"])
            }
            EntryKind::Compaction => {
                self.as_message("compactionSummary", &["summary", "tokensBefore"])
            }
            _ => return None,
        };
        Some(Item::new(self.id().clone(), message))
    }

    pub(crate) fn new(id: EntryId, fields: Object, span: Span) -> Self {
        let (kind, parent) = (EntryKind::of(&fields), fields.get("parentId").cloned());
        let is_side = fields.text("appendMode") == Some("side");
        Self(Arc::new(Stored { id, kind, parent, is_side, fields, span }))
    }

    /// Returns the entry's byte range in its log.
    pub(crate) fn span(&self) -> Span {
        self.0.span
    }

    pub(crate) fn fields(&self) -> &Object {
        &self.0.fields
    }

    pub(crate) fn parent(&self) -> Reference<'_> {
        Reference::in_field(self.0.parent.as_ref())
    }

    pub(crate) fn reference(&self, name: &str) -> Reference<'_> {
        Reference::of(&self.0.fields, name)
    }

    fn millis(&self) -> i64 {
        parse_millis(self.str_field("timestamp"))
    }

    fn as_message(&self, role: &str, copied: &[&str]) -> Message {
        let fields = Object::default().with("role", role).with_copies(self.fields(), copied);
        Message::from_object(fields.with("timestamp", Value::from(self.millis())))
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fields.serialize(serializer)
    }
}

/// Entries are equal if they would be stored as the same text.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.fields.to_json() == other.0.fields.to_json()
    }
}

impl Eq for Entry {}

impl fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.fields.to_json())
    }
}
