//! Each provider's rules for a valid history, derived once from a [`Model`].

use std::time::SystemTime;

use turnkeep_transcript::Message;

use crate::model::{Api, Model};

/// A family of models that has rules of its own, whichever provider serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Claude 3.7 and older, which keep no reasoning between turns.
    EarlyClaude,
    Claude,
    /// Gemini 2.5 and older.
    EarlyGemini,
    Gemini,
    Mistral,
    DeepSeek,
    /// Kimi and MiMo, which want all of their reasoning back.
    KimiOrMimo,
    Other,
}

impl Family {
    pub(crate) fn of(model: &Model) -> Self {
        const MISTRAL: &[&str] =
            &["mistral", "mixtral", "codestral", "devstral", "magistral", "ministral", "pixtral"];
        let name = format!("{}/{}", model.provider(), model.id()).to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(&["claude-3", "claude-2", "claude-v2", "claude-instant"]) {
            Self::EarlyClaude
        } else if has(&["claude", "anthropic"]) {
            Self::Claude
        } else if has(&["gemini-1", "gemini-2"]) {
            Self::EarlyGemini
        } else if has(&["gemini"]) {
            Self::Gemini
        } else if has(MISTRAL) {
            Self::Mistral
        } else if has(&["deepseek"]) {
            Self::DeepSeek
        } else if has(&["kimi", "moonshot", "mimo"]) {
            Self::KimiOrMimo
        } else {
            Self::Other
        }
    }

    pub(crate) fn is_claude(self) -> bool {
        matches!(self, Self::EarlyClaude | Self::Claude)
    }
}

/// A provider's rule for which call ids stay unchanged. Others are cut to letters and digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IdStyle {
    /// No id is exempt.
    Strict,
    /// Anthropic's own, and those of a turn whose reasoning is signed.
    Anthropic,
    /// Kimi's `functions.NAME:N`.
    Kimi,
    /// Letters, digits, `_` and `-`, up to this length.
    Lenient(usize),
    /// No id is exempt, and each has exactly nine characters.
    Nine,
}

/// The model that a history is repaired for, with its provider's rules.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) model: Model,
    pub(super) family: Family,
    pub(super) compacted_at: Option<SystemTime>,
    /// A server that copies Chat Completions; its chat template may demand that roles alternate.
    is_compatible_chat: bool,
}

impl Target {
    pub(super) fn new(model: &Model, compacted_at: Option<SystemTime>) -> Self {
        let is_compatible_chat = model.api() == Api::OpenAiChat
            && !is_openai(model)
            && !matches!(model.provider(), "openrouter" | "mistral");
        Self { model: model.clone(), family: Family::of(model), compacted_at, is_compatible_chat }
    }

    pub(super) fn api(&self) -> Api {
        self.model.api()
    }

    /// Returns whether this model wrote the message, so that its signatures are still valid.
    pub(super) fn wrote(&self, message: &Message) -> bool {
        let api = message.api().and_then(|name| name.parse::<Api>().ok());
        message.provider() == Some(self.model.provider())
            && message.model() == Some(self.model.id())
            && api.is_none_or(|api| api == self.api())
    }

    pub(super) fn predates_compaction(&self, message: &Message) -> bool {
        self.compacted_at.is_some_and(|at| message.timestamp().is_some_and(|written| written < at))
    }

    pub(super) fn id_style(&self) -> IdStyle {
        match (self.api(), self.family) {
            (Api::AnthropicMessages, _) => IdStyle::Anthropic,
            (Api::OpenAiChat, Family::Mistral) => IdStyle::Nine,
            (Api::OpenAiChat, Family::KimiOrMimo) => IdStyle::Kimi,
            (Api::OpenAiChat, _) if self.model.provider() == "openrouter" => IdStyle::Lenient(40),
            (Api::OpenAiResponses, _) if is_openai(&self.model) => IdStyle::Lenient(64),
            _ => IdStyle::Strict,
        }
    }

    pub(super) fn merges_users(&self) -> bool {
        self.is_compatible_chat
            || matches!(self.api(), Api::AnthropicMessages | Api::BedrockConverse)
    }

    pub(super) fn merges_assistants(&self) -> bool {
        self.merges_users() || self.api() == Api::Gemini
    }

    pub(super) fn refuses_user_after_result(&self) -> bool {
        self.api() == Api::OpenAiChat && self.family == Family::Mistral
    }

    pub(super) fn result_holds_images(&self, result: &Message) -> bool {
        match self.api() {
            Api::AnthropicMessages | Api::BedrockConverse => !result.is_error(),
            Api::OpenAiChat => false,
            Api::Gemini => self.family == Family::Gemini,
            _ => true,
        }
    }

    /// Returns whether reasoning must be signed, first and newer than a compaction (Anthropic).
    pub(super) fn verifies_reasoning(&self) -> bool {
        match self.api() {
            Api::AnthropicMessages => true,
            // The name of an inference profile does not say which model it stands for.
            Api::BedrockConverse => self.family.is_claude() || self.model.id().starts_with("arn:"),
            _ => false,
        }
    }

    pub(super) fn needs_reasoning_to_open_turn(&self) -> bool {
        self.model.reasoning() && self.verifies_reasoning()
    }

    pub(super) fn keeps_only_open_reasoning(&self) -> bool {
        match self.family {
            Family::EarlyClaude if self.verifies_reasoning() => true,
            Family::DeepSeek | Family::KimiOrMimo => false,
            _ => self.is_compatible_chat && !self.model.reasoning(),
        }
    }

    pub(super) fn takes_gemini_signatures(&self) -> bool {
        let is_gemini = matches!(self.family, Family::EarlyGemini | Family::Gemini);
        self.api() == Api::Gemini || (self.api() == Api::OpenAiChat && is_gemini)
    }

    pub(super) fn needs_signed_calls(&self) -> bool {
        self.api() == Api::Gemini && self.family == Family::Gemini
    }
}

/// Returns whether OpenAI's own software serves the model.
pub(crate) fn is_openai(model: &Model) -> bool {
    matches!(model.provider(), "openai" | "openai-codex")
        || model.provider().starts_with("azure-openai")
}
