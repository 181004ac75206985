//! Streams a conversation's history across its successor transcripts.

use std::collections::VecDeque;

use turnkeep_transcript::{Entry, EntryId, Item, walk};

use super::Log;
use super::log::{Next, Reading};
use crate::Error;

/// A stream of a conversation's messages since its last reset, oldest first.
///
/// It goes through the files that successors replaced. One that retention has removed reads as
/// empty.
#[derive(Debug)]
pub(crate) struct Past {
    files: VecDeque<Reading<(), Vec<Entry>>>,
    /// The reset entry that the walk has yet to pass.
    reset: Option<EntryId>,
}

impl Past {
    pub(crate) async fn new(live: &Log, predecessors: &[String]) -> Result<Self, Error> {
        let logs = predecessors.iter().map(|name| live.sibling(name)).chain([live.clone()]);
        let mut past = Self { files: VecDeque::new(), reset: None };
        for log in logs {
            // A successor may copy a reset entry, so only one not seen before is a later reset.
            let reset = log.index().await?.1.last_reset();
            if reset.is_some() && reset != past.reset {
                past = Self { files: VecDeque::new(), reset };
            }
            past.files.push_back(log.reading(walk()));
        }
        Ok(past)
    }

    /// Creates a stream of all the messages of some logs, whatever reset entries they have.
    pub(crate) fn ignoring_resets(logs: impl IntoIterator<Item = Log>) -> Self {
        Self { files: logs.into_iter().map(|log| log.reading(walk())).collect(), reset: None }
    }

    pub(crate) async fn next_batch(&mut self) -> Result<Option<Vec<Item>>, Error> {
        while let Some(reading) = self.files.front_mut() {
            match reading.next().await? {
                Next::Batch(entries) => {
                    let since_reset = entries.iter().skip_while(|entry| {
                        self.reset.take_if(|reset| reset == entry.id());
                        self.reset.is_some()
                    });
                    return Ok(Some(since_reset.filter_map(Entry::item).collect()));
                }
                Next::Done(()) => drop(self.files.pop_front()),
            }
        }
        Ok(None)
    }
}
