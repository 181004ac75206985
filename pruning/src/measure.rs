//! Measures and slices text in characters. A character is a UTF-16 unit, since the settings were
//! defined that way.

use serde_json::Value;
use turnkeep_transcript::internal::is_space;
use turnkeep_transcript::{MessageView, Part, Role};

/// The rule of thumb that turns a window into characters.
pub(crate) const CHARS_PER_TOKEN: u64 = 4;
const IMAGE_CHARS: u64 = 8000;
const OTHER_ROLE_CHARS: u64 = 256;
/// The length of the note that stands in for a reply that held only reasoning.
const OMITTED_REASONING_CHARS: u64 = 29;

/// A kind of size that a message caches.
#[derive(Clone, Copy)]
pub(crate) enum Measure {
    Chars,
    CharsWithoutThinking,
    TextLength,
    ReportedTokens,
    FreedByMask,
    FittedTokens(u8),
    ExactTokens(u64),
}

impl Measure {
    /// Returns the cache key, with a prefix of our own since other crates share the cache.
    pub(crate) fn key(self) -> u64 {
        let offset = match self {
            Self::Chars => 0,
            Self::CharsWithoutThinking => 1,
            Self::TextLength => 2,
            Self::ReportedTokens => 3,
            Self::FreedByMask => 4,
            Self::FittedTokens(profile) => 5 + u64::from(profile),
            Self::ExactTokens(serial) => serial.wrapping_add(512),
        };
        u64::from_be_bytes(*b"prn\0\0\0\0\0").wrapping_add(offset)
    }
}

/// Returns a message's size in weighted characters, as pruning's thresholds count it.
///
/// It is the length of the text, with a Chinese, Japanese or Korean character counting 4 and a
/// medium 8,000. Roles other than user, assistant and tool result count 256.
pub fn char_size(message: &impl MessageView) -> u64 {
    message.measured(Measure::Chars.key(), || match message.role() {
        Role::User | Role::ToolResult => message.parts().map(input_part_size).sum(),
        Role::Assistant => reply_size(message, |_| true),
        _ => OTHER_ROLE_CHARS,
    })
}

/// Returns the size of an assistant message once the host has dropped its reasoning.
pub(crate) fn char_size_without_thinking(reply: &impl MessageView) -> u64 {
    let is_thinking =
        |part: Part<'_>| matches!(part, Part::Thinking { .. } | Part::RedactedThinking { .. });
    reply.measured(Measure::CharsWithoutThinking.key(), || {
        if reply.parts().next().is_some() && reply.parts().all(is_thinking) {
            OMITTED_REASONING_CHARS
        } else {
            reply_size(reply, |part| !is_thinking(part))
        }
    })
}

/// Returns the summed length of a message's text parts, which is what the limits on results count.
pub fn text_length(message: &impl MessageView) -> u64 {
    message
        .measured(Measure::TextLength.key(), || texts(message).map(|(_, text)| length(text)).sum())
}

/// Returns the text parts of a message, each with its index among all parts.
pub(crate) fn texts(message: &impl MessageView) -> impl Iterator<Item = (usize, &str)> {
    message.parts().enumerate().filter_map(|(index, part)| match part {
        Part::Text(text) => Some((index, text)),
        _ => None,
    })
}

fn input_part_size(part: Part<'_>) -> u64 {
    match part {
        Part::Text(text) => weighted_length(text),
        Part::Image { .. } | Part::Media { .. } => IMAGE_CHARS,
        Part::Provider { json, .. } => length(json),
        _ => 0,
    }
}

fn reply_size(reply: &impl MessageView, counts: impl Fn(Part<'_>) -> bool) -> u64 {
    let size = |(index, part)| match part {
        Part::Text(text) | Part::RedactedThinking { data: text } => weighted_length(text),
        Part::Thinking { text, signature } => {
            weighted_length(text) + signature.map_or(0, weighted_length)
        }
        // The measure is shared with other readers of the format, which know only this spelling.
        Part::ToolCall { arguments, .. }
            if matches!(reply.part_type(index), None | Some("toolCall")) =>
        {
            json_length(arguments)
        }
        _ => 0,
    };
    reply.parts().enumerate().filter(|&(_, part)| counts(part)).map(size).sum()
}

/// Returns the length of JSON text, counting a needless escape as the character it stands for.
fn json_length(json: &str) -> u64 {
    let has_needless_escapes = json.contains("\\u") || json.contains("\\/");
    match has_needless_escapes.then(|| serde_json::from_str::<Value>(json)) {
        Some(Ok(value)) => length(&value.to_string()),
        _ => length(json),
    }
}

pub(crate) fn weighted_length(text: &str) -> u64 {
    let extra_weight = |character: char| match u32::from(character) {
        0x2E80..=0xA4FF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x2_0000..=0x2_FA1F => {
            CHARS_PER_TOKEN - character.len_utf16() as u64
        }
        _ => 0,
    };
    length(text) + non_ascii_chars(text).map(extra_weight).sum::<u64>()
}

/// Returns the non-ASCII characters, skipping ASCII a block at a time since most text is that.
pub(crate) fn non_ascii_chars(text: &str) -> impl Iterator<Item = char> {
    const BLOCK_BYTES: usize = 32;
    let blocks = text.as_bytes().chunks(BLOCK_BYTES).zip((0..).step_by(BLOCK_BYTES));
    blocks.filter(|(block, _)| !block.is_ascii()).flat_map(|(block, start)| {
        let whole = text.ceil_char_boundary(start)..text.ceil_char_boundary(start + block.len());
        text[whole].chars().filter(|character| !character.is_ascii())
    })
}

/// Returns the length of a text in UTF-16 units.
pub fn length(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len() as u64;
    }
    // A character has one byte that is not a continuation, and takes two units if it has four.
    let units = |&byte: &u8| u8::from(byte & 0xC0 != 0x80) + u8::from(byte >= 0xF0);
    // A sum that fits a byte is taken many bytes at a time.
    text.as_bytes().chunks(64).map(|chunk| u64::from(chunk.iter().map(units).sum::<u8>())).sum()
}

/// Returns the first `units` of a text, less a character that the cut would split.
pub fn head(text: &str, units: u64) -> &str {
    let (sure, rest) = text.split_at(text.floor_char_boundary(bytes_sure_to_fit(text, units)));
    &text[..sure.len() + bytes_within(rest.chars(), units - length(sure))]
}

/// Returns the last `units` of a text, less a character that the cut would split.
pub fn tail(text: &str, units: u64) -> &str {
    let start = text.ceil_char_boundary(text.len() - bytes_sure_to_fit(text, units));
    let (rest, sure) = text.split_at(start);
    &text[start - bytes_within(rest.chars().rev(), units - length(sure))..]
}

/// Returns a byte count that fits within `units`, since no character has fewer bytes than units.
fn bytes_sure_to_fit(text: &str, units: u64) -> usize {
    units.min(text.len() as u64) as usize
}

fn bytes_within(characters: impl Iterator<Item = char>, units: u64) -> usize {
    let fitting = characters.scan(units, |room, character| {
        *room = room.checked_sub(character.len_utf16() as u64)?;
        Some(character.len_utf8())
    });
    fitting.sum()
}

/// Normalises the name of a tool, provider or model for comparison.
pub(crate) fn folded(name: &str) -> String {
    name.trim_matches(is_space).to_lowercase()
}
