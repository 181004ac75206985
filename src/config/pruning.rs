//! The keys under `agents.defaults.contextPruning`.

use serde::Deserialize;
use turnkeep_pruning::{PruningMode, PruningSettings};

use super::value::{Apply, Count, Minutes, PriceRatio, Ratio};

/// The `contextPruning` object of a config file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct WrittenPruning {
    pub(super) mode: Option<Mode>,
    pub(super) ttl: Option<Minutes>,
    keep_last_assistants: Option<Count>,
    min_prunable_tool_chars: Option<Count>,
    soft_trim_ratio: Option<Ratio>,
    hard_clear_ratio: Option<Ratio>,
    soft_trim: SoftTrim,
    hard_clear: HardClear,
    tools: Tools,
    cache_price_ratio: Option<PriceRatio>,
    pressure_ratio: Option<Ratio>,
    hold_images_until_cold: Option<bool>,
    remove_old_media: Option<bool>,
    drop_thinking: Option<bool>,
}

/// The values of `contextPruning.mode`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Mode {
    Off,
    CacheTtl,
    Cost,
}

/// The `contextPruning.softTrim` object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct SoftTrim {
    max_chars: Option<Count>,
    head_chars: Option<Count>,
    tail_chars: Option<Count>,
}

/// The `contextPruning.hardClear` object.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct HardClear {
    enabled: Option<bool>,
    placeholder: Option<String>,
}

/// The `contextPruning.tools` object.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Tools {
    allow: Vec<String>,
    deny: Vec<String>,
}

impl WrittenPruning {
    pub(super) fn settings(&self) -> PruningSettings {
        type Settings = PruningSettings;
        let count = |count: Option<Count>| count.map(|count| count.0);
        let ratio = |ratio: Option<Ratio>| ratio.map(|ratio| ratio.0);
        let mode = self.mode.map(|mode| match mode {
            Mode::Off => PruningMode::Off,
            Mode::CacheTtl => PruningMode::AllModels,
            Mode::Cost => PruningMode::Cost,
        });
        Settings::default()
            .apply(mode, Settings::with_mode)
            .apply(self.ttl.map(|ttl| ttl.0), Settings::with_ttl)
            .apply(count(self.keep_last_assistants), Settings::with_keep_last_assistants)
            .apply(count(self.min_prunable_tool_chars), Settings::with_min_prunable_tool_chars)
            .apply(ratio(self.soft_trim_ratio), Settings::with_soft_trim_ratio)
            .apply(ratio(self.hard_clear_ratio), Settings::with_hard_clear_ratio)
            .apply(count(self.soft_trim.max_chars), Settings::with_soft_trim_max_chars)
            .apply(count(self.soft_trim.head_chars), Settings::with_soft_trim_head_chars)
            .apply(count(self.soft_trim.tail_chars), Settings::with_soft_trim_tail_chars)
            .apply(self.hard_clear.enabled, Settings::with_hard_clear)
            .apply(self.hard_clear.placeholder.as_ref(), Settings::with_placeholder)
            .apply(self.cache_price_ratio.map(|ratio| ratio.0), Settings::with_cache_price_ratio)
            .apply(ratio(self.pressure_ratio), Settings::with_pressure_ratio)
            .apply(self.remove_old_media, Settings::with_old_media_removed)
            .apply(self.hold_images_until_cold, Settings::with_images_held_until_cold)
            .apply(self.drop_thinking, Settings::with_drop_thinking)
            .with_allowed_tools(&self.tools.allow)
            .with_denied_tools(&self.tools.deny)
    }
}
