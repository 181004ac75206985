//! A simulated prefix cache, which bills prompts.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::time::{Duration, SystemTime};

use turnkeep::Prompt;
use turnkeep::pruning::Estimator;

const CACHE_LIFE: Duration = Duration::from_secs(300);
const WRITE_PRICE: f64 = 1.25;
const READ_PRICE: f64 = 0.1;

/// A provider's cache, in which every prefix lives for a while after its last use.
#[derive(Default)]
pub(crate) struct PrefixCache {
    used_at: HashMap<u64, SystemTime>,
}

impl PrefixCache {
    /// Returns the price of a prompt, where an uncached token that is not written to the cache costs 1.
    pub(crate) fn bill(&mut self, prompt: &Prompt, now: SystemTime) -> f64 {
        let overhead = prompt.report().size().tool_tokens();
        let messages =
            prompt.messages().map(|each| (each.fingerprint(), Estimator::default().message(each)));
        let mut prefix = DefaultHasher::new();
        let price = |(hash, tokens): (u64, u64)| {
            prefix.write_u64(hash);
            let last_use = self.used_at.insert(prefix.finish(), now);
            let is_cached = last_use.is_some_and(|last_use| now < last_use + CACHE_LIFE);
            tokens as f64 * if is_cached { READ_PRICE } else { WRITE_PRICE }
        };
        [(0, overhead)].into_iter().chain(messages).map(price).sum()
    }
}
