//! The compaction settings that a host or its config file can choose.

use std::time::Duration;

use crate::text::non_blank;
use crate::trigger::flush_settings::FlushSettings;

const DEFAULT_RESERVE_TOKENS: u64 = 16_384;
const DEFAULT_RESERVE_FLOOR: u64 = 20_000;
const DEFAULT_KEEP_RECENT_TOKENS: u64 = 20_000;
const DEFAULT_HISTORY_SHARE: f64 = 0.5;

/// The settings for how and when a conversation is compacted.
///
/// Sizes are upper bounds: [`Budget`](crate::Budget) scales them down for a small window.
///
/// ```
/// use turnkeep_compaction::{CompactionMode, CompactionSettings};
///
/// let settings = CompactionSettings::default()
///     .with_mode(CompactionMode::Safeguard)
///     .with_keep_recent_tokens(8_000);
/// assert_eq!(settings.keep_recent_tokens(), 8_000);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CompactionSettings {
    enabled: bool,
    reserve_tokens: Option<u64>,
    reserve_tokens_floor: Option<u64>,
    keep_recent_tokens: Option<u64>,
    mode: CompactionMode,
    provider: Option<String>,
    model: Option<String>,
    timeout: Duration,
    identifier_policy: IdentifierPolicy,
    custom_instructions: Option<String>,
    recent_turns_preserve: u64,
    quality_guard: bool,
    quality_retries: u64,
    max_history_share: f64,
    mid_turn_precheck: bool,
    truncate_after_compaction: bool,
    max_active_transcript_bytes: u64,
    notify_user: bool,
    post_compaction_sections: Vec<String>,
    extractive_fallback: bool,
    server_side: bool,
    memory_flush: FlushSettings,
}

impl Default for CompactionSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            reserve_tokens: None,
            reserve_tokens_floor: None,
            keep_recent_tokens: None,
            mode: CompactionMode::Default,
            provider: None,
            model: None,
            timeout: Duration::from_secs(180),
            identifier_policy: IdentifierPolicy::Strict,
            custom_instructions: None,
            recent_turns_preserve: 3,
            quality_guard: true,
            quality_retries: 1,
            max_history_share: DEFAULT_HISTORY_SHARE,
            mid_turn_precheck: false,
            truncate_after_compaction: false,
            max_active_transcript_bytes: 0,
            notify_user: false,
            post_compaction_sections: Vec::new(),
            extractive_fallback: false,
            server_side: false,
            memory_flush: FlushSettings::default(),
        }
    }
}

impl CompactionSettings {
    /// Sets whether to compact after a turn that left the context over its threshold. On by
    /// default. Prompts that would not fit are recovered either way.
    #[must_use]
    pub fn with_enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// Returns whether to compact after a turn that left the context over its threshold.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// Sets the part of the window to keep free for a turn and its reply. By default it is
    /// 16,384, or a quarter of a smaller window.
    #[must_use]
    pub fn with_reserve_tokens(self, reserve_tokens: u64) -> Self {
        Self { reserve_tokens: Some(reserve_tokens), ..self }
    }

    /// Returns the part of the window to keep free for a turn and its reply.
    pub fn reserve_tokens(&self) -> u64 {
        self.reserve_tokens.unwrap_or(DEFAULT_RESERVE_TOKENS)
    }

    /// Sets the minimum reserve, which overrides a smaller one, or 0 for none. By default it is
    /// 20,000, or a quarter of a smaller window.
    #[must_use]
    pub fn with_reserve_tokens_floor(self, reserve_tokens_floor: u64) -> Self {
        Self { reserve_tokens_floor: Some(reserve_tokens_floor), ..self }
    }

    /// Returns the minimum reserve, which overrides a smaller one.
    pub fn reserve_tokens_floor(&self) -> u64 {
        self.reserve_tokens_floor.unwrap_or(DEFAULT_RESERVE_FLOOR)
    }

    /// Returns the reserve and the kept tail for a window. A size that the host has not set is at
    /// most a quarter of it.
    pub(crate) fn sizes_for(&self, window: u64) -> (u64, u64) {
        let size = |stated: Option<u64>, default: u64| stated.unwrap_or(default.min(window / 4));
        let reserve = size(self.reserve_tokens, DEFAULT_RESERVE_TOKENS)
            .max(size(self.reserve_tokens_floor, DEFAULT_RESERVE_FLOOR));
        (reserve, size(self.keep_recent_tokens, DEFAULT_KEEP_RECENT_TOKENS))
    }

    /// Sets the id of a registered provider that writes summaries. It forces safeguard mode.
    #[must_use]
    pub fn with_provider(self, provider: impl Into<String>) -> Self {
        Self { provider: non_blank(provider.into()), ..self }
    }

