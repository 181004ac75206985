//! A simulated prefix cache, which bills prompts.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::time::{Duration, SystemTime};

use turnkeep::Message;
use turnkeep::pruning::Estimator;

const CACHE_LIFE: Duration = Duration::from_secs(300);
const WRITE_PRICE: f64 = 1.25;
const READ_PRICE: f64 = 0.1;

/// A provider's cache, in which every prefix lives for a while after its last use.
#[derive(Default)]
pub(crate) struct PrefixCache {
    used_at: HashMap<u64, SystemTime>,
    pub(crate) billed: f64,
    pub(crate) sent: u64,
    pub(crate) requests: u64,
    /// Requests that found nothing in the cache.
    pub(crate) cold_requests: u64,
}

impl PrefixCache {
    pub(crate) fn bill(&mut self, prompt: &[Message], now: SystemTime) {
        let (mut prefix, mut is_cold) = (DefaultHasher::new(), true);
        for message in prompt {
            prefix.write_u64(message.fingerprint());
            let last_use = self.used_at.insert(prefix.finish(), now);
            let is_cached = last_use.is_some_and(|last_use| now < last_use + CACHE_LIFE);
            let tokens = Estimator::default().message(message);
            self.billed += tokens as f64 * if is_cached { READ_PRICE } else { WRITE_PRICE };
            self.sent += tokens;
            is_cold &= !is_cached;
        }
        self.requests += 1;
        self.cold_requests += u64::from(is_cold);
    }
}
