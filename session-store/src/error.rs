/// Input that this crate cannot use.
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
        /// Counted from 1.
        line: usize,
        /// Counted from 1, in bytes.
        column: usize,
        /// What was found there.
        reason: String,
    },
    /// A row, or a value meant for one, is not JSON of the right shape.
    #[error("not usable in a session row: {reason}")]
    #[non_exhaustive]
    InvalidRow {
        /// What the JSON codec said.
        reason: String,
    },
    /// The id could not safely name a file.
    #[error(
        "{id:?} is not a session id: use a UUID, or up to 128 letters, digits, `.`, `_` and `-` \
         that start with a letter or digit"
    )]
    #[non_exhaustive]
    InvalidSessionId {
        /// The id as given.
        id: String,
    },
    /// The name is not usable as an agent's id as it stands.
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
        /// Which id it is, such as `thread id`.
        what: &'static str,
        /// Its length in UTF-8.
        bytes: usize,
        /// The most that it may have.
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
