//! Observation masking: old tool results and long arguments give way to a reference to the original.

use std::ops::Range;

use memchr::memchr2;
use serde_json::json;
use turnkeep_transcript::{MessageView, Part, Role};

use crate::Replacement;
use crate::measure::length;

/// Returns what masking makes of a tool result, or of the calls of a reply.
pub(crate) fn masked(
    message: &impl MessageView,
    max_chars: u64,
    id: Option<&str>,
) -> Option<Replacement> {
    let placeholder = placeholder(id);
    match message.role() {
        Role::ToolResult => {
            let is_masked = message.parts().eq([Part::Text(&placeholder)]);
            (!is_masked).then_some(Replacement::Whole(placeholder))
        }
        Role::Assistant if !message.has_signed_calls() => {
            let cut = |text: &str| {
                let is_name = !text.contains(char::is_whitespace);
                let limit = if is_name { max_chars.saturating_mul(4) } else { max_chars };
                (length(text) > limit).then(|| placeholder.clone())
            };
            let parts = message.parts().enumerate().filter_map(|(index, part)| match part {
                Part::ToolCall { arguments, .. } => Some((index, with_strings(arguments, cut)?)),
                _ => None,
            });
            Some(Vec::from_iter(parts)).filter(|parts| !parts.is_empty()).map(Replacement::Parts)
        }
        _ => None,
    }
}

/// A placeholder is read by every later request, so it is terse. The tool's description explains it.
fn placeholder(id: Option<&str>) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_:.".contains(letter);
    match id {
        Some(id) if id.chars().all(is_plain) => format!("[recall_expand {id}]"),
        Some(id) => format!("[recall_expand {}]", json!(id)),
        None => "[cleared]".to_owned(),
    }
}

/// Replaces string values in the text of a JSON object, or returns `None` if none changes. It works
/// on the text so that keys keep their order and numbers their digits.
fn with_strings(json: &str, replace: impl Fn(&str) -> Option<String>) -> Option<String> {
    if !json.starts_with('{') {
        return None;
    }
    let (mut edited, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(literal) = next_string(json, from) {
        from = literal.end;
        let is_key = json[literal.end..].trim_start().starts_with(':');
        let value = serde_json::from_str::<String>(&json[literal.clone()]).ok();
        if let Some(new) = value.filter(|_| !is_key).and_then(|value| replace(&value)) {
            edited.extend([&json[copied..literal.start], &json!(new).to_string()]);
            copied = literal.end;
        }
    }
    (copied > 0).then(|| edited + &json[copied..])
}

/// Finds the next string literal, with its quotes. `from` must not be inside one.
fn next_string(json: &str, from: usize) -> Option<Range<usize>> {
    let start = from + json[from..].find('"')?;
    let mut at = start + 1;
    loop {
        at += memchr2(b'"', b'\\', json.as_bytes().get(at..)?)?;
        if json.as_bytes()[at] == b'"' {
            return Some(start..at + 1);
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;
    use turnkeep_transcript::{Block, Message};

    use crate::Edit;

    fn call(arguments: &str) -> Block {
        let arguments = RawValue::from_string(arguments.to_owned()).unwrap();
        Block::tool_call("c1", "write", 0.into()).with_arguments(&arguments)
    }

    fn mask(blocks: impl IntoIterator<Item = Block>) -> Message {
        let edit = Edit::Mask { max_chars: 6, id: Some("e\"1".into()) };
        edit.apply(&Message::assistant_blocks(blocks))
    }

    #[test]
    fn only_long_string_values_are_masked_and_the_rest_of_the_json_keeps_its_text() {
        let masked = mask([call(
            r#"{"zebra crossing":[{"t":"é\"\\\n😀 long"}],"n":12345678901234567890123,"a":"docs/a-path.md\\"}"#,
        )]);
        assert_eq!(
            masked.tool_calls().next().unwrap().arguments(),
            r#"{"zebra crossing":[{"t":"[recall_expand \"e\\\"1\"]"}],"n":12345678901234567890123,"a":"docs/a-path.md\\"}"#,
        );
    }

    #[test]
    fn a_reply_with_a_signed_call_is_never_edited() {
        let long = call(r#"{"text":"a long argument"}"#);
        let blocks = [long.with_field("thoughtSignature", "c2ln"), long];
        assert_eq!(mask(blocks.clone()).blocks(), blocks);
    }

    #[test]
    fn the_reasoning_and_text_beside_a_call_stay_as_they_are() {
        let kept = [Block::thinking("a long thought", Some("c2ln")), Block::text("a long remark")];
        let long = call(r#"{"text":"a long argument"}"#);
        let masked = mask([kept[0].clone(), kept[1].clone(), long.clone()]);
        assert_eq!(masked.blocks()[..2], kept);
        assert_ne!(masked.blocks()[2], long);
    }
}
