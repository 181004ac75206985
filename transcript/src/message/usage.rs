//! Token usage, as providers report it.

use serde_json::{Map, Value, json};

/// The token usage that a provider reported for one model call.
///
/// ```
/// let usage = turnkeep_transcript::Usage::new(900, 40).with_cache_read(200);
/// assert_eq!((usage.prompt(), usage.total()), (1100, 1140));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    stated_total: u64,
}

impl Usage {
    /// Creates a usage record, where `input` excludes tokens read from or written to the cache.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Sets the prompt tokens read from the provider's cache.
    #[must_use]
    pub fn with_cache_read(self, cache_read: u64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the prompt tokens written to the provider's cache.
    #[must_use]
    pub fn with_cache_write(self, cache_write: u64) -> Self {
        Self { cache_write, ..self }
    }

    /// Sets a total that the provider stated itself, which is taken for the size of the context.
    #[must_use]
    pub fn with_total(self, stated_total: u64) -> Self {
        Self { stated_total, ..self }
    }

    /// Returns the uncached prompt tokens.
    pub fn input(self) -> u64 {
        self.input
    }

    /// Returns the tokens of the reply, reasoning included.
    pub fn output(self) -> u64 {
        self.output
    }

    /// Returns the prompt tokens read from the cache.
    pub fn cache_read(self) -> u64 {
        self.cache_read
    }

    /// Returns the prompt tokens written to the cache.
    pub fn cache_write(self) -> u64 {
        self.cache_write
    }

    /// Returns all prompt tokens, cached and uncached.
    pub fn prompt(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// Returns the size of the context with the reply in it. Zero means unknown.
    ///
    /// It is the stated total, or else the prompt and the reply together. Where a provider called its
    /// model several times for one reply, this is the last call's size, and the other counts are sums.
    pub fn total(self) -> u64 {
        match self.stated_total {
            0 => self.prompt().saturating_add(self.output),
            stated => stated,
        }
    }

    pub(super) fn from_stored(stored: &Map<String, Value>) -> Self {
        let count = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| stored.get(*name)?.as_f64())
                .map_or(0, |count| count as u64)
        };
        Self {
            input: count(&[
                "input",
                "inputTokens",
                "input_tokens",
                "promptTokens",
                "prompt_tokens",
            ]),
            output: count(&[
                "output",
                "outputTokens",
                "output_tokens",
                "completionTokens",
                "completion_tokens",
            ]),
            cache_read: count(&["cacheRead", "cache_read", "cache_read_input_tokens"]),
            cache_write: count(&["cacheWrite", "cache_write", "cache_creation_input_tokens"]),
            stated_total: count(&["totalTokens", "total_tokens", "total"]),
        }
    }

    /// Returns the stored form, whose required cost is zero since only the host knows prices.
    pub(super) fn to_stored(self) -> Value {
        json!({
            "input": self.input,
            "output": self.output,
            "cacheRead": self.cache_read,
            "cacheWrite": self.cache_write,
            "totalTokens": self.total(),
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0},
        })
    }
}
