//! New entries, before they are appended.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::settings::Settings;
use crate::format::EntryKind;
use crate::message::decode::Shape;
use crate::message::object::{Field, Object};
use crate::message::{EntryId, Message};

/// A new entry, before [`Branch::stage`](super::Branch::stage) assigns its id, parent and time.
///
/// ```
/// use serde_json::json;
/// use turnkeep_transcript::{Draft, Message};
///
/// let question = Draft::message(Message::user("Are the peas up?")).with_id("telegram-4711".into());
/// let note = Draft::custom("garden.reminder", json!({"due": "Friday"})).on_side();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a draft does nothing until it is staged"]
#[doc(alias = "NewEntry")]
pub struct Draft {
    kind: EntryKind,
    fields: Vec<(&'static str, Field)>,
    details: Option<Value>,
    id: Option<EntryId>,
    /// The parent entry, if that is not the end of the conversation.
    pub(super) parent: Option<Option<EntryId>>,
    is_side: bool,
}

impl Draft {
    /// Creates a message entry. Fields that the format requires and it lacks are filled in.
    pub fn message(message: Message) -> Self {
        Self::of(EntryKind::Message).with("message", Field::Message(message))
    }

    /// Creates a custom entry: an extension's state, which no model sees.
    pub fn custom(custom_type: &str, data: Value) -> Self {
        Self::of(EntryKind::Custom).with("customType", custom_type).with("data", data)
    }

    /// Creates a message from an extension to the model. `content` is a string or a list of blocks,
    /// and `display` is true if people see it too.
    pub fn custom_message(custom_type: &str, content: Value, display: bool) -> Self {
        let parsed = Shape::Entry.decode(&json!({"content": content}).to_string()).ok();
        let parsed = parsed.and_then(|fields| fields.get("content").cloned());
        Self::of(EntryKind::CustomMessage)
            .with("customType", custom_type)
            .with("content", parsed.unwrap_or_else(|| content.into()))
            .with("display", Value::Bool(display))
    }

    /// Creates a compaction, whose summary replaces everything before `first_kept`. With `None` it
    /// is a hard checkpoint, which keeps nothing.
    pub fn compaction(summary: &str, first_kept: Option<EntryId>, tokens_before: u64) -> Self {
        Self::of(EntryKind::Compaction)
            .with("summary", summary)
            .with("firstKeptEntryId", reference(first_kept.as_ref()))
            .with("tokensBefore", Value::from(tokens_before))
    }

    /// Creates a summary of an abandoned branch, which rewinds to `from` (`None`: the root).
    ///
    /// `from` must be in the transcript: [`find_entry`](crate::find_entry) can tell.
    pub fn branch_summary(from: Option<EntryId>, summary: &str) -> Self {
        let draft = Self::of(EntryKind::BranchSummary)
            .with("fromId", from.as_ref().map_or("root", EntryId::as_str))
            .with("summary", summary);
        Self { parent: Some(from), ..draft }
    }

    /// Creates an entry that sets the label of `target`, or removes it.
    pub fn label(target: EntryId, label: Option<&str>) -> Self {
        let draft = Self::of(EntryKind::Label).with("targetId", target.as_str());
        label.into_iter().fold(draft, |draft, label| draft.with("label", label))
    }

    /// Creates an entry that sets the session's name. A blank name removes it.
    pub fn session_info(name: &str) -> Self {
        Self::of(EntryKind::SessionInfo).with("name", name.trim())
    }

    /// Creates an entry that records a switch to another model.
    pub fn model_change(provider: &str, model_id: &str) -> Self {
        Self::of(EntryKind::ModelChange).with("provider", provider).with("modelId", model_id)
    }

    /// Creates an entry that records a switch to another thinking level.
    pub fn thinking_level_change(level: &str) -> Self {
        Self::of(EntryKind::ThinkingLevelChange).with("thinkingLevel", level)
    }

    /// Returns the entry that a label, a leaf move or a branch summary refers to. Staging does not
    /// check that it exists, since a branch may have read only the end of its log.
    pub fn target(&self) -> Option<EntryId> {
        let named = self.fields.iter().find_map(|field| match field {
            ("targetId", Field::Text(id)) => Some(EntryId::new(id)),
            _ => None,
        });
        named.or_else(|| self.parent.clone().flatten())
    }

    /// Creates an entry that moves the conversation's end to `target` (`None`: the root).
    ///
    /// A target that is not in the transcript moves nothing.
    pub fn leaf(target: Option<EntryId>) -> Self {
        Self::of(EntryKind::Leaf).with("targetId", reference(target.as_ref()))
    }

    /// Sets the entry's id, which makes appending it idempotent.
    pub fn with_id(self, id: EntryId) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Sets the details of a compaction, a branch summary or a custom message.
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Marks a summary as written by an extension.
    pub fn from_hook(self) -> Self {
        self.with("fromHook", Value::Bool(true))
    }

    /// Marks the entry as a side entry, which does not move the conversation's end.
    pub fn on_side(self) -> Self {
        Self { is_side: true, ..self }
    }

    /// Returns the id set by [`with_id`](Self::with_id), if any.
    pub fn id(&self) -> Option<&EntryId> {
        self.id.as_ref()
    }

    fn of(kind: EntryKind) -> Self {
        Self { kind, fields: Vec::new(), details: None, id: None, parent: None, is_side: false }
    }

    fn with(mut self, name: &'static str, value: impl Into<Field>) -> Self {
        self.fields.push((name, value.into()));
        self
    }

    /// Returns the stored form. A message comes last, so a line's start tells where it belongs.
    pub(super) fn into_fields(self, place: &Place<'_>) -> Object {
        let mut fields = Object::with_capacity(5 + self.fields.len())
            .with("type", self.kind.name())
            .with("id", place.id.as_str())
            .with("parentId", reference(place.parent))
            .with("timestamp", place.timestamp);
        if self.is_side {
            fields.set("appendMode", "side");
        }
        let details = match self.kind {
            EntryKind::Compaction => Some(place.settings.noted_in(self.details)),
            _ => self.details,
        };
        let mut own = self.fields;
        own.extend(details.map(|details| ("details", details.into())));
        own.sort_by_key(|(name, _)| *name == "message");
        own.into_iter().fold(fields, |fields, (name, field)| match (name, field) {
            (_, Field::Message(message)) => {
                fields.with(name, Field::Message(message.completed(place.now)))
            }
            ("firstKeptEntryId", Field::Json(_)) => fields.with(name, place.id.as_str()),
            (_, field) => fields.with(name, field),
        })
    }
}

/// The id, parent, time and settings with which a draft is appended.
pub(super) struct Place<'a> {
    pub(super) id: &'a EntryId,
    pub(super) parent: Option<&'a EntryId>,
    pub(super) now: SystemTime,
    pub(super) timestamp: &'a str,
    pub(super) settings: &'a Settings,
}

fn reference(id: Option<&EntryId>) -> Field {
    id.map_or_else(|| Value::Null.into(), |id| id.as_str().into())
}
