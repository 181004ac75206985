//! The settings of tool-result pruning.

use std::time::Duration;

use turnkeep_transcript::internal::is_space;

use crate::measure::folded;

const DEFAULT_PLACEHOLDER: &str = "[Old tool result content cleared]";

/// The rule by which old tool results are pruned, and the models that it applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PruningMode {
    /// No model is pruned. Old images are still removed, and oversized results truncated.
    #[default]
    Off,
    /// As [`AllModels`](Self::AllModels), for models whose cache is known to expire, such as Claude.
    EligibleModels,
    /// Results are trimmed and cleared by their share of the window, once the cache has expired. A
    /// config file calls this `cache-ttl`.
    AllModels,
    /// All results but the newest ten, and the long arguments of their calls, are masked whenever
    /// that saves more than rewriting the cache costs. Of the other settings, only the TTL, the
    /// [price ratio](PruningSettings::with_cache_price_ratio) and the lists of tools apply.
    Cost,
}

/// The settings for when and how far tool results are pruned. Setters clamp out-of-range values.
///
/// ```
/// use std::time::Duration;
/// use turnkeep_pruning::{PruningMode, PruningSettings};
///
/// let settings = PruningSettings::default()
///     .with_mode(PruningMode::AllModels)
///     .with_ttl(Duration::from_secs(3600))
///     .with_denied_tools(["memory_*"])
///     .with_hard_clear_ratio(7.0);
/// assert_eq!(settings.hard_clear_ratio(), 1.0);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PruningSettings {
    mode: PruningMode,
    ttl: Duration,
    cache_price_ratio: f64,
    keep_last_assistants: u64,
    min_prunable_tool_chars: u64,
    soft_trim_ratio: f64,
    hard_clear_ratio: f64,
    soft_trim_max_chars: u64,
    soft_trim_head_chars: u64,
    soft_trim_tail_chars: u64,
    hard_clear: bool,
    placeholder: String,
    allowed_tools: Vec<String>,
    denied_tools: Vec<String>,
    tool_result_max_chars: Option<u64>,
    pressure_ratio: Option<f64>,
    images_held_until_cold: bool,
    old_media_removed: bool,
    drop_thinking: bool,
}

impl Default for PruningSettings {
    fn default() -> Self {
        Self {
            mode: PruningMode::Off,
            ttl: Duration::from_secs(5 * 60),
            cache_price_ratio: 12.5,
            keep_last_assistants: 3,
            min_prunable_tool_chars: 50_000,
            soft_trim_ratio: 0.3,
            hard_clear_ratio: 0.5,
            soft_trim_max_chars: 4000,
            soft_trim_head_chars: 1500,
            soft_trim_tail_chars: 1500,
            hard_clear: true,
            placeholder: DEFAULT_PLACEHOLDER.to_owned(),
            allowed_tools: Vec::new(),
            denied_tools: Vec::new(),
            tool_result_max_chars: None,
            pressure_ratio: None,
            images_held_until_cold: false,
            old_media_removed: false,
            drop_thinking: false,
        }
    }
}

impl PruningSettings {
    /// Sets the rule for pruning. It is off by default.
    #[must_use]
    pub fn with_mode(self, mode: PruningMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets the TTL of the provider's prompt cache. The default is 5 minutes; zero never prunes by
    /// the clock.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl, ..self }
    }

    /// Sets the price of writing a token to the cache, divided by that of reading it. The default is
    /// 12.5, as for Anthropic's five-minute cache. With 0, every request masks what has grown old.
    #[must_use]
    pub fn with_cache_price_ratio(self, ratio: f64) -> Self {
        let ratio =
            if ratio.is_nan() { self.cache_price_ratio } else { ratio.clamp(0.0, f64::MAX) };
        Self { cache_price_ratio: ratio, ..self }
    }

    /// Sets how many of the latest replies keep their tool results whole. The default is 3.
    #[must_use]
    pub fn with_keep_last_assistants(self, keep_last_assistants: u64) -> Self {
        Self { keep_last_assistants, ..self }
    }

