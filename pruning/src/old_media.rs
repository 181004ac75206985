//! Removes media from old turns, with the references that would make a host load them again.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};
use turnkeep_transcript::internal::is_space;
use turnkeep_transcript::{MessageView, Part, Role};

const RECENT_TURNS: usize = 3;
const IMAGE_NOTE: &str = "[image data removed - already processed by model]";
const REFERENCE_NOTE: &str = "[media reference removed - already processed by model]";
const INBOUND_SCHEME: &str = "media://inbound/";

/// Returns how many leading messages are old enough for [`Edit::RemoveOldMedia`](crate::Edit).
///
/// They are those before the last three complete turns. A turn is complete once it has a reply.
pub fn old_media_end(messages: &[impl MessageView]) -> usize {
    // The search runs backwards, so that it costs no more for a longer history.
    let (mut starts, mut has_reply, mut first_user) = (Vec::new(), false, messages.len());
    for (index, message) in messages.iter().enumerate().rev() {
        match message.role() {
            Role::Assistant => has_reply = true,
            Role::User => {
                starts.extend(std::mem::take(&mut has_reply).then_some(index));
                first_user = index;
            }
            _ => {}
        }
        if starts.len() > RECENT_TURNS {
            return starts[RECENT_TURNS - 1];
        }
    }
    // A history may begin in the middle of a turn, with a result.
    let mut opening = messages[..first_user].iter().map(MessageView::role);
    let opens_with_turn =
        opening.any(|role| role == Role::ToolResult) && opening.any(|role| role == Role::Assistant);
    starts.get(RECENT_TURNS - 1).filter(|_| opens_with_turn).copied().unwrap_or(0)
}

pub(crate) fn replaced_parts(message: &impl MessageView) -> Vec<(usize, String)> {
    if !matches!(message.role(), Role::User | Role::ToolResult) {
        return Vec::new();
    }
    let replace = |(index, part)| match part {
        Part::Image { .. } => Some((index, IMAGE_NOTE.to_owned())),
        Part::Media { media_type, name, .. } => {
            let name = name.unwrap_or(media_type);
            Some((index, format!("[file {name:?} removed - already processed by model]")))
        }
        Part::Text(text) => Some((index, without_references(text)?)),
        _ => None,
    };
    message.parts().enumerate().filter_map(replace).collect()
}

/// Replaces media references with notes, or returns `None` if the text has none.
fn without_references(text: &str) -> Option<String> {
    let mut text = Cow::Borrowed(text);
    for find in [attachments, image_sources, inbound_addresses] {
        let references = find(&text);
        if !references.is_empty() {
            text = Cow::Owned(with_notes(&text, &references));
        }
    }
    match text {
        Cow::Owned(text) => Some(text),
        Cow::Borrowed(_) => None,
    }
}

fn with_notes(text: &str, references: &[Range<usize>]) -> String {
    let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
    for reference in references {
        replaced.extend([&text[copied..reference.start], REFERENCE_NOTE]);
        copied = reference.end;
    }
    replaced + &text[copied..]
}

/// Finds `[media attached: …]` and `[media attached 2/3: …]`.
fn attachments(text: &str) -> Vec<Range<usize>> {
    bracketed(text, |inside| {
        let rest = after_any_case(inside, "media attached")?;
        let after_count = || {
            let rest = after_run(after_run(rest, is_space)?, |digit| digit.is_ascii_digit())?;
            after_run(rest.strip_prefix('/')?, |digit| digit.is_ascii_digit())
        };
        after_count().unwrap_or(rest).strip_prefix(':')
    })
}

/// Finds `[Image: source: …]`.
fn image_sources(text: &str) -> Vec<Range<usize>> {
    bracketed(text, |inside| {
        after_any_case(after_any_case(inside, "image:")?.trim_start_matches(is_space), "source:")
    })
}

/// Finds brackets that open with a label and hold something after it.
fn bracketed(text: &str, after_label: impl Fn(&str) -> Option<&str>) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for start in memchr_iter(b'[', text.as_bytes()) {
        if found.last().is_some_and(|last| start < last.end) {
            continue;
        }
        let Some(rest) = after_label(&text[start + 1..]) else { continue };
        match memchr(b']', rest.as_bytes()) {
            None => break,
            Some(0) => {}
            Some(close) => found.push(start..text.len() - rest.len() + close + 1),
        }
    }
    found
}

/// Finds `media://inbound/name`, where it does not continue a word.
fn inbound_addresses(text: &str) -> Vec<Range<usize>> {
    let in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let in_name = |character| !matches!(character, ']' | '/' | '\\') && !is_space(character);
    let mut found: Vec<Range<usize>> = Vec::new();
    for start in memmem::find_iter(text.as_bytes(), INBOUND_SCHEME) {
        if found.last().is_some_and(|last| start < last.end) || text[..start].ends_with(in_word) {
            continue;
        }
        if let Some(rest) = after_run(&text[start + INBOUND_SCHEME.len()..], in_name) {
            found.push(start..text.len() - rest.len());
        }
    }
    found
}

fn after_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Strips one or more leading characters that match `belongs`, or returns `None`.
fn after_run(text: &str, belongs: impl Fn(char) -> bool) -> Option<&str> {
    Some(text.trim_start_matches(belongs)).filter(|rest| rest.len() < text.len())
}
