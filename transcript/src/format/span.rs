//! Byte ranges in a log.

/// A byte range in a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

impl Span {
    pub(crate) fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, len: bytes.len() as u64 }
    }

    pub(crate) fn end(self) -> u64 {
        self.offset + self.len
    }

    /// Returns this range out of a buffer that starts at offset `start` and contains it.
    pub(crate) fn within(self, buffer: &[u8], start: u64) -> &[u8] {
        &buffer[(self.offset - start) as usize..(self.end() - start) as usize]
    }
}
