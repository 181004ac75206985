//! The address that a message came from, exactly as its channel spelled it.
//!
//! A key trims, folds case and joins ids with `:`, so two addresses can give one key. A row therefore
//! notes the address that it was opened for.

use serde::{Deserialize, Serialize};

use crate::file_name::is_number;
use crate::id::{account_id, fold, loses_letters};
use crate::row::{ChatType, Row};

pub(super) const ADDRESS_FIELD: &str = "turnkeepAddress";
pub(super) const DEFAULT_ACCOUNT: &str = "default";

/// The channel, account, chat and thread that a message came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) chat: ChatType,
    pub(crate) channel: String,
    pub(crate) account: String,
    /// The peer or the group. `None` for a message that comes from no chat.
    pub(crate) id: Option<String>,
    /// The id as it was given, if that was blank or had whitespace around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) untrimmed: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) topic: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) thread: Option<String>,
}

impl Address {
    pub(super) fn new(chat: ChatType, channel: &str, id: Option<&str>) -> Self {
        let channel = fold(or_unknown(channel));
        let untrimmed = id.filter(|id| *id != or_unknown(id)).map(String::from);
        let id = id.map(or_unknown);
        let in_topic = id.filter(|_| channel == "telegram").and_then(split_topic);
        Self {
            chat,
            channel,
            account: DEFAULT_ACCOUNT.into(),
            id: in_topic.map(|(chat, _)| chat).or(id).map(String::from),
            untrimmed,
            topic: in_topic.map(|(_, topic)| topic),
            thread: None,
        }
    }

    pub(super) fn id_with_topic(&self) -> Option<String> {
        let id = self.id.as_ref()?;
        Some(self.topic.map_or_else(|| id.clone(), |topic| format!("{id}:topic:{topic}")))
    }

    pub(crate) fn thread_or_topic(&self) -> Option<String> {
        self.thread.clone().or_else(|| Some(self.topic?.to_string()))
    }

    pub(crate) fn noted_in(row: &Row) -> Option<Self> {
        row.get(ADDRESS_FIELD)
    }

    /// Returns the address of the chat around a thread or a topic.
    pub(crate) fn around(&self) -> Option<Self> {
        match (&self.thread, self.topic) {
            (Some(_), _) => Some(Self { thread: None, ..self.clone() }),
            (None, Some(_)) => Some(Self { topic: None, ..self.clone() }),
            (None, None) => None,
        }
    }

    /// Returns the address that the row notes, or else those that it may have been opened for.
    pub(super) fn recorded_in(row: &Row, newcomer: &Self) -> Vec<Self> {
        Self::noted_in(row).map_or_else(|| Self::inferred_from(row, newcomer), |noted| vec![noted])
    }

    /// Returns whether the row is certainly for this address and no other.
    pub(super) fn is_exactly_that_of(&self, row: &Row) -> bool {
        Self::recorded_in(row, &Self { untrimmed: None, ..self.clone() }).contains(self)
    }

    /// Returns the addresses that another program's row may have been opened for.
    ///
    /// Such a row does not say whether its thread is a topic, and has only its account's reduced
    /// name, so it takes the newcomer's account if that reduces to the same. Its id was trimmed,
    /// so it takes the newcomer's whitespace too.
    fn inferred_from(row: &Row, newcomer: &Self) -> Vec<Self> {
        let stated = |in_origin, in_row| row.origin_text(in_origin).or_else(|| row.id(in_row));
        let (Some(channel), Some(from)) =
            (stated("provider", "lastChannel"), stated("from", "lastTo"))
        else {
            return Vec::new();
        };
        let chat = row.chat_type().unwrap_or(newcomer.chat);
        let id = [channel.as_str(), if chat.is_shared() { chat.as_str() } else { "user" }]
            .iter()
            .fold(from.as_str(), |id, prefix| id.strip_prefix(&format!("{prefix}:")).unwrap_or(id));

        let mut plain = Self::new(chat, &channel, Some(id));
        let account = account_id(&stated("accountId", "lastAccountId").unwrap_or_default());
        let is_same_account =
            account == account_id(&newcomer.account) && !loses_letters(&newcomer.account);
        plain.account = if is_same_account { newcomer.account.clone() } else { account };
        plain.untrimmed.clone_from(&newcomer.untrimmed);
        let thread = stated("threadId", "lastThreadId");
        let topic = thread.as_ref().and_then(|thread| thread.parse().ok());
        vec![Self { topic, ..plain.clone() }, Self { thread, ..plain.clone() }, plain]
    }
}

impl Row {
    /// Returns whether a message from a person or a group has opened the row.
    pub(crate) fn has_address(&self) -> bool {
        self.contains(ADDRESS_FIELD)
    }

    /// Returns whether the row is a channel's conversation, which another program may have opened.
    pub(super) fn is_routed(&self) -> bool {
        self.has_address() || self.contains("origin") || self.delivery().is_some()
    }
}

fn or_unknown(text: &str) -> &str {
    Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("unknown")
}

fn split_topic(id: &str) -> Option<(&str, u64)> {
    let (chat, digits) = id.rsplit_once(":topic:")?;
    let is_plain = is_number(digits) && !digits.starts_with('0');
    Some((chat, digits.parse().ok().filter(|_| is_plain)?))
}
