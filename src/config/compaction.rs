//! The keys under `agents.defaults.compaction`.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use turnkeep_compaction::{CompactionMode, CompactionSettings, FlushSettings, IdentifierPolicy};

use super::value::{Apply, Bytes, Switch};

/// The `compaction` object of a config file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub(super) struct WrittenCompaction {
    enabled: Option<bool>,
    mode: Option<Mode>,
    provider: Option<String>,
    model: Option<String>,
    reserve_tokens: Option<u64>,
    reserve_tokens_floor: Option<u64>,
    keep_recent_tokens: Option<u64>,
    timeout_seconds: Option<NonZeroU64>,
    identifier_policy: Option<Identifiers>,
    identifier_instructions: Option<String>,
    custom_instructions: Option<String>,
    #[serde(deserialize_with = "recent_turns")]
    recent_turns_preserve: Option<u64>,
    quality_guard: QualityGuard,
    #[serde(deserialize_with = "history_share")]
    max_history_share: Option<f64>,
    mid_turn_precheck: Switch,
    truncate_after_compaction: Option<bool>,
    max_active_transcript_bytes: Option<Bytes>,
    notify_user: Option<bool>,
    post_compaction_sections: Vec<String>,
    extractive_fallback: Option<bool>,
    server_side: Option<bool>,
    memory_flush: MemoryFlush,
}

/// The values of `compaction.mode`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Default,
    Safeguard,
}

/// The values of `compaction.identifierPolicy`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Identifiers {
    Strict,
    Off,
    Custom,
}

/// The `compaction.qualityGuard` object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct QualityGuard {
    enabled: Option<bool>,
    max_retries: Option<u64>,
}

/// The `compaction.memoryFlush` object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct MemoryFlush {
    enabled: Option<bool>,
    soft_threshold_tokens: Option<u64>,
    force_flush_transcript_bytes: Option<Bytes>,
    prompt: Option<String>,
    system_prompt: Option<String>,
    model: Option<String>,
}

impl WrittenCompaction {
    pub(super) fn settings(&self, can_write_workspace: bool) -> CompactionSettings {
        type Settings = CompactionSettings;
        let mode = match self.mode {
            Some(Mode::Default) => CompactionMode::Default,
            Some(Mode::Safeguard) | None => CompactionMode::Safeguard,
        };
        let timeout = self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get()));
        let byte_guard = self.max_active_transcript_bytes.map(|bytes| bytes.0);
        Settings::default()
            .with_mode(mode)
            .apply(self.enabled, Settings::with_enabled)
            .apply(self.provider.as_ref(), Settings::with_provider)
            .apply(self.model.as_ref(), Settings::with_model)
            .apply(self.reserve_tokens, Settings::with_reserve_tokens)
            .apply(self.reserve_tokens_floor, Settings::with_reserve_tokens_floor)
            .apply(self.keep_recent_tokens, Settings::with_keep_recent_tokens)
            .apply(timeout, Settings::with_timeout)
            .with_identifier_policy(self.identifier_policy())
            .apply(self.custom_instructions.as_ref(), Settings::with_custom_instructions)
            .apply(self.recent_turns_preserve, Settings::with_recent_turns_preserve)
            .apply(self.quality_guard.enabled, Settings::with_quality_guard)
            .apply(self.quality_guard.max_retries, Settings::with_quality_retries)
            .apply(self.max_history_share, Settings::with_max_history_share)
            .apply(self.mid_turn_precheck.enabled, Settings::with_mid_turn_precheck)
            .apply(self.truncate_after_compaction, Settings::with_truncate_after_compaction)
            .apply(byte_guard, Settings::with_max_active_transcript_bytes)
            .apply(self.notify_user, Settings::with_notify_user)
            .with_post_compaction_sections(&self.post_compaction_sections)
            .apply(self.extractive_fallback, Settings::with_extractive_fallback)
            .apply(self.server_side, Settings::with_server_side)
            .with_memory_flush(self.memory_flush.settings(can_write_workspace))
    }

    fn identifier_policy(&self) -> IdentifierPolicy {
        match (&self.identifier_policy, &self.identifier_instructions) {
            (Some(Identifiers::Off), _) => IdentifierPolicy::Off,
            (Some(Identifiers::Custom), Some(text)) => IdentifierPolicy::Custom(text.clone()),
            _ => IdentifierPolicy::Strict,
        }
    }
}

impl MemoryFlush {
    fn settings(&self, can_write_workspace: bool) -> FlushSettings {
        let forced_at = self.force_flush_transcript_bytes.map(|bytes| bytes.0);
        FlushSettings::default()
            .with_enabled(can_write_workspace && self.enabled != Some(false))
            .apply(self.soft_threshold_tokens, FlushSettings::with_soft_threshold_tokens)
            .apply(forced_at, FlushSettings::with_force_transcript_bytes)
            .apply(self.prompt.as_ref(), FlushSettings::with_prompt)
            .apply(self.system_prompt.as_ref(), FlushSettings::with_system_prompt)
            .apply(self.model.as_ref(), FlushSettings::with_model)
    }
}

fn recent_turns<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    match Option::deserialize(input)? {
        Some(turns @ 13..) => Err(D::Error::custom(format!("{turns} is not from 0 to 12"))),
        turns => Ok(turns),
    }
}

fn history_share<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::deserialize(input)? {
        share @ (None | Some(0.1..=0.9)) => Ok(share),
        Some(share) => Err(D::Error::custom(format!("{share} is not from 0.1 to 0.9"))),
    }
}
