//! Positions, chunks and listings of logs.

use std::time::SystemTime;

/// The end of a log at one moment. Equal positions of one log mean that it has not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    generation: u64,
    len: u64,
    mark: u64,
}

impl Position {
    /// Creates the end position of a log of `len` bytes. A log gets a new `generation` each time it
    /// is replaced.
    pub fn new(generation: u64, len: u64) -> Self {
        Self { generation, len, mark: 0 }
    }

    /// Sets a check value, for a backend whose logs other programs can rewrite in place.
    #[must_use]
    pub fn with_mark(self, mark: u64) -> Self {
        Self { mark, ..self }
    }

    /// Returns the number that tells this log from others that have had its name. Generations have
    /// no order.
    pub fn generation(self) -> u64 {
        self.generation
    }

    /// Returns the length of the log in bytes.
    pub fn len(self) -> u64 {
        self.len
    }

    /// Returns whether the log has no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Returns the backend's check value, or 0.
    pub fn mark(self) -> u64 {
        self.mark
    }

    /// Returns whether this position has the generation of `earlier` and is no shorter.
    pub fn extends(self, earlier: Self) -> bool {
        self.generation == earlier.generation && self.len >= earlier.len
    }
}

/// Some bytes of a log, and where the log ended when they were read.
#[derive(Clone, PartialEq, Eq)]
pub struct Chunk {
    offset: u64,
    bytes: Vec<u8>,
    end: Position,
}

impl Chunk {
    /// Creates a chunk of the `bytes` that start at `offset` in a log that ends at `end`.
    pub fn new(offset: u64, bytes: Vec<u8>, end: Position) -> Self {
        Self { offset, bytes, end }
    }

    /// Returns the offset in the log at which the bytes start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns the bytes that were read.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Converts the chunk into its bytes, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Returns the end of the whole log.
    pub fn end(&self) -> Position {
        self.end
    }
}

// The bytes are what people said, which must stay out of the host's logs.
impl std::fmt::Debug for Chunk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Chunk")
            .field("offset", &self.offset)
            .field("len", &self.bytes.len())
            .field("end", &self.end)
            .finish()
    }
}

/// The metadata of one log in an agent's listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogInfo {
    name: String,
    size: u64,
    modified: SystemTime,
    locked: bool,
}

impl LogInfo {
    /// Creates the metadata of an unlocked log.
    pub fn new(name: impl Into<String>, size: u64, modified: SystemTime) -> Self {
        Self { name: name.into(), size, modified, locked: false }
    }

    /// Sets whether a writer has locked the log.
    #[must_use]
    pub fn with_locked(self, locked: bool) -> Self {
        Self { locked, ..self }
    }

    /// Returns the log's name, with `/` between folders.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the log's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns when the log was last written.
    pub fn modified(&self) -> SystemTime {
        self.modified
    }

    /// Returns whether a writer has locked the log.
    pub fn is_locked(&self) -> bool {
        self.locked
    }
}
