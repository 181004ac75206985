//! Helpers for the commands that read one transcript.

use std::path::Path;

use turnkeep::transcript::{Damage, Part};
use turnkeep::{Error, Message, Reader, Role, SessionKey};

use crate::failure::{Result, warn};
use crate::home::Home;
use crate::progress::Progress;
use crate::wording::{count, opening};

const MAX_WARNINGS: usize = 10;
const ARGUMENTS_WIDTH: usize = 100;

/// Reads the transcript that an argument names, by its path or by its session's key.
pub(crate) async fn read<T>(
    home: &Home,
    given: &Path,
    read: impl AsyncFnOnce(&Reader) -> Result<T, Error>,
) -> Result<T> {
    let reader = open(home, given).await?;
    let _progress = Progress::start("reading the transcript");
    Ok(read(&reader).await?)
}

pub(crate) async fn open(home: &Home, given: &Path) -> Result<Reader> {
    if let Some(key) = as_key(given) {
        let reader = home.store().await?.sessions.reader(&SessionKey::new(key)).await?;
        let advice = "`turnkeep sessions` lists the keys, and --state says where they are kept";
        return Ok(reader.ok_or_else(|| {
            format!("{key}: no such file, nor a session under that key; {advice}")
        })?);
    }
    if given.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        warn(format_args!("{}: the file is empty", given.display()));
    }
    Ok(Reader::open(given).await?)
}

/// Returns an argument as a key, unless a file has that name or it looks like a file's.
pub(crate) fn as_key(given: &Path) -> Option<&str> {
    let text = given.to_str().filter(|_| given.symlink_metadata().is_err())?;
    (text.starts_with("agent:") || !text.contains(['/', '\\', '.'])).then_some(text)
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