    /// Sets the size that old results must reach together before any is cleared.
    /// The default is 50,000.
    #[must_use]
    pub fn with_min_prunable_tool_chars(self, min_prunable_tool_chars: u64) -> Self {
        Self { min_prunable_tool_chars, ..self }
    }

    /// Sets the share of the window from which old results are trimmed. The default is 0.3.
    #[must_use]
    pub fn with_soft_trim_ratio(self, soft_trim_ratio: f64) -> Self {
        Self { soft_trim_ratio: share(soft_trim_ratio).unwrap_or(self.soft_trim_ratio), ..self }
    }

    /// Sets the share of the window from which old results are cleared. The default is 0.5.
    #[must_use]
    pub fn with_hard_clear_ratio(self, hard_clear_ratio: f64) -> Self {
        Self { hard_clear_ratio: share(hard_clear_ratio).unwrap_or(self.hard_clear_ratio), ..self }
    }

    /// Sets the length above which an old result is trimmed. The default is 4,000.
    #[must_use]
    pub fn with_soft_trim_max_chars(self, soft_trim_max_chars: u64) -> Self {
        Self { soft_trim_max_chars, ..self }
    }

    /// Sets how much of a trimmed result's beginning is kept. The default is 1,500.
    #[must_use]
    pub fn with_soft_trim_head_chars(self, soft_trim_head_chars: u64) -> Self {
        Self { soft_trim_head_chars, ..self }
    }

    /// Sets how much of a trimmed result's end is kept. The default is 1,500.
    #[must_use]
    pub fn with_soft_trim_tail_chars(self, soft_trim_tail_chars: u64) -> Self {
        Self { soft_trim_tail_chars, ..self }
    }

    /// Sets whether old results may be cleared. They may by default.
    #[must_use]
    pub fn with_hard_clear(self, hard_clear: bool) -> Self {
        Self { hard_clear, ..self }
    }

    /// Sets whether images and files leave the prompt after three turns even with pruning off, as in
    /// OpenClaw. By default they then stay until the prompt is two thirds of the way to a compaction.
    #[must_use]
    pub fn with_old_media_removed(self, old_media_removed: bool) -> Self {
        Self { old_media_removed, ..self }
    }

    /// Sets whether old images and files are removed only once the cache has expired.
    #[must_use]
    pub fn with_images_held_until_cold(self, images_held_until_cold: bool) -> Self {
        Self { images_held_until_cold, ..self }
    }

    /// Sets whether the host sends only the latest reasoning, so that the rest does not count.
    /// By default all counts.
    #[must_use]
    pub fn with_drop_thinking(self, drop_thinking: bool) -> Self {
        Self { drop_thinking, ..self }
    }

    /// Sets the placeholder for a cleared result. A blank one means the default.
    #[must_use]
    pub fn with_placeholder(self, placeholder: impl AsRef<str>) -> Self {
        let placeholder = match placeholder.as_ref().trim_matches(is_space) {
            "" => DEFAULT_PLACEHOLDER,
            text => text,
        };
        Self { placeholder: placeholder.to_owned(), ..self }
    }

    /// Sets the patterns of the only tools whose results are pruned. A pattern matches a whole name
    /// in any case, and `*` stands for any text.
    #[must_use]
    pub fn with_allowed_tools(self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { allowed_tools: folded_patterns(patterns), ..self }
    }

    /// Sets the patterns of the tools whose results are never pruned, even if they are allowed.
    #[must_use]
    pub fn with_denied_tools(self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { denied_tools: folded_patterns(patterns), ..self }
    }

    /// Sets the longest text that any result may show. With 0 it follows the window.
    #[must_use]
    pub fn with_tool_result_max_chars(self, max_chars: u64) -> Self {
        Self { tool_result_max_chars: Some(max_chars).filter(|&chars| chars > 0), ..self }
    }

