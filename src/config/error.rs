//! The error for a config that cannot be read or is invalid.

use std::io;
use std::path::{Path, PathBuf};

/// An error for a config file that cannot be read or is invalid.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file is missing, forbidden or not UTF-8.
    #[error("cannot read the config file {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The path of the file.
        path: PathBuf,
        /// The operating system's error.
        #[source]
        cause: io::Error,
    },
    /// The text is not JSON5, a key has a bad value, or a setting is written so that it would not be read.
    #[error("{}, line {line}, column {column}: {}{reason}", name(path), label(key))]
    #[non_exhaustive]
    Invalid {
        /// The file, if the text came from one.
        path: Option<PathBuf>,
        /// The path of the key, such as `session.reset.atHour`. There is none for bad syntax.
        key: Option<String>,
        /// The line, counted from 1.
        line: usize,
        /// The column, counted from 1, in characters.
        column: usize,
        /// A description of what is wrong and what was expected.
        reason: String,
    },
}

impl ConfigError {
    pub(super) fn invalid(key: Option<String>, error: &json5::Error) -> Self {
        let (line, column) = error.position().map_or((0, 0), |at| (at.line, at.column));
        let message = error.to_string();
        let reason =
            message.rsplit_once(" at line ").map_or(message.as_str(), |(reason, _)| reason);
        Self::Invalid { path: None, key, line: line + 1, column: column + 1, reason: reason.into() }
    }

    /// Creates an error at a byte offset in the file's text.
    pub(super) fn at(text: &str, offset: usize, key: Option<String>, reason: &str) -> Self {
        let json5::Position { line, column } = json5::Position::from_offset(offset, text);
        Self::Invalid { path: None, key, line: line + 1, column: column + 1, reason: reason.into() }
    }

    pub(super) fn in_file(mut self, file: &Path) -> Self {
        if let Self::Invalid { path, .. } = &mut self {
            *path = Some(file.into());
        }
        self
    }
}

fn name(path: &Option<PathBuf>) -> String {
    path.as_ref().map_or_else(|| "the config".into(), |path| path.display().to_string())
}

fn label(key: &Option<String>) -> String {
    key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default()
}
