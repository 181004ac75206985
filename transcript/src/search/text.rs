//! The text of a message that a search reads.

use serde_json::Value;

use crate::{Message, MessageView, Part, Role};

pub(super) fn is_summary(message: &Message) -> bool {
    matches!(message.role(), Role::CompactionSummary | Role::BranchSummary)
}

pub(super) fn searchable_text(message: &Message) -> String {
    if is_summary(message) {
        return message.str_field("summary").unwrap_or_default().to_owned();
    }
    let mut found = String::new();
    for part in message.parts() {
        match part {
            Part::Text(text) | Part::Thinking { text, .. } => push_line(&mut found, text),
            Part::ToolCall { name, arguments, .. } => {
                push_line(&mut found, name);
                push_arguments(&mut found, arguments);
            }
            Part::Media { name: Some(name), .. } => push_line(&mut found, name),
            _ => {}
        }
    }
    found
}

/// Appends decoded arguments, since the `n` of an escaped line break would join the next word.
fn push_arguments(found: &mut String, arguments: &str) {
    let Ok(decoded) = serde_json::from_str(arguments) else { return push_line(found, arguments) };
    let mut pending: Vec<Value> = vec![decoded];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => push_line(found, &text),
            Value::Array(values) => pending.extend(values.into_iter().rev()),
            Value::Object(fields) => pending
                .extend(fields.into_iter().rev().flat_map(|(name, value)| [value, name.into()])),
            scalar => push_line(found, &scalar.to_string()),
        }
    }
}

fn push_line(found: &mut String, line: &str) {
    if !found.is_empty() {
        found.push('\n');
    }
    found.push_str(line);
}
