//! The text of `sessions.json`, as a map of rows.

mod salvage;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use smol_str::SmolStr;

pub(crate) use self::salvage::{redact, session_ids};
use crate::error::Error;
use crate::json;
use crate::key::SessionKey;
use crate::row::Row;

/// The rows of one `sessions.json`, in the file's order. `Display` prints the file.
///
/// A row is encoded once and its text kept, so printing after a change encodes only that change.
/// Where two spellings of one key are in the file, the row updated last is the key's row. The
/// other stays in the file until the key is next written, and the key's row keeps its transcript
/// from being cleaned up.
///
/// ```
/// use turnkeep_session_store::{SessionKey, internal::Document};
///
/// let mut store = Document::parse(br#"{"agent:main:main": {"sessionId": "s1"},}"#)?;
/// let key = SessionKey::new("Agent:Main:Main");
/// let mut row = store.get(&key).cloned().unwrap_or_default();
/// row.set("label", "Home")?;
/// store.insert(key, row);
/// assert!(store.to_string().ends_with("\"s1\",\n    \"label\": \"Home\"\n  }\n}"));
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Document {
    /// By rank in the file. A removal leaves a gap, so that no other rank changes.
    members: BTreeMap<u64, Member>,
    ranks: HashMap<SessionKey, Ranks>,
}

/// The positions in the file of a key's row, and of its other spellings.
#[derive(Clone, Debug)]
struct Ranks {
    current: u64,
    shadowed: Vec<u64>,
}

/// One key and value of the file, with its printed text cached.
#[derive(Clone, Debug)]
struct Member {
    key: SessionKey,
    /// The key as the file has it, in JSON.
    spelling: SmolStr,
    /// A value that is not an object is no row, but is printed again as it was.
    content: Result<Row, SmolStr>,
    printed: OnceLock<Arc<str>>,
}

impl Member {
    fn read(spelling: &str, value: &str) -> Self {
        let content = Row::parse(value).map_err(|_| json::compact(value).into());
        // Half a surrogate pair does not decode. Its escape then stands for it in the key.
        let name = serde_json::from_str::<SmolStr>(spelling);
        let key = SessionKey::new(name.as_deref().unwrap_or_else(|_| spelling.trim_matches('"')));
        Self { key, spelling: json::compact(spelling).into(), content, printed: OnceLock::new() }
    }

    fn row(&self) -> Option<&Row> {
        self.content.as_ref().ok()
    }

    fn recency(&self) -> Option<Option<i64>> {
        self.row().map(|row| row.millis("updatedAt"))
    }

    /// Takes over the transcripts of another spelling of the key. The file shows that once the row
    /// is written.
    fn shadow(&mut self, older: &Self) {
        self.printed();
        if let (Ok(row), Some(older)) = (&mut self.content, older.row()) {
            row.displace(older);
        }
    }

    fn printed(&self) -> &str {
        self.printed.get_or_init(|| match &self.content {
            Ok(row) => print_member(&self.spelling, &row.to_json()).into(),
            Err(other) => print_member(&self.spelling, other).into(),
        })
    }
}