    /// Sets the share of the window from which pruning runs in batches, even with a warm cache.
    #[must_use]
    pub fn with_pressure_ratio(self, ratio: f64) -> Self {
        Self { pressure_ratio: share(ratio).or(self.pressure_ratio), ..self }
    }

    /// Returns the rule for pruning.
    pub fn mode(&self) -> PruningMode {
        self.mode
    }

    /// Returns the TTL of the provider's prompt cache.
    pub fn ttl(&self) -> Duration {
        self.ttl
    }

    /// Returns the price of writing a token to the cache, divided by that of reading it.
    pub fn cache_price_ratio(&self) -> f64 {
        self.cache_price_ratio
    }

    /// Returns how many of the latest replies keep their tool results whole.
    pub fn keep_last_assistants(&self) -> u64 {
        self.keep_last_assistants
    }

    /// Returns the size that old results must reach together before any is cleared.
    pub fn min_prunable_tool_chars(&self) -> u64 {
        self.min_prunable_tool_chars
    }

    /// Returns the share of the window from which old results are trimmed.
    pub fn soft_trim_ratio(&self) -> f64 {
        self.soft_trim_ratio
    }

    /// Returns the share of the window from which old results are cleared.
    pub fn hard_clear_ratio(&self) -> f64 {
        self.hard_clear_ratio
    }

    /// Returns the length above which an old result is trimmed.
    pub fn soft_trim_max_chars(&self) -> u64 {
        self.soft_trim_max_chars
    }

    /// Returns how much of a trimmed result's beginning is kept.
    pub fn soft_trim_head_chars(&self) -> u64 {
        self.soft_trim_head_chars
    }

    /// Returns how much of a trimmed result's end is kept.
    pub fn soft_trim_tail_chars(&self) -> u64 {
        self.soft_trim_tail_chars
    }

    /// Returns whether old results may be cleared.
    pub fn hard_clear(&self) -> bool {
        self.hard_clear
    }

    /// Returns whether images and files leave the prompt after three turns although there is room.
    pub fn old_media_removed(&self) -> bool {
        self.old_media_removed || self.images_held_until_cold || self.mode != PruningMode::Off
    }

    /// Returns whether old images stay until the cache has expired.
    pub fn images_held_until_cold(&self) -> bool {
        self.images_held_until_cold
    }

    /// Returns whether the host sends only the latest reasoning, so that the rest does not count.
    pub fn drop_thinking(&self) -> bool {
        self.drop_thinking
    }

    /// Returns the placeholder for a cleared result.
    pub fn placeholder(&self) -> &str {
        &self.placeholder
    }

    /// Returns the patterns of the tools that are pruned. An empty list means all.
    pub fn allowed_tools(&self) -> &[String] {
        &self.allowed_tools
    }

    /// Returns the patterns of the tools that are never pruned.
    pub fn denied_tools(&self) -> &[String] {
        &self.denied_tools
    }

    /// Returns the longest text that any result may show, if that was set.
    pub fn tool_result_max_chars(&self) -> Option<u64> {
        self.tool_result_max_chars
    }

    /// Returns the share of the window from which pruning runs even with a warm cache, if set.
    pub fn pressure_ratio(&self) -> Option<f64> {
        self.pressure_ratio
    }

    pub(crate) fn prunes_tool(&self, name: &str) -> bool {
        if self.denied_tools.is_empty() && self.allowed_tools.is_empty() {
            return true;
        }
        let name = folded(name);
        let is_listed = |patterns: &[String]| patterns.iter().any(|each| matches(each, &name));
        !is_listed(&self.denied_tools)
            && (self.allowed_tools.is_empty() || is_listed(&self.allowed_tools))
    }
}

fn share(ratio: f64) -> Option<f64> {
    (!ratio.is_nan()).then(|| ratio.clamp(0.0, 1.0))
}

fn folded_patterns(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let patterns = patterns.into_iter().map(|pattern| folded(pattern.as_ref()));
    patterns.filter(|pattern| !pattern.is_empty()).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = name.strip_prefix(start).and_then(|name| name.strip_suffix(end)) else {
        return false;
    };
    middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}
