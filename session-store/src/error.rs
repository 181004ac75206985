//! The crate's error type.

/// An error for input that this crate cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text of `sessions.json` is empty, cut short or not JSON.
    #[error(
        "the session store is damaged at line {line}, column {column}: {reason}; \
         mend it by hand, or salvage its whole rows with `turnkeep doctor --fix`"
    )]
    #[non_exhaustive]
    DamagedStore {
        /// The line of the damage, counted from 1.
        line: usize,
        /// The column of the damage in bytes, counted from 1.
        column: usize,
        /// A description of the damage.
        reason: String,
    },
    /// A row, or a value meant for one, is not JSON of the right shape.
    #[error("not usable in a session row: {reason}")]
    #[non_exhaustive]
    InvalidRow {
        /// The JSON codec's error message.
        reason: String,
    },
    /// A session id is not safe in a file name.
    #[error(
        "{id:?} is not a session id: use a UUID, or up to 128 letters, digits, `.`, `_` and `-` \
         that start with a letter or digit"
    )]
    #[non_exhaustive]
    InvalidSessionId {
        /// The id as given.
        id: String,
    },
    /// A name is not a valid agent id.
    #[error(
        "{name:?} is not an agent id: use up to 64 ASCII letters, digits, `_` and `-` that start \
         with a letter or digit"
    )]
    #[non_exhaustive]
    InvalidAgentId {
        /// The name as given.
        name: String,
    },
    /// An id or a key is too long to open a session with.
    #[error("the {what} has {bytes} bytes and may have {limit}; give a hash of it instead")]
    #[non_exhaustive]
    IdTooLong {
        /// The kind of id, such as `thread id`.
        what: &'static str,
        /// The id's length in UTF-8 bytes.
        bytes: usize,
        /// The maximum length in bytes.
        limit: usize,
    },
    /// The text is not a duration.
    #[error("{text:?} is not a duration: write it like `30d`, `1h30m` or `500ms`")]
    #[non_exhaustive]
    InvalidDuration {
        /// The text as given.
        text: String,
    },
    /// The text is not a size in bytes.
    #[error("{text:?} is not a size: write it like `4096`, `500mb` or `1.5gb`")]
    #[non_exhaustive]
    InvalidSize {
        /// The text as given.
        text: String,
    },
}
