use crate::format::MAX_LINE_BYTES;
use crate::message::EntryId;
use crate::message::decode::MAX_DEPTH;

/// Why a transcript could not be read or written. The caller knows the file, and adds its name.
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
        /// Counted from 1.
        line: u64,
    },
    /// The ids alone are more than an index can hold.
    #[error("the entry ids up to line {line} are over the limit of 2 GiB; split the file there")]
    #[non_exhaustive]
    TooManyEntries {
        /// Counted from 1.
        line: u64,
    },
    /// A new entry would make a line that cannot be read back.
    #[error(
        "an entry of {bytes} bytes is over the limit of {} MiB; store its content elsewhere",
        MAX_LINE_BYTES >> 20
    )]
    #[non_exhaustive]
    EntryTooLong {
        /// The length of its line.
        bytes: u64,
    },
    /// A new entry is nested too deeply to be read back.
    #[error("an entry is nested more than {MAX_DEPTH} levels deep; store that part as a string")]
    EntryTooDeep,
    /// A draft was given the empty id.
    #[error("an entry's id cannot be empty; leave it out to have one made")]
    EmptyId,
    /// No entry has the id that was asked for.
    #[error("the transcript has no entry {:?}", .0.as_str())]
    UnknownEntry(EntryId),
    /// The text is not one that a [`PageCursor`](crate::PageCursor) printed.
    #[error("not a page cursor; pass one from an earlier page unchanged")]
    InvalidCursor,
    /// The log is in an older version of the format, which is only read.
    #[error("the transcript is in an old version of the format; migrate it before writing")]
    NeedsMigration,
    /// The log holds something that the branch has not taken in.
    #[error("the transcript has moved on since it was read; resume it again")]
    NeedsResume,
    /// The log was cut or replaced while it was being read.
    #[error("the transcript changed at byte {offset} while it was being read; read it again")]
    #[non_exhaustive]
    Changed {
        /// Where the bytes were not as expected.
        offset: u64,
    },
    /// A scan was stepped after its end, or without being fed what it had asked for.
    #[error("a scan was stepped out of turn; feed it what it asks for, and stop when it is done")]
    OutOfTurn,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
