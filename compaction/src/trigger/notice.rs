//! Lines that tell people about compaction.

use std::fmt;

/// A line about compaction for a person to read. `Display` gives its text.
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
    /// For a user who asked to be told: an automatic compaction has begun.
    Started,
    /// For that user: it is done.
    Completed,
    /// For that user: it ended with no summary.
    Failed,
    /// For a session in verbose mode, after an automatic compaction.
    Verbose {
        /// The session's automatic compactions, this one included.
        count: u64,
    },
    /// For a status report.
    Status {
        /// The session's automatic compactions.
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
