use serde::Deserialize;

/// The token with which a model asks that its reply be kept from the user. It matches in any case.
pub const NO_REPLY: &str = "NO_REPLY";

pub(super) const THOUGHT_OPENINGS: [&str; 2] = ["<think>", "<thinking>"];
const THOUGHT_CLOSINGS: [&str; 2] = ["</think>", "</thinking>"];

/// The part of a whole reply that the user should see, or `None` if the reply is silent or blank.
///
/// ```
/// use turnkeep_context::deliverable;
///
/// assert_eq!(deliverable("NO_REPLY"), None);
/// assert_eq!(deliverable("Saved. NO_REPLY"), Some("Saved."));
/// assert_eq!(deliverable("No, thanks"), Some("No, thanks"));
/// ```
pub fn deliverable(reply: &str) -> Option<&str> {
    let reply = reply.trim();
    if opens_with_token(after_thoughts(reply)) || is_json_token(reply) {
        return None;
    }
    let glued_to = after_tokens(reply).filter(|rest| rest.starts_with(char::is_alphanumeric));
    let visible = without_final_token(glued_to.unwrap_or(reply));
    (!visible.is_empty()).then_some(visible)
}

fn opens_with_token(text: &str) -> bool {
    let continues_word = |next: char| next.is_alphanumeric() || next == '_';
    after_tokens(text).is_some_and(|rest| !rest.starts_with(continues_word))
}

/// What follows the token, or a run of them, at the start of `text`.
fn after_tokens(text: &str) -> Option<&str> {
    std::iter::successors(strip_prefix(text, NO_REPLY), |rest| strip_prefix(rest, NO_REPLY)).last()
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

fn without_final_token(text: &str) -> &str {
    strip_suffix(text, NO_REPLY)
        .filter(|before| before.ends_with(|last: char| last.is_whitespace() || last == '*'))
        .map_or(text, |before| before.trim_end_matches('*').trim_end())
}

/// [`str::strip_prefix`], in any ASCII case.
pub(super) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn strip_suffix<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (rest, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(rest)
}
