//! Rewrites tool call ids into the form that each provider accepts.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::target::Target;
use crate::model::Api;
use crate::quirks::Quirk;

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
///
/// A valid id is left alone. So is any that the server itself issued, if it only copies Chat
/// Completions: some keep a signature in it.
pub(super) fn preferred(id: &str, target: &Target, is_issued: bool) -> String {
    let is_copy = target.api() == Api::OpenAiChat && !target.has(Quirk::OpenAiServer);
    let (shortest, longest) = match target.api() {
        _ if target.has(Quirk::NineCharacterIds) => (HASH_LENGTH, HASH_LENGTH),
        Api::OpenAiChat => (1, STRICT_LENGTH),
        _ => (1, 64),
    };
    let is_allowed = |character: char| match target.api() {
        _ if target.has(Quirk::NineCharacterIds) => character.is_ascii_alphanumeric(),
        Api::OpenAiChat | Api::BedrockConverse if ".:".contains(character) => true,
        _ => is_plain_character(character),
    };
    let is_valid = (shortest..=longest).contains(&id.len()) && id.chars().all(is_allowed);
    if is_valid || (is_issued && is_copy && !id.is_empty()) {
        return id.to_owned();
    }
    let strict = letters_and_digits(id, longest.min(STRICT_LENGTH));
    if strict.len() < shortest { alternative(id, target, 0) } else { strict }
}

/// Returns a fallback id for a call whose preferred one is taken, a different one each `attempt`.
pub(super) fn alternative(id: &str, target: &Target, attempt: u64) -> String {
    let stem = match target.has(Quirk::NineCharacterIds) {
        true => String::new(),
        false => letters_and_digits(id, STRICT_LENGTH - HASH_LENGTH),
    };
    let hash = xxh3_64_with_seed(id.as_bytes(), attempt) >> (64 - 4 * HASH_LENGTH);
    format!("{stem}{hash:0HASH_LENGTH$x}")
}

fn letters_and_digits(id: &str, longest: usize) -> String {
    id.chars().filter(char::is_ascii_alphanumeric).take(longest).collect()
}
