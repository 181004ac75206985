//! Token usage, as providers report it.

use std::iter::Sum;
use std::ops::Add;

use serde_json::{Map, Value, json};

/// A cost is held in billionths, so that sums are exact.
const COST_UNITS: f64 = 1e9;

/// The token usage that a provider reported for one model call, or the sum for several.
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
    reasoning: u64,
    cost: u64,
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

    /// Sets how many of the output tokens were reasoning.
    #[must_use]
    pub fn with_reasoning(self, reasoning: u64) -> Self {
        Self { reasoning, ..self }
    }

    /// Sets the price of the call. The providers that state one do so in US dollars.
    #[must_use]
    pub fn with_cost(self, cost: f64) -> Self {
        Self { cost: (cost * COST_UNITS).round() as u64, ..self }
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

    /// Returns how many of the output tokens were reasoning, or zero if the provider did not say.
    pub fn reasoning(self) -> u64 {
        self.reasoning
    }

    /// Returns the price, if the provider or the host stated one. turnkeep knows no prices itself.
    pub fn cost(self) -> Option<f64> {
        (self.cost > 0).then(|| self.cost as f64 / COST_UNITS)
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

    /// Returns the figures that add up over calls.
    pub(crate) fn to_counts(self) -> [u64; 6] {
        [self.input, self.output, self.cache_read, self.cache_write, self.reasoning, self.cost]
    }

    pub(crate) fn from_counts(counts: [u64; 6]) -> Self {
        let [input, output, cache_read, cache_write, reasoning, cost] = counts;
        Self { input, output, cache_read, cache_write, reasoning, cost, stated_total: 0 }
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
            reasoning: count(&["reasoningTokens", "reasoning_tokens"]),
            cost: 0,
        }
        .with_cost(stored.get("cost").and_then(|cost| cost["total"].as_f64()).unwrap_or_default())
    }

    /// Returns the stored form, whose required cost is zero where it is unknown.
    pub(super) fn to_stored(self) -> Value {
        let mut stored = json!({
            "input": self.input,
            "output": self.output,
            "cacheRead": self.cache_read,
            "cacheWrite": self.cache_write,
            "totalTokens": self.total(),
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0},
        });
        if let Some(cost) = self.cost() {
            stored["cost"]["total"] = cost.into();
        }
        if self.reasoning > 0 {
            stored["reasoningTokens"] = self.reasoning.into();
        }
        stored
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (ours, theirs) = (self.to_counts(), other.to_counts());
        Self::from_counts(std::array::from_fn(|index| ours[index].saturating_add(theirs[index])))
    }
}

impl Sum for Usage {
    fn sum<Calls: Iterator<Item = Self>>(calls: Calls) -> Self {
        calls.fold(Self::default(), Add::add)
    }
}
