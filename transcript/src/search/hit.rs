//! Search results and their excerpts.

use std::time::SystemTime;

use serde::{Serialize, Serializer};
use serde_json::json;
use smol_str::SmolStr;

use crate::message::epoch;
use crate::{EntryId, Message, Sender};

const CHARACTERS_BEFORE: usize = 60;
const EXCERPT_CHARACTERS: usize = 240;

/// A message that matches a search query. It serialises as `entryId`, `role`, `timestamp`
/// (milliseconds since the epoch) and `excerpt`, with `sender` (`id` and `name`) and
/// `earlierSession` if it has them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    entry_id: EntryId,
    role: String,
    #[serde(serialize_with = "as_millis")]
    timestamp: Option<SystemTime>,
    excerpt: String,
    #[serde(serialize_with = "as_object", skip_serializing_if = "Option::is_none")]
    sender: Option<Sender>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_session: Option<SmolStr>,
}

impl SearchHit {
    pub(super) fn new(
        entry_id: EntryId,
        message: &Message,
        sender: Option<Sender>,
        earlier_session: Option<SmolStr>,
        text: &str,
        offset: usize,
    ) -> Self {
        let (role, timestamp) = (message.role_name().to_owned(), message.timestamp());
        Self { entry_id, role, timestamp, excerpt: excerpt(text, offset), sender, earlier_session }
    }

    /// Returns the id of the entry that holds the message.
    pub fn entry_id(&self) -> &EntryId {
        &self.entry_id
    }

    /// Returns the message's role, as the transcript spells it.
    pub fn role_name(&self) -> &str {
        &self.role
    }

    /// Returns when the message was written.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.timestamp
    }

    /// Returns the text around the best match, on one line and free of control characters.
    pub fn excerpt(&self) -> &str {
        &self.excerpt
    }

    /// Returns who wrote the message, if it names them. Their name is their own text, so quote it.
    pub fn sender(&self) -> Option<&Sender> {
        self.sender.as_ref()
    }

    /// Returns the id of the session that holds the message, if that is one which a reset has ended.
    pub fn earlier_session(&self) -> Option<&str> {
        self.earlier_session.as_deref()
    }
}

fn as_object<S: Serializer>(sender: &Option<Sender>, serializer: S) -> Result<S::Ok, S::Error> {
    let object = |sender: &Sender| json!({ "id": sender.id(), "name": sender.name() });
    sender.as_ref().map(object).serialize(serializer)
}

fn as_millis<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| epoch::to_millis(time).max(0)).serialize(serializer)
}

fn excerpt(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.char_indices().nth_back(CHARACTERS_BEFORE).map_or(0, |(start, _)| start);
    let rest = &text[start..];
    let end = rest.char_indices().nth(EXCERPT_CHARACTERS).map_or(rest.len(), |(end, _)| end);
    let words: Vec<&str> = rest[..end]
        .split(|character: char| character.is_whitespace() || character.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{}{}", ellipsis(start > 0), words.join(" "), ellipsis(end < rest.len()))
}
