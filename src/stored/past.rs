use std::collections::VecDeque;

use turnkeep_transcript::{Entry, Item, walk};

use super::Log;
use super::log::{Next, Reading};
use crate::Error;

/// Streams all that a conversation has said, oldest first, through the files that its successors
/// replaced. A file that retention has removed reads as empty.
#[derive(Debug)]
pub(crate) struct Past(VecDeque<Reading<(), Vec<Entry>>>);

impl Past {
    pub(crate) fn new(live: &Log, predecessors: &[String]) -> Self {
        let logs = predecessors.iter().map(|name| live.sibling(name)).chain([live.clone()]);
        Self(logs.map(|log| log.reading(walk())).collect())
    }

    pub(crate) async fn next_batch(&mut self) -> Result<Option<Vec<Item>>, Error> {
        while let Some(reading) = self.0.front_mut() {
            match reading.next().await? {
                Next::Batch(entries) => {
                    return Ok(Some(entries.iter().filter_map(Entry::item).collect()));
                }
                Next::Done(()) => drop(self.0.pop_front()),
            }
        }
        Ok(None)
    }
}
