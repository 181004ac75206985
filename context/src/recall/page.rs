//! Pagination of the text that `recall_expand` returns.

use serde_json::json;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{EntryId, Item, MessageView, Part, Sender};

use crate::engine::ToolReply;

/// A page's limit, below the smallest cap on a large model's tool result, so it is never truncated.
const MAX_CHARACTERS: usize = 12_000;
/// Room for the line that says how to read on.
const FOOTER_TOKENS: u64 = 24;
/// People choose their own names, and a long one must not fill a result.
const MAX_NAME_CHARACTERS: usize = 80;

/// One page of the text of some entries. Offsets count characters, from the first entry's heading.
pub(super) struct Page {
    offset: usize,
    /// How many characters have gone by, kept or not.
    position: usize,
    text: String,
    next_entry: Option<EntryId>,
}

impl Page {
    pub(super) fn starting_at(offset: usize) -> Self {
        Self { offset, position: 0, text: String::new(), next_entry: None }
    }

    pub(super) fn is_full(&self) -> bool {
        self.position.saturating_sub(self.offset) > MAX_CHARACTERS
    }

    pub(super) fn set_next_entry(&mut self, id: Option<EntryId>) {
        self.next_entry = id;
    }

    /// Adds a heading, then each part exactly as it is stored.
    pub(super) fn add(&mut self, item: &Item) {
        if self.position > 0 {
            self.write("\n\n");
        }
        let tool = item.tool_name().map(|name| format!(" of {name}")).unwrap_or_default();
        let sender = attribution(item.message().sender().as_ref());
        self.write(&format!(
            "[id={} {}{tool}{sender}]",
            json!(item.entry_id()),
            item.message().role_name()
        ));
        for part in item.parts() {
            let (label, content) = match part {
                Part::Text(text) => (String::new(), text),
                Part::Thinking { text, .. } => ("[reasoning] ".to_owned(), text),
                Part::ToolCall { id, name, arguments } => {
                    (format!("[call id={} of {name}] ", json!(id)), arguments)
                }
                Part::Image { media_type, .. } => (format!("[image, {media_type}]"), ""),
                Part::Media { media_type, name, .. } => {
                    (format!("[file, {media_type}] "), name.unwrap_or_default())
                }
                _ => continue,
            };
            for piece in ["\n", &label, content] {
                self.write(piece);
            }
        }
    }

    fn write(&mut self, piece: &str) {
        for character in piece.chars() {
            if self.is_full() {
                return;
            }
            self.position += 1;
            if self.position > self.offset && !self.is_full() {
                self.text.push(character);
            }
        }
    }

    pub(super) fn finish(self, estimator: &Estimator, max_tokens: u64) -> ToolReply {
        if self.text.is_empty() && self.offset > 0 {
            return ToolReply::error(format!("The text ends at offset {}.", self.position));
        }
        let room = max_tokens.saturating_sub(FOOTER_TOKENS);
        let ends: Vec<usize> =
            self.text.char_indices().map(|(start, last)| start + last.len_utf8()).collect();
        // At least one character, so that reading on always gets somewhere.
        let count = ends.partition_point(|end| estimator.text(&self.text[..*end]) <= room).max(1);
        let shown = &self.text[..ends.get(count - 1).copied().unwrap_or(0)];
        let footer = match &self.next_entry {
            _ if self.is_full() || count < ends.len() => {
                format!("[More: call again with offset={}]", self.offset + count)
            }
            Some(next) => format!("[End. The next entry is id={}]", json!(next)),
            None => "[End]".to_owned(),
        };
        ToolReply::new(format!("{shown}\n{footer}"))
    }
}

/// Returns the words that name a sender after a role. They are quoted and on one line, so that a
/// name cannot pass for an id or for another entry.
pub(super) fn attribution(sender: Option<&Sender>) -> String {
    let quoted = |text: &str| {
        let plain =
            |letter: char| if letter.is_whitespace() || letter.is_control() { ' ' } else { letter };
        json!(text.chars().take(MAX_NAME_CHARACTERS).map(plain).collect::<String>())
    };
    let Some(sender) = sender else { return String::new() };
    let name = sender.name().map(|name| format!(" name={}", quoted(name))).unwrap_or_default();
    format!(" sender={}{name}", quoted(sender.id()))
}
