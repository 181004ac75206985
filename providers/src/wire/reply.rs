//! Types and helpers that the response decoders share.

use std::time::SystemTime;

use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, Message, Part, StopReason, Usage};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::hygiene::is_blank;
use crate::model::{Api, Model};

const LONGEST_QUOTE: usize = 500;

/// The error for a response body that cannot be decoded as a reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the response as {api}: {cause}")]
pub struct ReplyError {
    api: Api,
    cause: String,
}

impl ReplyError {
    pub(super) fn new(api: Api, body: &[u8], cause: &serde_json::Error) -> Self {
        let body = body.trim_ascii();
        let json = serde_json::from_slice::<Value>(body).ok();
        let cause = if let Some(message) = json.as_ref().and_then(error_message) {
            let quote: String = message.chars().take(LONGEST_QUOTE).collect();
            format!("the provider sent an error: {quote:?}")
        } else if body.is_empty() {
            "the body is empty".to_owned()
        } else if body.starts_with(b"data:") || body.starts_with(b"event:") {
            "the body is a stream of events; pass the finished reply, or turn streaming off"
                .to_owned()
        } else if json.is_none() {
            format!("the body is not JSON ({cause}); check the endpoint")
        } else {
            format!("the body has another shape ({cause}); check that the endpoint speaks this API")
        };
        Self { api, cause }
    }
}

fn error_message(body: &Value) -> Option<&str> {
    let places =
        ["/error/message", "/error", "/message", "/Message", "/detail", "/0/error/message"];
    places.iter().find_map(|place| body.pointer(place)?.as_str())
}

/// The reason that a reply ended, in terms common to all APIs.
pub(super) enum Ending {
    /// The model finished, with or without calls.
    Complete,
    Length,
    /// A refusal, a filter or a fault, in the provider's words.
    Failed(String),
}

/// A decoded response, before it becomes a [`Message`].
pub(super) struct Reply {
    pub(super) blocks: Vec<Block>,
    pub(super) ending: Ending,
    pub(super) usage: Option<Usage>,
    pub(super) id: Option<String>,
    /// The model that answered, which an alias may have stood for.
    pub(super) model: Option<String>,
}

impl Reply {
    pub(super) fn into_message(self, model: &Model, body: &[u8], now: SystemTime) -> Message {
        let mut message = Message::assistant_blocks(with_call_ids(self.blocks, body, now))
            .with_model(model.api().as_str(), model.provider(), model.id());
        if let Some(usage) = self.usage {
            message = message.with_usage(usage);
        }
        let has_calls = message.tool_calls().next().is_some();
        message = match self.ending {
            Ending::Complete if has_calls => message.with_stop_reason(StopReason::ToolUse),
            Ending::Complete => message.with_stop_reason(StopReason::Stop),
            Ending::Length => message.with_stop_reason(StopReason::Length),
            Ending::Failed(why) => {
                message.with_stop_reason(StopReason::Error).with_field("errorMessage", why)
            }
        };
        if let Some(id) = self.id {
            message = message.with_field("responseId", id);
        }
        if let Some(answerer) = self.model.filter(|answerer| answerer != model.id()) {
            message = message.with_field("responseModel", answerer);
        }
        message.with_timestamp(now)
    }
}

/// Fills in the call ids that Gemini and some local servers omit, since each result needs one.
fn with_call_ids(blocks: Vec<Block>, body: &[u8], now: SystemTime) -> impl Iterator<Item = Block> {
    let seed = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let stem = xxh3_64_with_seed(body, seed);
    blocks.into_iter().enumerate().map(move |(position, block)| match block.part() {
        Part::ToolCall { id: "", .. } => {
            block.with_field("id", format!("call{position}x{stem:016x}"))
        }
        _ => block,
    })
}

/// Parses a block from its stored JSON, keeping the order of keys and the digits of numbers.
pub(super) fn stored_block(json: &str) -> serde_json::Result<Block> {
    let message: Message =
        serde_json::from_str(&format!(r#"{{"role":"assistant","content":[{json}]}}"#))?;
    message.blocks().first().cloned().ok_or_else(|| serde_json::Error::custom("an empty block"))
}

/// Creates a call block from arguments that came as an object, or as JSON text in a string.
///
/// Text that does not parse, as when the output limit cut it, is kept as a string.
pub(super) fn call_block(
    id: &str,
    name: &str,
    arguments: Option<&RawValue>,
) -> serde_json::Result<Block> {
    let sent = arguments.map_or("{}", RawValue::get);
    let inner = serde_json::from_str::<String>(sent).ok();
    let arguments = match inner.as_deref() {
        Some(text) if is_blank(text) => "{}",
        Some(text) => serde_json::from_str::<&RawValue>(text).map_or(sent, RawValue::get),
        None => sent,
    };
    let (id, name) = (json!(id), json!(name));
    stored_block(&format!(
        r#"{{"type":"toolCall","id":{id},"name":{name},"arguments":{arguments}}}"#
    ))
}

pub(super) fn redacted_block(data: &str) -> Block {
    Block::thinking("", Some(data)).with_field("redacted", true)
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_f64().map_or(0, |count| count as u64)
}

/// Converts usage whose prompt count includes cached tokens to [`Usage`], whose input does not.
pub(super) fn inclusive_usage(
    prompt: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
) -> Usage {
    let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
    Usage::new(input, output).with_cache_read(cache_read).with_cache_write(cache_write)
}
