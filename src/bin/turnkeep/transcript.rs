//! Helpers for the commands that read one transcript.

use std::path::Path;

use turnkeep::transcript::{Damage, Part};
use turnkeep::{Error, Message, Reader, Role};

use crate::failure::{Result, warn};
use crate::progress::Progress;
use crate::wording::{count, opening};

const MAX_WARNINGS: usize = 10;
const ARGUMENTS_WIDTH: usize = 100;

pub(crate) async fn read<T>(
    file: &Path,
    read: impl AsyncFnOnce(&Reader) -> Result<T, Error>,
) -> Result<T> {
    if file.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        warn(format_args!("{}: the file is empty", file.display()));
    }
    let _progress = Progress::start("reading the transcript");
    Ok(read(&Reader::open(file).await?).await?)
}

pub(crate) fn warn_of_damage(file: &Path, damage: &[Damage]) {
    for fault in damage.iter().take(MAX_WARNINGS) {
        warn(format_args!("{}: {fault}", file.display()));
    }
    if damage.len() > MAX_WARNINGS {
        let rest = count(damage.len() - MAX_WARNINGS, "more fault");
        warn(format_args!("{}: and {rest}", file.display()));
    }
}

/// Returns a message's role, with the tool's name if it is a tool result.
pub(crate) fn speaker(message: &Message) -> String {
    match message.tool_name() {
        Some(tool) => format!("{} ({tool})", message.role_name()),
        None => message.role_name().to_owned(),
    }
}

/// Returns a message's text, with a placeholder for each part that is not text.
pub(crate) fn content(message: &Message) -> String {
    let field = |name| message.str_field(name).unwrap_or_default();
    match message.role() {
        Role::CompactionSummary | Role::BranchSummary => field("summary").to_owned(),
        Role::BashExecution => format!("$ {}\n{}", field("command"), field("output")),
        _ => {
            let parts = message.blocks().iter().map(|block| describe(block.part()));
            let error = message.error_message().map(|error| format!("[error: {error}]"));
            parts.chain(error).collect::<Vec<_>>().join("\n")
        }
    }
}

fn describe(part: Part<'_>) -> String {
    match part {
        Part::Text(text) => text.to_owned(),
        Part::Image { media_type, .. } | Part::Media { media_type, .. } => {
            format!("[{media_type}]")
        }
        Part::Thinking { .. } | Part::RedactedThinking { .. } => "[thinking]".to_owned(),
        Part::ToolCall { name, arguments, .. } => {
            format!("[call {name} {}]", opening(arguments, ARGUMENTS_WIDTH))
        }
        Part::Provider { .. } => "[provider content]".to_owned(),
        _ => "[other content]".to_owned(),
    }
}
