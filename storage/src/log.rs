//! What a backend says about its logs.

use std::time::SystemTime;

/// The end of a log at one moment. Equal positions of one log mean that it has not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    generation: u64,
    len: u64,
    mark: u64,
}

impl Position {
    /// The end of a log of `len` bytes. A log gets a new `generation` each time it is replaced.
    pub fn new(generation: u64, len: u64) -> Self {
        Self { generation, len, mark: 0 }
    }

    /// Adds a check value, for a backend whose logs other programs can rewrite in place.
    #[must_use]
    pub fn with_mark(self, mark: u64) -> Self {
        Self { mark, ..self }
    }

    /// Tells this log from others that have had its name. Generations have no order.
    pub fn generation(self) -> u64 {
        self.generation
    }

    /// The length of the log in bytes.
    pub fn len(self) -> u64 {
        self.len
    }

    /// Whether the log has no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The backend's check value, or 0.
    pub fn mark(self) -> u64 {
        self.mark
    }

    /// Whether this is the generation of `earlier`, and no shorter.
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
    /// The `bytes` that start at `offset` in a log that ends at `end`.
    pub fn new(offset: u64, bytes: Vec<u8>, end: Position) -> Self {
        Self { offset, bytes, end }
    }

    /// Where in the log the bytes start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The end of the whole log.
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

/// One log in an agent's listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogInfo {
    name: String,
    size: u64,
    modified: SystemTime,
    locked: bool,
}

impl LogInfo {
    /// A log that nobody has locked.
    pub fn new(name: impl Into<String>, size: u64, modified: SystemTime) -> Self {
        Self { name: name.into(), size, modified, locked: false }
    }

    /// Says whether a writer has locked the log.
    #[must_use]
    pub fn with_locked(self, locked: bool) -> Self {
        Self { locked, ..self }
    }

    /// The log's name, with `/` between folders.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// When it was last written.
    pub fn modified(&self) -> SystemTime {
        self.modified
    }

    /// Whether a writer has locked it.
    pub fn is_locked(&self) -> bool {
        self.locked
    }
}
