//! Rewrites tool call ids into the form that each provider accepts.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::target::IdStyle;

const STRICT_LENGTH: usize = 40;
const HASH_LENGTH: usize = 9;

/// Splits a stored Responses id of the form `call id|item id`.
pub(crate) fn split_call_id(id: &str) -> (&str, Option<&str>) {
    id.split_once('|').map_or((id, None), |(call_id, item_id)| (call_id, Some(item_id)))
}

pub(super) fn join_call_id(call_id: String, item_id: Option<&str>) -> String {
    match item_id {
        Some(item_id) => format!("{call_id}|{item_id}"),
        None => call_id,
    }
}

/// Returns whether `word` is one to `longest` ASCII letters, digits, `_` and `-`.
pub(super) fn is_plain(word: &str, longest: usize) -> bool {
    (1..=longest).contains(&word.len()) && word.chars().all(is_plain_character)
}

pub(super) fn is_plain_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Returns the id to send unless an earlier call has taken it. It is idempotent.
pub(super) fn preferred(id: &str, style: IdStyle, is_signed_turn: bool) -> String {
    let stays = match style {
        IdStyle::Anthropic => (is_signed_turn || id.starts_with("toolu_")) && is_plain(id, 64),
        IdStyle::Kimi => is_kimi_id(id),
        IdStyle::Lenient(longest) => is_plain(id, longest),
        IdStyle::Strict | IdStyle::Nine => false,
    };
    if stays {
        return id.to_owned();
    }
    let (shortest, longest) = match style {
        IdStyle::Nine => (HASH_LENGTH, HASH_LENGTH),
        _ => (1, STRICT_LENGTH),
    };
    let strict = letters_and_digits(id, longest);
    if strict.len() < shortest { alternative(id, style, 0) } else { strict }
}

/// Returns a fallback id for a call whose preferred one is taken, a different one each `attempt`.
pub(super) fn alternative(id: &str, style: IdStyle, attempt: u64) -> String {
    let stem = match style {
        IdStyle::Nine => String::new(),
        _ => letters_and_digits(id, STRICT_LENGTH - HASH_LENGTH),
    };
    let hash = xxh3_64_with_seed(id.as_bytes(), attempt) >> (64 - 4 * HASH_LENGTH);
    format!("{stem}{hash:0HASH_LENGTH$x}")
}

fn letters_and_digits(id: &str, longest: usize) -> String {
    id.chars().filter(char::is_ascii_alphanumeric).take(longest).collect()
}

fn is_kimi_id(id: &str) -> bool {
    let parts = id.strip_prefix("functions.").and_then(|rest| rest.split_once(':'));
    id.len() <= STRICT_LENGTH
        && parts.is_some_and(|(name, index)| is_plain(name, 64) && index.parse::<u32>().is_ok())
}