impl Document {
    /// Reads a store. A byte order mark, CRLF and trailing commas make no difference.
    ///
    /// An empty file is an error: it is what a crash leaves, not a store without rows.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text =
            str::from_utf8(bytes).map_err(|error| not_utf8(&bytes[..error.valid_up_to()]))?;
        Self::read(text)
            .or_else(|_| Self::read(&json::blank_trailing_commas(text)))
            .map_err(|error| damaged(text, &error))
    }

    /// Gathers the rows that are still whole in a store that [`Self::parse`] refuses.
    pub fn salvage(bytes: &[u8]) -> Self {
        Self::parse(bytes).unwrap_or_else(|_| {
            let mut document = Self::default();
            for (key, row) in salvage::whole_rows(&String::from_utf8_lossy(bytes)) {
                document.push(Member::read(&json::quote(&key), row.get()));
            }
            document
        })
    }

    /// Returns the keys that a damaged store names, and whose rows [`Self::salvage`] could not
    /// save.
    pub fn lost_keys(bytes: &[u8]) -> Vec<SessionKey> {
        let saved = Self::salvage(bytes);
        let mut keys = salvage::named_keys(&String::from_utf8_lossy(bytes));
        keys.retain(|key| saved.get(key).is_none());
        keys
    }

    /// Returns the row under `key`.
    pub fn get(&self, key: &SessionKey) -> Option<&Row> {
        self.members.get(&self.ranks.get(key)?.current)?.row()
    }

    /// Replaces a row where it stands, or adds it at the end.
    pub fn insert(&mut self, key: SessionKey, row: Row) {
        let rank = self.take(&key).unwrap_or_else(|| self.next_rank());
        let spelling = json::quote(key.as_str()).into();
        self.ranks.insert(key.clone(), Ranks { current: rank, shadowed: Vec::new() });
        self.members
            .insert(rank, Member { key, spelling, content: Ok(row), printed: OnceLock::new() });
    }

    /// Removes a row, under every spelling of its key.
    pub fn remove(&mut self, key: &SessionKey) {
        self.take(key);
    }

    /// Returns each key with its row, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = (&SessionKey, &Row)> {
        self.members
            .iter()
            .filter(|(rank, member)| {
                self.ranks.get(&member.key).is_some_and(|r| r.current == **rank)
            })
            .filter_map(|(_, member)| Some((&member.key, member.row()?)))
    }

    /// Counts the rows.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Returns whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    fn read(text: &str) -> serde_json::Result<Self> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let document = deserializer.deserialize_map(Members)?;
        deserializer.end()?;
        Ok(document)
    }

    fn next_rank(&self) -> u64 {
        self.members.last_key_value().map_or(0, |(rank, _)| rank + 1)
    }

    fn push(&mut self, mut member: Member) {
        let rank = self.next_rank();
        let first = Ranks { current: rank, shadowed: Vec::new() };
        let ranks = self.ranks.entry(member.key.clone()).or_insert(first);
        match self.members.get_mut(&ranks.current) {
            Some(rival) if member.recency() >= rival.recency() => {
                member.shadow(rival);
                ranks.shadowed.push(std::mem::replace(&mut ranks.current, rank));
            }
            Some(rival) => {
                rival.shadow(&member);
                ranks.shadowed.push(rank);
            }
            None => {}
        }
        self.members.insert(rank, member);
    }

    /// Removes every spelling of `key`, and returns the rank that its row had.
    fn take(&mut self, key: &SessionKey) -> Option<u64> {
        let ranks = self.ranks.remove(key)?;
        for rank in ranks.shadowed.iter().chain([&ranks.current]) {
            self.members.remove(rank);
        }
        Some(ranks.current)
    }
}

pub(crate) const EMPTY: &str = "{}";
const SEPARATOR: &str = ",\n";

/// Returns how many bytes a row adds to the printed store.
pub(crate) fn printed_row_len(key: &SessionKey, row: &Row) -> u64 {
    (print_member(&json::quote(key.as_str()), &row.to_json()).len() + SEPARATOR.len()) as u64
}

fn print_member(quoted_key: &str, value: &str) -> String {
    let mut text = format!("  {quoted_key}: ");
    json::indent_into(&mut text, value, 1);
    text
}

impl fmt::Display for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.members.is_empty() {
            return formatter.write_str(EMPTY);
        }
        for (index, member) in self.members.values().enumerate() {
            formatter.write_str(if index == 0 { "{\n" } else { SEPARATOR })?;
            formatter.write_str(member.printed())?;
        }
        formatter.write_str("\n}")
    }
}

/// The serde visitor that reads the file's members in order.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Document;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of rows by session key")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
        let mut document = Document::default();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            document.push(Member::read(key.get(), value.get()));
        }
        Ok(document)
    }
}

fn damaged(text: &str, error: &serde_json::Error) -> Error {
    let reason = if text.trim().is_empty() {
        "the file is empty".into()
    } else if error.is_eof() {
        "the file is cut short".into()
    } else {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(message.as_str(), |(reason, _)| reason).into()
    };
    Error::DamagedStore { line: error.line().max(1), column: error.column().max(1), reason }
}

fn not_utf8(valid: &[u8]) -> Error {
    let mut lines = valid.split(|byte| *byte == b'\n');
    let column = lines.next_back().map_or(0, <[u8]>::len) + 1;
    Error::DamagedStore { line: lines.count() + 1, column, reason: "the text is not UTF-8".into() }
}
