//! A cache of finished requests, so that the retry of a failed compaction does not repeat them.

use std::collections::VecDeque;

use crate::carry::rules::RuleChange;

const MOST_ENTRIES: usize = 32;
const MOST_BYTES: usize = 512 * 1024;

/// The summary and rule changes that a chain of requests has produced so far.
#[derive(Clone, Debug, Default)]
pub(super) struct ChainProgress {
    pub(super) summary: String,
    pub(super) rule_changes: Vec<RuleChange>,
}

impl ChainProgress {
    fn bytes(&self) -> usize {
        self.summary.len() + self.rule_changes.iter().map(RuleChange::bytes).sum::<usize>()
    }
}

/// A cache of a session's newest summariser answers, keyed by the history that they cover.
///
/// Keep one for each session. After a failure or a timeout, the next attempt goes on from where
/// the last one stopped. It holds at most 32 answers and 512 KiB.
#[derive(Clone, Debug, Default)]
pub struct SummaryCache {
    /// Oldest first. An answer stands for all those before it in its chain.
    entries: VecDeque<Entry>,
}

/// One cached answer.
#[derive(Clone, Debug)]
struct Entry {
    key: u128,
    chain: usize,
    progress: ChainProgress,
}

impl SummaryCache {
    /// Returns the size of the cached answers in bytes.
    pub fn bytes_held(&self) -> u64 {
        self.entries.iter().map(|entry| entry.progress.bytes() as u64).sum()
    }

    /// Empties the cache. Call it once a compaction is stored.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub(super) fn get(&self, key: u128) -> Option<&ChainProgress> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.progress)
    }

    pub(super) fn put(&mut self, key: u128, chain: usize, progress: ChainProgress) {
        self.entries.push_back(Entry { key, chain, progress });
        while self.entries.len() > MOST_ENTRIES || self.bytes_held() > MOST_BYTES as u64 {
            // A long chain evicts its own early answers before another chain's last.
            let is_superseded = |index: &usize| {
                self.entries
                    .iter()
                    .skip(index + 1)
                    .any(|later| later.chain == self.entries[*index].chain)
            };
            let victim = (0..self.entries.len()).find(is_superseded).unwrap_or(0);
            self.entries.remove(victim);
        }
    }
}
