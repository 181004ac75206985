//! Detects and strips `NO_REPLY` in a complete reply.

use serde::Deserialize;

use super::token::{
    NO_REPLY, before_final_token, is_only_tokens, opens_with_token, strip_prefix, strip_suffix,
};

pub(super) const THOUGHT_OPENINGS: [&str; 2] = ["<think>", "<thinking>"];
const THOUGHT_CLOSINGS: [&str; 2] = ["</think>", "</thinking>"];

/// Returns the part of a complete reply to show the user, or `None` if it is silent or blank.
///
/// [`NO_REPLY`] counts only as a word of its own, which may stand inside emphasis or punctuation.
/// As the first word it silences the reply, and as the last word it is cut off. Since `no_reply`
/// and `No_Reply` are also ordinary names, those spellings count only as the whole reply, or at
/// its end after a finished sentence or line.
///
/// ```
/// use turnkeep::deliverable;
///
/// assert_eq!(deliverable("**NO_REPLY**"), None);
/// assert_eq!(deliverable("Saved. NO_REPLY"), Some("Saved."));
/// assert_eq!(deliverable("Write to no_reply"), Some("Write to no_reply"));
/// ```
pub fn deliverable(reply: &str) -> Option<&str> {
    let reply = reply.trim();
    let answer = after_thoughts(reply);
    if is_only_tokens(answer) || opens_with_token(answer) || is_json_token(reply) {
        return None;
    }
    let cuts = std::iter::successors(Some(reply), |text| before_final_token(text));
    cuts.last().filter(|visible| !visible.is_empty())
}

fn after_thoughts(mut text: &str) -> &str {
    while let Some(rest) = after_thought(text) {
        text = rest.trim_start();
    }
    text
}

fn after_thought(text: &str) -> Option<&str> {
    let inside = THOUGHT_OPENINGS.iter().find_map(|tag| strip_prefix(text, tag))?;
    let (end, _) = inside.match_indices('>').find(|(at, _)| closes_thought(&inside[..=*at]))?;
    Some(&inside[end + 1..])
}

pub(super) fn closes_thought(text: &str) -> bool {
    THOUGHT_CLOSINGS.iter().any(|tag| strip_suffix(text, tag).is_some())
}

fn is_json_token(reply: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Envelope {
        action: String,
    }

    let value = match reply.chars().next() {
        Some('"') => serde_json::from_str(reply),
        Some('{') => serde_json::from_str(reply).map(|Envelope { action }| action),
        _ => return false,
    };
    value.is_ok_and(|value| value.trim().eq_ignore_ascii_case(NO_REPLY))
}
