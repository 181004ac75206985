//! The crate's error type.

use crate::format::MAX_LINE_BYTES;
use crate::message::EntryId;
use crate::message::decode::MAX_DEPTH;

/// An error in reading or writing a transcript. The caller knows the file, and adds its name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log starts with neither a header nor an entry.
    #[error(
        "not a transcript: expected one JSON object a line, starting with {{\"type\":\"session\""
    )]
    NotATranscript,
    /// A stored line is too long to be held in memory.
    #[error("line {line} is over the limit of {} MiB; move it out of the file", MAX_LINE_BYTES >> 20)]
    #[non_exhaustive]
    LineTooLong {
        /// The line number, counted from 1.
        line: u64,
    },
    /// The entry ids exceed the 2 GiB that an index can hold.
    #[error("the entry ids up to line {line} are over the limit of 2 GiB; split the file there")]
    #[non_exhaustive]
    TooManyEntries {
        /// The line at which the limit was passed, counted from 1.
        line: u64,
    },
    /// A new entry is too long to be read back.
    #[error(
        "an entry of {bytes} bytes is over the limit of {} MiB; store its content elsewhere",
        MAX_LINE_BYTES >> 20
    )]
    #[non_exhaustive]
    EntryTooLong {
        /// The length of the entry's line, in bytes.
        bytes: u64,
    },
    /// A new entry is nested too deeply to be read back.
    #[error("an entry is nested more than {MAX_DEPTH} levels deep; store that part as a string")]
    EntryTooDeep,
    /// A new entry has an empty id.
    #[error("an entry's id cannot be empty; leave it out to have one made")]
    EmptyId,
    /// No entry has the id that was asked for.
    #[error("the transcript has no entry {:?}", .0.as_str())]
    UnknownEntry(EntryId),
    /// The text is not a valid [`PageCursor`](crate::PageCursor).
    #[error("not a page cursor; pass one from an earlier page unchanged")]
    InvalidCursor,
    /// The log is in an older, read-only version of the format.
    #[error("the transcript is in an old version of the format; migrate it before writing")]
    NeedsMigration,
    /// The branch is stale: the log has entries that it has not applied.
    #[error("the transcript has moved on since it was read; resume it again")]
    NeedsResume,
    /// The log was truncated or replaced while it was being read.
    #[error("the transcript changed at byte {offset} while it was being read; read it again")]
    #[non_exhaustive]
    Changed {
        /// The offset at which the bytes were not as expected.
        offset: u64,
    },
    /// A scan was stepped after its end, or without being fed what it had asked for.
    #[error("a scan was stepped out of turn; feed it what it asks for, and stop when it is done")]
    OutOfTurn,
}

/// A result with this crate's [`Error`](enum@Error).
pub(crate) type Result<T> = std::result::Result<T, Error>;
