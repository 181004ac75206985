//! The settings of the memory flush.

use crate::text::non_blank;

/// The settings for when the memory flush is due, and how it is worded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlushSettings {
    enabled: bool,
    soft_threshold_tokens: u64,
    force_transcript_bytes: u64,
    prompt: Option<String>,
    system_prompt: Option<String>,
    model: Option<String>,
}

impl Default for FlushSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            soft_threshold_tokens: 4_000,
            force_transcript_bytes: 2 * 1024 * 1024,
            prompt: None,
            system_prompt: None,
            model: None,
        }
    }
}

impl FlushSettings {
    /// Sets whether flushes are offered. On by default.
    #[must_use]
    pub fn with_enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// Returns whether flushes are offered.
    pub fn enabled(&self) -> bool {
        self.enabled
    }

    /// Sets how far below the compaction threshold a flush falls due. 4,000 by default.
    #[must_use]
    pub fn with_soft_threshold_tokens(self, soft_threshold_tokens: u64) -> Self {
        Self { soft_threshold_tokens, ..self }
    }

    /// Returns how far below the compaction threshold a flush falls due.
    pub fn soft_threshold_tokens(&self) -> u64 {
        self.soft_threshold_tokens
    }

    /// Sets the transcript size at which a flush is due anyway. 2 MiB by default, and 0 for never.
    #[must_use]
    pub fn with_force_transcript_bytes(self, force_transcript_bytes: u64) -> Self {
        Self { force_transcript_bytes, ..self }
    }

    /// Returns the transcript size at which a flush is due anyway.
    pub fn force_transcript_bytes(&self) -> u64 {
        self.force_transcript_bytes
    }

    /// Sets the custom user message of the flush. The rules of the flush are still added.
    #[must_use]
    pub fn with_prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: non_blank(prompt.into()), ..self }
    }

    /// Returns the custom user message of the flush.
    pub fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref()
    }

    /// Sets the custom text that the flush adds to the system prompt. The rules of the flush are
    /// still added.
    #[must_use]
    pub fn with_system_prompt(self, system_prompt: impl Into<String>) -> Self {
        Self { system_prompt: non_blank(system_prompt.into()), ..self }
    }

    /// Returns the custom text that the flush adds to the system prompt.
    pub fn system_prompt(&self) -> Option<&str> {
        self.system_prompt.as_deref()
    }

    /// Sets the model that runs the flush in place of the session's, with no fallback.
    #[must_use]
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: non_blank(model.into()), ..self }
    }

    /// Returns the model that runs the flush in place of the session's, with no fallback.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }
}
