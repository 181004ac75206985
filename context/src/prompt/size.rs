//! The size of a prompt, in tokens and bytes.

use turnkeep_pruning::{ContextSize, Estimator};
use turnkeep_transcript::{Message, MessageView};

use super::miscount::Miscount;
use super::request::{Request, escape_bytes};
use super::tally::Prefix;

const BYTES_KEY: u64 = u64::from_be_bytes(*b"ctxbytes");
/// Room for the keys that the wordiest API wraps around a block or a tool, and around the body.
const BLOCK_FRAME_BYTES: u64 = 96;
const BODY_FRAME_BYTES: u64 = 512;

/// The size of a prompt and of each of its parts, in tokens and bytes.
///
/// The tokens of the parts are estimates. Bytes are those of the request body, and err high.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PromptSize {
    pub(super) context: ContextSize,
    system_tokens: u64,
    tool_tokens: u64,
    message_tokens: u64,
    system_bytes: u64,
    tool_bytes: u64,
    message_bytes: u64,
    one_off_tokens: u64,
    one_off_bytes: u64,
    pub(super) freeable_chars: u64,
    pub(super) miscount: Option<Miscount>,
}

impl PromptSize {
    /// Estimates the size, without any count from the provider.
    pub(super) fn estimate(request: &Request, sent: Prefix, estimator: &Estimator) -> Self {
        let tools = &request.tools;
        let system_tokens = request.system.tokens(estimator);
        let tool_tokens = request.tool_tokens(estimator);
        let message_tokens = sent.tokens;
        let total = system_tokens.saturating_add(tool_tokens).saturating_add(message_tokens);
        Self {
            context: ContextSize::new(0, total),
            system_tokens,
            tool_tokens,
            message_tokens,
            system_bytes: request.system.measures.bytes,
            tool_bytes: tools.measures.bytes + BLOCK_FRAME_BYTES * tools.sent().len() as u64,
            message_bytes: sent.bytes,
            one_off_tokens: estimator.messages(request.one_off_messages()),
            one_off_bytes: request.one_off_messages().iter().map(message_bytes).sum(),
            ..Self::default()
        }
    }

    /// Returns the tokens of the whole prompt: the provider's last count where it still holds, and
    /// an estimate of the rest.
    pub fn context(&self) -> ContextSize {
        self.context
    }

    /// Returns the provider's count for the previous prompt, if it was too far from our estimate to be
    /// believed. The [`context`](Self::context) is then all estimated.
    pub fn miscount(&self) -> Option<Miscount> {
        self.miscount
    }

    /// Returns the bytes of the whole request body.
    pub fn bytes(&self) -> u64 {
        BODY_FRAME_BYTES + self.system_bytes + self.tool_bytes + self.message_bytes
    }

    /// Returns the tokens that no change to the history frees: system prompt, tools and one-off
    /// messages.
    pub fn overhead_tokens(&self) -> u64 {
        self.system_tokens.saturating_add(self.tool_tokens).saturating_add(self.one_off_tokens)
    }

    /// Returns the bytes that no change to the history frees.
    pub fn overhead_bytes(&self) -> u64 {
        self.bytes() - self.message_bytes.saturating_sub(self.one_off_bytes)
    }

    /// Returns the tokens of the system prompt.
    pub fn system_tokens(&self) -> u64 {
        self.system_tokens
    }

    /// Returns the tokens of the tools' definitions.
    pub fn tool_tokens(&self) -> u64 {
        self.tool_tokens
    }

    /// Returns the tokens of the messages.
    pub fn message_tokens(&self) -> u64 {
        self.message_tokens
    }

    /// Returns the bytes of the system prompt.
    pub fn system_bytes(&self) -> u64 {
        self.system_bytes
    }

    /// Returns the bytes of the tools' definitions.
    pub fn tool_bytes(&self) -> u64 {
        self.tool_bytes
    }

    /// Returns the bytes of the messages.
    pub fn message_bytes(&self) -> u64 {
        self.message_bytes
    }

    /// Returns the characters that truncating oversized tool results would free.
    pub fn freeable_chars(&self) -> u64 {
        self.freeable_chars
    }
}

pub(super) fn message_bytes(message: &Message) -> u64 {
    message.measured(BYTES_KEY, || {
        // OpenAI's APIs take a call's arguments as a string, which escapes them a second time.
        let escapes: u64 = message.tool_calls().map(|call| escape_bytes(call.arguments())).sum();
        message.json_len() + escapes + BLOCK_FRAME_BYTES * message.blocks().len() as u64
    })
}
