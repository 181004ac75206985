//! Tracks when each model's prompt cache was last refreshed.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::measure::folded;

/// The last refresh time of each model's prompt cache, read from a transcript's `custom` entries.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use turnkeep_pruning::internal::CacheClock;
///
/// let end_of_turn = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
/// let data = CacheClock::entry_data("anthropic", "claude-opus-4-5", end_of_turn);
///
/// let mut clock = CacheClock::default();
/// clock.read(&data);
/// assert_eq!(clock.refreshed_at("Anthropic", "claude-opus-4-5"), Some(end_of_turn));
/// ```
#[derive(Clone, Debug, Default)]
pub struct CacheClock {
    by_provider_and_model: HashMap<(String, String), SystemTime>,
}

impl CacheClock {
    /// The type of the `custom` entry that ends a turn which refreshed the cache.
    pub const CUSTOM_TYPE: &str = "openclaw.cache-ttl";

    /// Returns the `data` of a [`CUSTOM_TYPE`](Self::CUSTOM_TYPE) entry.
    pub fn entry_data(provider: &str, model_id: &str, time: SystemTime) -> Value {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let timestamp = u64::try_from(millis).unwrap_or(u64::MAX);
        json!({"timestamp": timestamp, "provider": provider, "modelId": model_id})
    }

    /// Records the `data` of one entry, in file order. One without a usable time is ignored.
    pub fn read(&mut self, data: &Value) {
        let name = |field| folded(data[field].as_str().unwrap_or_default());
        if let Some(time) = data["timestamp"].as_f64().and_then(time_from_millis) {
            self.by_provider_and_model.insert((name("provider"), name("modelId")), time);
        }
    }

    /// Returns the model's last recorded cache refresh.
    pub fn refreshed_at(&self, provider: &str, model_id: &str) -> Option<SystemTime> {
        self.by_provider_and_model.get(&(folded(provider), folded(model_id))).copied()
    }
}

fn time_from_millis(millis: f64) -> Option<SystemTime> {
    let span = Duration::from_millis(millis.abs() as u64);
    if millis > 0.0 {
        UNIX_EPOCH.checked_add(span)
    } else if millis < 0.0 {
        UNIX_EPOCH.checked_sub(span)
    } else {
        None
    }
}
