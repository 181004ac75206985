//! Removes one message's content from a log, with everything that was written from it.
//!
//! Each affected entry gives way to a tombstone with the same id and parent, so the tree keeps its
//! shape. A summary's tombstone is no boundary, which brings the history behind it back into view,
//! to be summarised afresh.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::quotation::{is_long_quote, may_come_from};
use super::writer::Writer;
use crate::format::{Entry, EntryKind, ORIGIN, PURGED, Record, decode};
use crate::message::object::{Field, Object};
use crate::message::{Block, EntryId, Message, Part, Role};
use crate::read::{Forward, Line, Scan};

const NOTE: &str = "[message removed]";
const PIN_TYPE: &str = "turnkeep.pin";
/// The custom entries that hold a model's words about the history.
const DERIVED_TYPES: [&str; 2] = ["turnkeep.summary", "turnkeep.flush"];
const RECALL_TOOLS: [&str; 2] = ["recall_search", "recall_expand"];

/// The purge of one message from the logs that may hold it: its own, and their copies.
///
/// A fork or a successor may hold only a summary of the message. So scan every log, and then those
/// that were [unrelated](Purged::Unrelated) again for as long as the [`reach`](Self::reach) grows.
#[derive(Clone, Debug)]
pub struct Purge {
    target: Entry,
    text: String,
    /// The entries that were written from the message. An id alone is unique only within one log.
    derived: HashSet<(EntryId, String)>,
}

/// What a [`Purge`] made of one log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purged {
    /// The log has nothing of the message.
    Unrelated,
    /// The log has only tombstones left.
    Already,
    /// The scan has yielded a copy to replace the log with.
    Rewritten,
}

impl Purge {
    /// Begins the purge of an entry, or returns `None` if it is no message.
    pub fn of(target: Entry) -> Option<Self> {
        if !matches!(target.kind(), EntryKind::Message | EntryKind::CustomMessage) {
            return None;
        }
        let text = target.item().filter(|_| !target.is_purged());
        let text = text.map(|item| item.message().text().trim().to_owned()).unwrap_or_default();
        Some(Self { target, text, derived: HashSet::new() })
    }

    /// Returns the id under which the message was stored, before any rewrite copied it.
    pub fn first_id(&self) -> &str {
        self.target.origin()
    }

    /// Returns the number of entries that are known to have been written from the message.
    pub fn reach(&self) -> usize {
        self.derived.len()
    }

    /// Copies a log of the current format without the message. It yields no bytes unless that changes it.
    pub fn scan(mut self) -> Scan<(Self, Purged), Vec<u8>> {
        Scan::streaming(|mut log, output| async move {
            let mut survey = Survey::default();
            let mut lines = Forward::default();
            while lines.advance(&mut log, |line| self.survey(&line, &mut survey)).await? {}
            if !survey.is_related {
                return Ok((self, Purged::Unrelated));
            }
            if survey.replacements.is_empty() && !survey.has_fragments {
                return Ok((self, Purged::Already));
            }
            let (mut lines, mut writer) = (Forward::default(), Writer::new(output));
            while lines.advance(&mut log, |line| survey.copy(&line, &mut writer)).await? {
                writer.flush_if_full().await;
            }
            writer.flush().await;
            Ok((self, Purged::Rewritten))
        })
    }

    fn survey(&mut self, line: &Line<'_>, survey: &mut Survey) {
        for (span, record) in decode(line.bytes, line.offset) {
            let Record::Entry(entry) = &record else {
                let bytes = span.within(line.bytes, line.offset);
                survey.has_fragments |= record.is_damaged() && bytes != NOTE.as_bytes();
                continue;
            };
            let identity = (entry.id().clone(), written_at(entry).to_owned());
            let replacement = if self.is_target(entry) {
                survey.is_related = true;
                self.remove_pins_of_its_turn(survey);
                Some(tombstone(entry))
            } else {
                survey.is_related |= self.derived.contains(&identity);
                // An interrupted purge has left tombstones, whose copies elsewhere are still whole.
                let replacement = match survey.is_related {
                    true if survey.ends_an_older_pin(entry) => None,
                    true => self.without_traces(entry),
                    false => self.without_carried_pins(entry),
                };
                survey.is_related |= replacement.is_some();
                if !survey.is_related {
                    survey.note_older(span.offset, entry);
                }
                if replacement.is_some() || (survey.is_related && entry.is_purged()) {
                    self.derived.insert(identity);
                }
                replacement
            };
            if let Some(fields) = replacement.filter(|_| !entry.is_purged()) {
                survey.replacements.insert(span.offset, fields.to_json());
            }
        }
    }

