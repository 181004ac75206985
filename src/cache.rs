//! A least-recently-used cache with a limit in bytes.

use std::fmt;
use std::hash::Hash;

use lru::LruCache;
use parking_lot::Mutex;

/// The cost of an entry beyond its contents, so that many empty ones are bounded too.
const ENTRY_OVERHEAD_BYTES: u64 = 1024;

/// A least-recently-used cache with a limit in bytes.
pub(crate) struct Cache<Key, Value> {
    max_bytes: u64,
    contents: Mutex<Contents<Key, Value>>,
}

/// The cache's entries, each with its size, and their total size.
struct Contents<Key, Value> {
    entries: LruCache<Key, (Value, u64)>,
    bytes: u64,
}

impl<Key: Hash + Eq, Value> Cache<Key, Value> {
    pub(crate) fn new(max_bytes: u64) -> Self {
        let contents = Contents { entries: LruCache::unbounded(), bytes: 0 };
        Self { max_bytes, contents: Mutex::new(contents) }
    }

    pub(crate) fn take(&self, key: &Key) -> Option<Value> {
        self.contents.lock().remove(key)
    }

    /// Inserts a value. One that is larger than the whole cache is dropped, and evicts nothing.
    pub(crate) fn put(&self, key: Key, value: Value, bytes: u64) {
        self.contents.lock().insert(key, value, bytes, self.max_bytes);
    }

    /// Returns the value under `key`, inserting the default first, so concurrent callers share one.
    pub(crate) fn share(&self, key: Key) -> Value
    where
        Value: Clone + Default,
    {
        let mut contents = self.contents.lock();
        if let Some((value, _)) = contents.entries.get(&key) {
            return value.clone();
        }
        let value = Value::default();
        contents.insert(key, value.clone(), 0, self.max_bytes);
        value
    }
}

impl<Key: Hash + Eq, Value> Contents<Key, Value> {
    fn remove(&mut self, key: &Key) -> Option<Value> {
        let (value, bytes) = self.entries.pop(key)?;
        self.bytes -= bytes;
        Some(value)
    }

    fn insert(&mut self, key: Key, value: Value, bytes: u64, max_bytes: u64) {
        self.remove(&key);
        let bytes = bytes.saturating_add(ENTRY_OVERHEAD_BYTES);
        let Some(room_for_others) = max_bytes.checked_sub(bytes) else { return };
        while self.bytes > room_for_others
            && let Some((_, (_, evicted))) = self.entries.pop_lru()
        {
            self.bytes -= evicted;
        }
        self.bytes += bytes;
        self.entries.put(key, (value, bytes));
    }
}

impl<Key, Value> fmt::Debug for Cache<Key, Value> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Cache({} of {} bytes)", self.contents.lock().bytes, self.max_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() {
        let cache = Cache::new(3 * ENTRY_OVERHEAD_BYTES);
        for key in ["a", "b", "c"] {
            cache.put(key, 1, 0);
        }
        assert_eq!(cache.share("a"), 1);
        cache.put("d", 1, 0);
        assert_eq!(
            ["a", "b", "c", "d"].map(|key| cache.take(&key).is_some()),
            [true, false, true, true]
        );
    }

    #[test]
    fn a_value_larger_than_the_cache_evicts_nothing() {
        let cache = Cache::new(2 * ENTRY_OVERHEAD_BYTES);
        cache.put("small", 1, 0);
        cache.put("huge", 2, u64::MAX);
        assert_eq!((cache.take(&"small"), cache.take(&"huge")), (Some(1), None));
    }
}
