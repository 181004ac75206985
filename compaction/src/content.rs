//! Reads the text, tool calls and results of messages.

use std::borrow::Cow;
use std::collections::HashMap;

use turnkeep_transcript::{MessageView, Part, Role, StopReason};

use crate::text::excerpt;

/// The whole of a reply to a background turn that has nothing to report.
const SILENT_TOKENS: [&str; 2] = ["NO_REPLY", "HEARTBEAT_OK"];
const SENDER_NAME_CHARS: u64 = 32;
const SENDER_ID_CHARS: u64 = 64;
const FILE_NAME_CHARS: u64 = 120;
const MEDIA_TYPE_CHARS: u64 = 80;

/// Returns a message's text, with a placeholder for each medium. Reasoning, tool calls and content
/// in a provider's own format are left out.
pub(crate) fn text_of(message: &impl MessageView) -> String {
    let pieces = message.parts().filter_map(|part| match part {
        Part::Text(text) => Some(Cow::Borrowed(text)),
        Part::Image { .. } => Some("[image]".into()),
        Part::Media { media_type, name, .. } => {
            let name = name.map(|name| format!(" \"{}\"", inert(name, FILE_NAME_CHARS)));
            let media_type = inert(media_type, MEDIA_TYPE_CHARS);
            Some(format!("[attached file{}, {media_type}]", name.unwrap_or_default()).into())
        }
        _ => None,
    });
    pieces.collect::<Vec<_>>().join("\n")
}

/// Returns who wrote a user message, as `Ada (41)`. People choose their names, so a name can hold
/// nothing that would pass for an id, or for the colon that ends the label.
pub(crate) fn sender_of(message: &impl MessageView) -> Option<String> {
    let sender = message.sender().filter(|_| message.role() == Role::User)?;
    let name =
        sender.name().unwrap_or_default().replace(['(', ')', '（', '）', ':', '：', '#'], " ");
    let id = inert(sender.id(), SENDER_ID_CHARS).replace(['(', ')', ' '], "_");
    Some(format!("{} ({id})", inert(&name, SENDER_NAME_CHARS)).trim_start().to_owned())
}

/// Returns the label of a user's line in a list, without its colon.
pub(crate) fn user_label(sender: Option<&str>) -> String {
    sender.map_or_else(|| "User".to_owned(), |sender| format!("User {sender}"))
}

/// Returns a name on one line, with nothing that could open or close a tag or a quotation, or
/// reverse the text after it.
fn inert(name: &str, chars: u64) -> String {
    let is_active = |character: char| {
        character.is_control()
            || "<>[]{}\"“”`\\".contains(character)
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    excerpt(&name.replace(is_active, " "), chars)
}

/// A tool call, borrowed from its message.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) id: &'a str,
    pub(crate) name: &'a str,
    pub(crate) arguments: &'a str,
}

pub(crate) fn calls_of(message: &impl MessageView) -> impl Iterator<Item = Call<'_>> {
    message.parts().filter_map(|part| match part {
        Part::ToolCall { id, name, arguments } => Some(Call { id, name, arguments }),
        _ => None,
    })
}

pub(crate) fn broke_off(message: &impl MessageView) -> bool {
    message.stop_reason().is_some_and(StopReason::is_failure)
}

pub(crate) fn starts_turn(message: &impl MessageView) -> bool {
    matches!(message.role(), Role::User | Role::BashExecution | Role::Custom | Role::BranchSummary)
}

/// Returns, for each message, the index of the result of each of its calls. Ids may be used again,
/// so a result answers the newest call that has its id.
pub(crate) fn find_results(messages: &[impl MessageView]) -> Vec<Vec<Option<usize>>> {
    let mut waiting: HashMap<&str, Vec<(usize, usize)>> = HashMap::new();
    let mut results: Vec<Vec<Option<usize>>> = Vec::with_capacity(messages.len());
    for (index, message) in messages.iter().enumerate() {
        let calls: Vec<Call> = calls_of(message).collect();
        for (position, call) in calls.iter().enumerate().rev() {
            waiting.entry(call.id).or_default().push((index, position));
        }
        results.push(vec![None; calls.len()]);
        if let Some(calls) = message.tool_call_id().and_then(|id| waiting.get_mut(id))
            && let Some((caller, position)) = calls.pop()
        {
            results[caller][position] = Some(index);
            // An older call with this id was abandoned, and must not claim a repeated result.
            if calls.last().is_some_and(|(older, _)| *older != caller) {
                calls.clear();
            }
        }
    }
    results
}

pub(crate) fn is_silent_token(text: &str) -> bool {
    SILENT_TOKENS.iter().any(|token| text.trim().eq_ignore_ascii_case(token))
}

/// Returns whether the text asks for a silent reply, as the prompt of a heartbeat or a memory flush
/// does.
pub(crate) fn invites_silence(text: &str) -> bool {
    SILENT_TOKENS.iter().any(|token| text.contains(token))
}

/// Returns whether the messages are only background prompts and their silent replies.
pub(crate) fn is_silent_traffic(messages: &[impl MessageView]) -> bool {
    let mut is_answered_silently = false;
    messages.iter().rev().all(|message| {
        let text = text_of(message);
        let is_background =
            message.role() == Role::User && is_answered_silently && invites_silence(&text);
        is_answered_silently = is_silent_token(&text);
        let says_nothing = is_answered_silently || text.trim().is_empty();
        (says_nothing || is_background) && calls_of(message).next().is_none()
    })
}