    /// Removes the pins that the host copied from the message just before it stored that. A shared code is
    /// not enough here, or a user could remove the host's own pin by asking about it.
    fn remove_pins_of_its_turn(&self, survey: &mut Survey) {
        let is_copied = |(_, pin): &mut (u64, Entry)| {
            pin_text(pin, "pin").is_some_and(|text| {
                is_long_quote(&self.text, &text) || is_long_quote(&text, &self.text)
            })
        };
        for (offset, pin) in survey.fresh_pins.extract_if(.., is_copied) {
            survey.replacements.insert(offset, tombstone(&pin).to_json());
        }
        survey.settle_pins();
    }

    /// Returns whether an entry is the message, or another version of it that a rewrite made.
    fn is_target(&self, entry: &Entry) -> bool {
        let target = &self.target;
        entry.kind() == target.kind()
            && written_at(entry) == written_at(target)
            && (entry.origin() == target.origin()
                || entry.is_copy_of(target) && entry.message() == target.message()
                || target.is_copy_of(entry) && entry.message() == target.message())
    }

    /// Returns what is to replace an entry that was written after the message, if it may quote it.
    fn without_traces(&self, entry: &Entry) -> Option<Object> {
        let custom_type = entry.custom_type().unwrap_or_default();
        let may_quote = match entry.kind() {
            EntryKind::Message => return without_quoted_history(entry),
            EntryKind::Compaction | EntryKind::BranchSummary => true,
            EntryKind::Leaf | EntryKind::Reset => false,
            _ if DERIVED_TYPES.contains(&custom_type) => true,
            _ if custom_type == PIN_TYPE => self.is_in_pin(entry),
            // A conversation is often named after a message.
            EntryKind::SessionInfo | EntryKind::Label => {
                let name = entry.str_field("name").or(entry.str_field("label"));
                name.is_some_and(|name| may_come_from(name, &self.text))
            }
            _ => self.is_quoted_in(entry),
        };
        may_quote.then(|| tombstone(entry))
    }

    /// A list of reinstated rules is rebuilt from the history, and a single pin or rule goes only if it
    /// shares the message's words.
    fn is_in_pin(&self, entry: &Entry) -> bool {
        let Some(text) = &pin_text(entry, "pin").or_else(|| pin_text(entry, "unpin")) else {
            return true;
        };
        // A rule may begin with its sender's name.
        let words = text.split_once("): ").map_or(text.as_str(), |(_, words)| words);
        may_come_from(text, &self.text) || may_come_from(words, &self.text)
    }

    /// Returns the pins that a timed reset carried into a later log, less those from the message.
    fn without_carried_pins(&self, entry: &Entry) -> Option<Object> {
        if entry.custom_type() != Some(PIN_TYPE) || entry.timestamp() < self.target.timestamp() {
            return None;
        }
        let mut details: Value = entry.details()?;
        let pins = details.pointer_mut("/reinstate/pins")?.as_array_mut()?;
        let is_quote =
            |pin: &mut Value| pin.as_str().is_some_and(|it| may_come_from(it, &self.text));
        let quotes = Vec::from_iter(pins.extract_if(.., is_quote));
        let content = entry.str_field("content").filter(|_| !quotes.is_empty())?.to_owned();
        let content = quotes
            .iter()
            .filter_map(Value::as_str)
            .fold(content, |all, pin| all.replace(pin, NOTE));
        Some(entry.fields().clone().with("content", content.as_str()).with("details", details))
    }

    fn is_quoted_in(&self, entry: &Entry) -> bool {
        let literal = json!(self.text).to_string();
        is_long_quote(&entry.fields().to_json(), &literal[1..literal.len() - 1])
    }
}

/// The findings of a first reading of one log.
#[derive(Default)]
struct Survey {
    /// The message, or something written from it, has been seen.
    is_related: bool,
    /// The new text of entries, by their offsets.
    replacements: HashMap<u64, String>,
    /// Some line is unreadable, and may be a first attempt to write the message.
    has_fragments: bool,
    /// The entries that have pinned a text since the last message, with their offsets.
    fresh_pins: Vec<(u64, Entry)>,
    /// The pins and rules from before the message, which stay.
    older_pins: HashSet<String>,
}

