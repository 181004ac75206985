//! Streams a conversation's successive transcripts as one.

use std::collections::VecDeque;
use std::sync::Arc;

use turnkeep_transcript::internal::merge;
use turnkeep_transcript::{Header, Index, find_header};

use super::Log;
use super::log::{Next, Reading};
use crate::Error;

/// The bytes of one transcript that has every entry of some logs, under the header of the last.
#[derive(Debug)]
pub(crate) struct Merge {
    logs: VecDeque<Log>,
    header: Option<Header>,
    /// The indexes of the logs that have been begun.
    earlier: Vec<Arc<Index>>,
    reading: Option<Reading<(), Vec<u8>>>,
}

impl Merge {
    /// Prepares to merge `logs`, oldest first. One that retention has removed reads as empty.
    pub(crate) async fn new(logs: Vec<Log>) -> Result<Self, Error> {
        let header = match logs.last() {
            Some(last) => last.run(find_header()).await?,
            None => None,
        };
        Ok(Self { logs: logs.into(), header, earlier: Vec::new(), reading: None })
    }

    pub(crate) async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            if let Some(reading) = &mut self.reading {
                match reading.next().await? {
                    Next::Batch(bytes) => return Ok(Some(bytes)),
                    Next::Done(()) => self.reading = None,
                }
            }
            let Some(log) = self.logs.front() else { return Ok(None) };
            if let (Some(_), index) = log.index().await? {
                self.reading = Some(log.reading(merge(self.earlier.clone(), self.header.clone())));
                self.earlier.push(index);
            }
            self.logs.pop_front();
        }
    }
}
