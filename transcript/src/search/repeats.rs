//! Deduplicates the entries that successor logs copy.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use crate::Item;

/// A successor repeats only the end of the file before it, so recent entries are enough.
const REMEMBERED_ENTRIES: usize = 1 << 16;

/// A bounded set of recent entries, for skipping those that a successor log copied.
#[derive(Debug, Default)]
pub struct Repeats {
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl Repeats {
    /// Returns whether the item has not been seen lately, and remembers it.
    pub fn is_new(&mut self, item: &Item) -> bool {
        if self.recent.len() >= REMEMBERED_ENTRIES {
            self.older = std::mem::take(&mut self.recent);
        }
        let identity = identity(item);
        self.recent.insert(identity) && !self.older.contains(&identity)
    }
}

/// Hashes an item's id, time and role, since an id alone is unique only within one file.
pub(super) fn identity(item: &Item) -> u64 {
    let mut hasher = Xxh3Default::new();
    (item.entry_id(), item.message().timestamp(), item.message().role()).hash(&mut hasher);
    hasher.finish()
}
