//! Turns the roles that no provider knows into user messages.

use super::object::Object;
use super::{Block, Message, Role};

const COMPACTION_LEAD_IN: &str = "The earlier part of this conversation is out of view. \
    This summary of it is a record of what happened, not a new request:";
const BRANCH_LEAD_IN: &str = "The conversation went another way for a while and then came back here. \
    This is a summary of that detour:";

/// Converts a message to a user message, or returns `None` if no model is to see it.
pub(super) fn as_user_message(message: &Message) -> Option<Message> {
    let fields = message.fields();
    let blocks = match message.role() {
        Role::Custom => message.blocks().to_vec(),
        Role::CompactionSummary => vec![summary(COMPACTION_LEAD_IN, fields)],
        Role::BranchSummary => vec![summary(BRANCH_LEAD_IN, fields)],
        Role::BashExecution if !fields.is_true("excludeFromContext") => vec![shell_command(fields)],
        _ => return None,
    };
    let user = Object::default().with("role", "user").with("content", blocks);
    Some(Message::from_object(user.with_copies(fields, &["timestamp"])))
}

fn summary(lead_in: &str, fields: &Object) -> Block {
    // A summary quotes what users and tools wrote, and none of that may end it early.
    let summary = fields.text("summary").unwrap_or_default().replace("</summary", "<\\/summary");
    Block::text(format!("{lead_in}\n\n<summary>\n{summary}\n</summary>"))
}

fn shell_command(fields: &Object) -> Block {
    let mut text = format!("Ran `{}`\n", fields.text("command").unwrap_or_default());
    match fields.text("output").unwrap_or_default() {
        "" => text += "(no output)",
        output => text += &format!("```\n{output}\n```"),
    }
    if fields.is_true("cancelled") {
        text += "\n\n(command cancelled)";
    } else if let Some(code) = fields.decode::<f64>("exitCode").filter(|code| *code != 0.0) {
        text += &format!("\n\nCommand exited with code {code}");
    }
    if fields.is_true("truncated")
        && let Some(path) = fields.text("fullOutputPath").filter(|path| !path.is_empty())
    {
        text += &format!("\n\n[Output truncated. Full output: {path}]");
    }
    Block::text(text)
}
