//! Runs a scan over a log that is in memory.

use super::{Scan, ScanStep};
use crate::error::Error;
use crate::tree::Index;

impl<T> Scan<T> {
    /// Runs the scan to its end over the bytes of a whole log.
    ///
    /// # Errors
    ///
    /// Fails as [`step`](Self::step) does.
    pub fn run(self, log: &[u8]) -> Result<T, Error> {
        self.run_with(log, |never| match never {})
    }
}

impl<T, Y> Scan<T, Y> {
    /// Runs a streaming scan over the bytes of a whole log, passing each batch to `take`.
    ///
    /// # Errors
    ///
    /// Fails as [`step`](Self::step) does.
    pub fn run_with(mut self, log: &[u8], mut take: impl FnMut(Y)) -> Result<T, Error> {
        let len = log.len() as u64;
        let copy =
            |start: u64, end: u64| log[start.min(len) as usize..end.min(len) as usize].to_vec();
        loop {
            match self.step()? {
                ScanStep::Read(range) => self.feed(copy(range.start, range.end), len),
                ScanStep::ReadLast(count) => self.feed(copy(len.saturating_sub(count), len), len),
                ScanStep::Index => self.feed_index(Index::build().run(log)?.into()),
                ScanStep::Yield(batch) => take(batch),
                ScanStep::Done(value) => return Ok(value),
            }
        }
    }
}