    /// Returns the id of a registered provider that writes summaries.
    pub fn provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }

    /// Sets the model that the summariser is asked to use in place of the session's.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: non_blank(model.into()), ..self }
    }

    /// Returns the model that the summariser is asked to use in place of the session's.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Sets how long one compaction may take. Three minutes by default.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns how long one compaction may take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Sets the summariser's policy for ids, addresses and file names.
    #[must_use]
    pub fn with_identifier_policy(self, identifier_policy: IdentifierPolicy) -> Self {
        Self { identifier_policy, ..self }
    }

    /// Returns the summariser's policy for ids, addresses and file names.
    pub fn identifier_policy(&self) -> &IdentifierPolicy {
        &self.identifier_policy
    }

    /// Sets the focus of summaries for which the caller gives none.
    #[must_use]
    pub fn with_custom_instructions(self, custom_instructions: impl Into<String>) -> Self {
        Self { custom_instructions: non_blank(custom_instructions.into()), ..self }
    }

    /// Returns the focus of summaries for which the caller gives none.
    pub fn custom_instructions(&self) -> Option<&str> {
        self.custom_instructions.as_deref()
    }

    /// Sets how many of the last summarised turns safeguard mode quotes. 3 by default, at most 12.
    #[must_use]
    pub fn with_recent_turns_preserve(self, recent_turns_preserve: u64) -> Self {
        Self { recent_turns_preserve: recent_turns_preserve.min(12), ..self }
    }

    /// Returns how many of the last summarised turns safeguard mode quotes.
    pub fn recent_turns_preserve(&self) -> u64 {
        self.recent_turns_preserve
    }

    /// Sets whether safeguard mode audits a summary before it is used. On by default.
    #[must_use]
    pub fn with_quality_guard(self, quality_guard: bool) -> Self {
        Self { quality_guard, ..self }
    }

    /// Returns whether safeguard mode audits a summary before it is used.
    pub fn quality_guard(&self) -> bool {
        self.quality_guard
    }

    /// Sets how often a summary that fails its audit is retried. Once by default, at most 3.
    #[must_use]
    pub fn with_quality_retries(self, quality_retries: u64) -> Self {
        Self { quality_retries: quality_retries.min(3), ..self }
    }

    /// Returns how often a summary that fails its audit is retried.
    pub fn quality_retries(&self) -> u64 {
        self.quality_retries
    }

    /// Sets the share of the window beyond which safeguard mode summarises older history apart.
    /// 0.5 by default, and held between 0.1 and 0.9.
    #[must_use]
    pub fn with_max_history_share(self, max_history_share: f64) -> Self {
        Self { max_history_share: history_share(max_history_share), ..self }
    }

    /// Returns the share of the window beyond which safeguard mode summarises older history apart.
    pub fn max_history_share(&self) -> f64 {
        self.max_history_share
    }

    /// Sets whether calls inside a tool loop must leave the reserve free too. Off by default.
    #[must_use]
    pub fn with_mid_turn_precheck(self, mid_turn_precheck: bool) -> Self {
        Self { mid_turn_precheck, ..self }
    }

    /// Returns whether calls inside a tool loop must leave the reserve free too.
    pub fn mid_turn_precheck(&self) -> bool {
        self.mid_turn_precheck
    }

    /// Sets whether a compaction moves the session to a file without the summarised history.
    #[must_use]
    pub fn with_truncate_after_compaction(self, truncate_after_compaction: bool) -> Self {
        Self { truncate_after_compaction, ..self }
    }

    /// Returns whether a compaction moves the session to a file without the summarised history.
    pub fn truncate_after_compaction(&self) -> bool {
        self.truncate_after_compaction
    }

    /// Sets whether the user is told when an automatic compaction starts and ends.
    #[must_use]
    pub fn with_notify_user(self, notify_user: bool) -> Self {
        Self { notify_user, ..self }
    }

    /// Returns whether the user is told when an automatic compaction starts and ends.
    pub fn notify_user(&self) -> bool {
        self.notify_user
    }

    /// Sets whether to fall back to excerpts when the summariser fails. Off by default.
    #[must_use]
    pub fn with_extractive_fallback(self, extractive_fallback: bool) -> Self {
        Self { extractive_fallback, ..self }
    }

    /// Returns whether to fall back to excerpts when the summariser fails.
    pub fn extractive_fallback(&self) -> bool {
        self.extractive_fallback
    }

    /// Sets whether to ask the model's provider to compact on its side, where it can. Off by default.
    ///
    /// The request asks Anthropic (from Claude 4.6) or OpenAI Responses to compact at four fifths
    /// of the threshold. Anthropic's lowest trigger is 50,000 tokens, so it is not asked for a
    /// window under about 83,000.
    ///
    /// The provider's block then stands for the earlier history, in that provider's prompts alone,
    /// and the pins follow it. The reply that holds the block is written from the provider's
    /// summary, which need not have the pins. Another provider, or one that refuses the block, gets
    /// the original messages, compacted here if they do not fit. Excluding or rewriting a message
    /// withdraws the blocks that follow it. Those originals stay in the live part of the
    /// transcript, so such a session takes longer to resume as it grows.
    #[must_use]
    pub fn with_server_side(self, server_side: bool) -> Self {
        Self { server_side, ..self }
    }

    /// Returns whether to ask the model's provider to compact on its side.
    pub fn server_side(&self) -> bool {
        self.server_side
    }

    /// Sets the options of the memory flush, the silent turn that saves notes before a compaction.
    #[must_use]
    pub fn with_memory_flush(self, memory_flush: FlushSettings) -> Self {
        Self { memory_flush, ..self }
    }

    /// Returns the options of the memory flush, the silent turn that saves notes before a
    /// compaction.
    pub fn memory_flush(&self) -> &FlushSettings {
        &self.memory_flush
    }

    /// Sets how many tokens at the end of the conversation are kept as they are. 20,000 by default.
    /// Once this is set, a manual compaction keeps that tail too.
    #[must_use]
    pub fn with_keep_recent_tokens(self, keep_recent_tokens: u64) -> Self {
        Self { keep_recent_tokens: Some(keep_recent_tokens), ..self }
    }

    /// Returns how many tokens at the end of the conversation are kept as they are.
    pub fn keep_recent_tokens(&self) -> u64 {
        self.keep_recent_tokens.unwrap_or(DEFAULT_KEEP_RECENT_TOKENS)
    }

    /// Returns whether a manual compaction keeps a tail, rather than summarising everything.
    pub(crate) fn manual_keeps_tail(&self) -> bool {
        self.keep_recent_tokens.is_some()
    }

    /// Sets how summaries are written.
    #[must_use]
    pub fn with_mode(self, mode: CompactionMode) -> Self {
        Self { mode, ..self }
    }

    /// Returns the mode in effect, which is safeguard whenever a provider is set.
    pub fn mode(&self) -> CompactionMode {
        if self.provider.is_some() { CompactionMode::Safeguard } else { self.mode }
    }

    /// Sets the transcript size at which a turn starts with a compaction, or 0 for never.
    #[must_use]
    pub fn with_max_active_transcript_bytes(self, max_active_transcript_bytes: u64) -> Self {
        Self { max_active_transcript_bytes, ..self }
    }

    /// Returns the transcript size limit in effect. Only a successor file makes a transcript
    /// smaller, so there is none without [`Self::with_truncate_after_compaction`].
    pub fn byte_guard(&self) -> Option<u64> {
        Some(self.max_active_transcript_bytes)
            .filter(|limit| *limit > 0 && self.truncate_after_compaction)
    }

    /// Sets the headings of `AGENTS.md` whose sections are repeated after a compaction.
    #[must_use]
    pub fn with_post_compaction_sections(
        self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { post_compaction_sections: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Returns the headings of `AGENTS.md` whose sections are repeated after a compaction.
    pub fn post_compaction_sections(&self) -> &[String] {
        &self.post_compaction_sections
    }
}

/// The strategy for writing summaries.
///
/// **Default** updates the previous summary with the new history, in one request where that fits.
/// When the cut splits a turn, the turn's beginning gets its own request. Lists of the files read
/// and changed follow.
///
/// **Safeguard** summarises a long history as two halves at once and merges them. The result is
/// audited for five headings, up to 12 recent identifiers and two words of the latest user message.
/// A small window audits only as much as its summary can hold. Recent turns, with their white space
/// collapsed, tool failures, file lists and the `AGENTS.md` sections follow, in at most half of the
/// summary. A part that keeps failing is tried once without its very large messages, and the
/// summary says how many it left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompactionMode {
    /// The summariser updates the previous summary, in one request where the history fits.
    #[default]
    Default,
    /// Long history is summarised in parts and merged. The result is audited, and gains recent
    /// turns, tool failures and workspace rules.
    Safeguard,
}

/// The policy that tells the summariser how to treat ids, addresses and file names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdentifierPolicy {
    /// Asks for identifiers to be copied exactly. Safeguard mode checks the recent ones.
    #[default]
    Strict,
    /// Adds no instruction about identifiers.
    Off,
    /// Uses these instructions about identifiers. Blank ones mean [`Self::Strict`].
    Custom(String),
}

impl IdentifierPolicy {
    pub(crate) fn is_strict(&self) -> bool {
        match self {
            Self::Strict => true,
            Self::Off => false,
            Self::Custom(instructions) => instructions.trim().is_empty(),
        }
    }
}

fn history_share(share: f64) -> f64 {
    if share.is_nan() { DEFAULT_HISTORY_SHARE } else { share.clamp(0.1, 0.9) }
}
