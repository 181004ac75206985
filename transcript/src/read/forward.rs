//! Reads a log from front to back, a chunk of whole lines at a time.

use memchr::{memchr, memrchr};

use super::Log;
use crate::error::{Error, Result};
use crate::format::MAX_LINE_BYTES;

const MAX_CHUNK_PAGES: u64 = 512;

/// One line of a log, with its offset and number.
pub(crate) struct Line<'a> {
    /// Without the newline.
    pub(crate) bytes: &'a [u8],
    pub(crate) offset: u64,
    pub(crate) number: u64,
    /// The lines after it, as far as they have been read.
    pub(crate) following: &'a [u8],
}

/// A reader of a log's lines from front to back.
#[derive(Debug, Default)]
pub(crate) struct Forward {
    offset: u64,
    pub(super) line_count: u64,
    chunk_bytes: u64,
}

impl Forward {
    pub(crate) fn after(offset: u64, line_count: u64) -> Self {
        Self { offset, line_count, chunk_bytes: 0 }
    }

    /// Calls `visit` with each line of the next chunk. Returns false at the end of the log.
    pub(crate) async fn advance(
        &mut self,
        log: &mut Log,
        mut visit: impl FnMut(Line<'_>),
    ) -> Result<bool> {
        let chunk = self.read_lines(log).await?;
        let mut rest = chunk.as_slice();
        while !rest.is_empty() {
            let (bytes, following) = match memchr(b'\n', rest) {
                Some(end) => (&rest[..end], &rest[end + 1..]),
                None => (rest, &[][..]),
            };
            self.line_count += 1;
            visit(Line { bytes, offset: self.offset, number: self.line_count, following });
            self.offset += (rest.len() - following.len()) as u64;
            rest = following;
        }
        Ok(!chunk.is_empty())
    }

    /// Reads a chunk of whole lines. A cut line is read again with the next: cheaper than joining.
    async fn read_lines(&mut self, log: &mut Log) -> Result<Vec<u8>> {
        let len = log.len().await?;
        self.chunk_bytes = (self.chunk_bytes * 16).clamp(log.pages(1), log.pages(MAX_CHUNK_PAGES));
        let mut size = self.chunk_bytes;
        loop {
            let end = len.min(self.offset + size);
            let mut chunk = log.read(self.offset..end).await?;
            match memrchr(b'\n', &chunk) {
                None if chunk.len() as u64 > MAX_LINE_BYTES => {
                    return Err(Error::LineTooLong { line: self.line_count + 1 });
                }
                _ if end == len => return Ok(chunk),
                Some(newline) => {
                    chunk.truncate(newline + 1);
                    return Ok(chunk);
                }
                None => size = (size * 4).min(MAX_LINE_BYTES + 1),
            }
        }
    }
}
