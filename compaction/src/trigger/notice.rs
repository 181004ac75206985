//! User-facing notices about compaction.

use std::fmt;

/// A notice about compaction for a person to read. `Display` prints its text.
///
/// ```
/// use turnkeep_compaction::Notice;
///
/// assert_eq!(Notice::Status { count: 2 }.to_string(), "🧹 Compactions: 2");
/// assert_eq!(Notice::Verbose { count: 2 }.to_string(), "🧹 Auto-compaction complete (count 2).");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// An automatic compaction has begun. It is for a user who asked to be told.
    Started,
    /// An automatic compaction is done. It is for a user who asked to be told.
    Completed,
    /// An automatic compaction ended with no summary. It is for a user who asked to be told.
    Failed,
    /// The line that a session in verbose mode shows after an automatic compaction.
    Verbose {
        /// The number of the session's automatic compactions, this one included.
        count: u64,
    },
    /// The compaction count's line in a status report.
    Status {
        /// The number of the session's automatic compactions.
        count: u64,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started => formatter.write_str("🧹 Summarising older messages to make room…"),
            Self::Completed => formatter.write_str("🧹 Older messages are now summarised."),
            Self::Failed => {
                formatter.write_str("🧹 Nothing was summarised; the history is intact.")
            }
            Self::Verbose { count } => {
                write!(formatter, "🧹 Auto-compaction complete (count {count}).")
            }
            Self::Status { count } => write!(formatter, "🧹 Compactions: {count}"),
        }
    }
}
