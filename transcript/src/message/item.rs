//! Entry ids, and messages paired with them.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::view::delegate_view;
use super::{Message, MessageView};

/// The id of a transcript entry. Forks and successors keep it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EntryId(SmolStr);

impl EntryId {
    /// Creates an id from any text, though a transcript rejects an empty one.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self(id.as_ref().into())
    }

    /// Returns the id as it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for EntryId {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for EntryId {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}

impl Borrow<str> for EntryId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// A message of the context, with the id of the entry that it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    entry_id: Option<EntryId>,
    message: Message,
}

impl Item {
    /// Creates an item for a message that is stored as `entry_id`. Otherwise use `Item::from`.
    pub fn new(entry_id: EntryId, message: Message) -> Self {
        Self { entry_id: Some(entry_id), message }
    }

    /// Returns the entry's id, or `None` if the message is not stored. A repair, an engine or the
    /// host makes such a message for one request.
    pub fn entry_id(&self) -> Option<&EntryId> {
        self.entry_id.as_ref()
    }

    /// Returns the message.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Returns whether both are clones of one item, which is cheaper to test than equality.
    #[doc(hidden)]
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        self.message.is_same(&other.message) && self.entry_id == other.entry_id
    }

    /// Returns an item with the same entry id and another message.
    #[must_use]
    pub fn with_message(&self, message: Message) -> Self {
        Self { entry_id: self.entry_id.clone(), message }
    }
}

impl From<Message> for Item {
    fn from(message: Message) -> Self {
        Self { entry_id: None, message }
    }
}

impl MessageView for Item {
    delegate_view!(self => self.message);
}