impl Survey {
    /// Notes the pins and rules in an entry from before the message.
    fn note_older(&mut self, offset: u64, entry: &Entry) {
        if entry.kind() == EntryKind::Message {
            return self.settle_pins();
        }
        if pin_text(entry, "pin").is_some() {
            return self.fresh_pins.push((offset, entry.clone()));
        }
        let details = entry.details::<Value>().unwrap_or_default();
        let carried = [&details["turnkeepCarried"], &details["reinstate"]];
        let lists = carried.into_iter().flat_map(|carried| [&carried["pins"], &carried["rules"]]);
        let texts = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        self.older_pins.extend(texts.map(String::from));
    }

    fn settle_pins(&mut self) {
        self.older_pins
            .extend(self.fresh_pins.drain(..).filter_map(|(_, pin)| pin_text(&pin, "pin")));
    }

    /// Returns whether an entry unpins a text that stays, and would be in force again without it.
    fn ends_an_older_pin(&self, entry: &Entry) -> bool {
        pin_text(entry, "unpin").is_some_and(|text| self.older_pins.contains(&text))
    }

    fn copy(&self, line: &Line<'_>, writer: &mut Writer) {
        let mut copied = 0;
        for (span, record) in decode(line.bytes, 0) {
            let replacement = self.replacements.get(&(line.offset + span.offset));
            // An unreadable line stays one, since the entry after it may have lost its parent there.
            let new = replacement.map(String::as_str).or(record.is_damaged().then_some(NOTE));
            if let Some(new) = new {
                writer.bytes(&line.bytes[copied..span.offset as usize]);
                writer.bytes(new.as_bytes());
                copied = span.end() as usize;
            }
        }
        writer.line(&line.bytes[copied..]);
    }
}

/// Returns the text of an entry that makes this change to the pins: `pin` or `unpin`.
fn pin_text(entry: &Entry, change: &str) -> Option<String> {
    let data: Value = (entry.custom_type() == Some(PIN_TYPE)).then(|| entry.data())??;
    data[change].as_str().map(String::from)
}

fn written_at(entry: &Entry) -> &str {
    entry.str_field("timestamp").unwrap_or_default()
}

/// Returns a later message without what it repeats of the history: a recall tool's findings, or a
/// summary that the provider made on its side.
fn without_quoted_history(entry: &Entry) -> Option<Object> {
    /// The field that tells a provider's blocks apart.
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    let message = entry.message()?;
    if message.tool_name().is_some_and(|name| RECALL_TOOLS.contains(&name)) {
        return Some(tombstone(entry));
    }
    let is_summary = |block: &&Block| {
        matches!(block.part(), Part::Provider { json, .. }
            if serde_json::from_str::<Typed>(json).is_ok_and(|block| block.r#type == "compaction"))
    };
    message.blocks().iter().find(is_summary)?;
    let others = message.blocks().iter().filter(|block| !is_summary(block));
    Some(
        entry
            .fields()
            .clone()
            .with("message", Field::Message(message.with_blocks(others.cloned()))),
    )
}

fn tombstone(entry: &Entry) -> Object {
    let kind = if entry.message().is_some() { EntryKind::Message } else { EntryKind::Custom };
    let fields = Object::default()
        .with("type", kind.name())
        .with_copies(entry.fields(), &["id", "parentId", "timestamp", "appendMode", ORIGIN])
        .with(PURGED, Value::Bool(true));
    match entry.message() {
        Some(message) => fields.with("message", Field::Message(emptied(message))),
        None => fields.with("customType", "turnkeep.purged").with("data", json!({})),
    }
}

/// Returns a message with only what keeps a history valid and its bill right.
fn emptied(message: &Message) -> Message {
    let role = match message.role() {
        Role::Assistant | Role::ToolResult => message.role_name(),
        _ => "user",
    };
    let mut fields = Object::default().with("role", role);
    if let Some(id) = message.tool_call_id() {
        fields.set("toolCallId", id);
    }
    let calls =
        message.tool_calls().map(|call| Block::tool_call(call.id(), call.name(), json!({})));
    let kept = [
        "toolName",
        "isError",
        "api",
        "provider",
        "model",
        "usage",
        "stopReason",
        "timestamp",
        "excludeFromContext",
    ];
    let content = Vec::from_iter([Block::text(NOTE)].into_iter().chain(calls));
    Message::from_object(fields.with("content", content).with_copies(message.fields(), &kept))
}
