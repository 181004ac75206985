//! Types and helpers that the response decoders share.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, Message, Part, StopReason, Usage};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::failure::Failure;
use crate::hygiene::is_blank;
use crate::json::Object;
use crate::model::{Api, Model};

const LONGEST_QUOTE: usize = 500;

/// The error for a response body that cannot be decoded as a reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the response as {api}: {cause}")]
pub struct ReplyError {
    api: Api,
    cause: String,
    /// The failure that the body itself amounts to, if it is an error or is empty.
    failure: Option<Box<Failure>>,
}

impl ReplyError {
    pub(super) fn new(api: Api, body: &[u8], cause: &serde_json::Error) -> Self {
        let body = body.trim_ascii();
        let json = serde_json::from_slice::<Value>(body).ok();
        let mut failure = None;
        let cause = if let Some(message) = json.as_ref().and_then(error_message) {
            failure = Some(reported(&String::from_utf8_lossy(body)));
            let quote: String = message.chars().take(LONGEST_QUOTE).collect();
            format!("the provider sent an error: {quote:?}")
        } else if body.is_empty() {
            failure = Some(Failure::transport("the body is empty"));
            "the body is empty".to_owned()
        } else if body.starts_with(b"data:") || body.starts_with(b"event:") {
            "the body is a stream of events; read it with `reply_stream`".to_owned()
        } else if json.is_none() {
            format!("the body is not JSON ({cause}); check the endpoint")
        } else {
            format!("the body has another shape ({cause}); check that the endpoint speaks this API")
        };
        Self { api, cause, failure: failure.map(Box::new) }
    }
}

impl From<ReplyError> for Failure {
    fn from(error: ReplyError) -> Self {
        error.failure.clone().map_or_else(|| Self::new(error.to_string()), |failure| *failure)
    }
}

/// Returns the failure that an error object or a whole error body reports, with any status in it.
pub(super) fn reported(error: &str) -> Failure {
    let outer = Object::parse(error);
    let inner: Object = outer.get("error").unwrap_or_default();
    let status = [&outer, &inner].into_iter().find_map(|fields| {
        ["code", "status_code", "status"].iter().find_map(|name| fields.get::<u16>(name))
    });
    let status = status.filter(|status| (400..600).contains(status));
    status.into_iter().fold(Failure::new(error), Failure::with_status)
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
    Paused,
    /// The provider is still at work on the turn, and goes on by itself.
    Pending,
    /// A refusal, a filter, a fault or an ending that we do not know, with the provider's message.
    Failed(Option<String>),
    /// A failure whose calls are whole, but are to tools that were not declared. The host may answer them.
    UndeclaredCall(Option<String>),
}

/// A decoded response, before it becomes a [`Message`].
pub(super) struct Reply {
    pub(super) blocks: Vec<Block>,
    pub(super) ending: Ending,
    /// The provider's own word for the ending.
    pub(super) word: Option<String>,
    /// The fields of the reply that only its API has.
    pub(super) fields: Object,
    pub(super) usage: Option<Usage>,
    pub(super) id: Option<String>,
    /// The model that answered, which an alias may have stood for.
    pub(super) model: Option<String>,
}

impl Reply {
    pub(super) fn into_message(self, model: &Model, now: SystemTime) -> Message {
        let seed = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let seed = xxh3_64_with_seed(self.id.as_deref().unwrap_or_default().as_bytes(), seed);
        let has_failed = matches!(self.ending, Ending::Failed(_));
        // A call that the limit cut just after its name would pass for one that takes no arguments.
        let cut = self.blocks.len().checked_sub(1).filter(|last| {
            matches!(self.ending, Ending::Length)
                && matches!(self.blocks[*last].part(), Part::ToolCall { arguments: "{}", .. })
        });
        let blocks = with_call_ids(self.blocks, seed).enumerate().map(|(position, block)| {
            if has_failed || cut == Some(position) { abandoned(block) } else { block }
        });
        let mut message = assistant(model, blocks, self.fields);
        if let Some(usage) = self.usage {
            message = message.with_usage(usage);
        }
        let reason = match self.ending {
            Ending::Complete if message.tool_calls().next().is_some() => StopReason::ToolUse,
            Ending::Complete => StopReason::Stop,
            Ending::Length => StopReason::Length,
            Ending::Paused => StopReason::Paused,
            Ending::Pending => StopReason::Other,
            Ending::Failed(_) | Ending::UndeclaredCall(_) => StopReason::Error,
        };
        let error = match self.ending {
            Ending::Failed(why) | Ending::UndeclaredCall(why) => {
                why.filter(|why| !is_blank(why)).or(self.word.clone())
            }
            _ => None,
        };
        let notes = [
            ("turnkeepStopReason", self.word),
            ("errorMessage", error),
            ("responseId", self.id),
            ("responseModel", self.model.filter(|answerer| answerer != model.id())),
        ];
        let notes = notes.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let message = notes.fold(message.with_stop_reason(reason), |message, (name, value)| {
            message.with_field(name, value)
        });
        message.with_timestamp(now)
    }
}

/// Creates an assistant message that `model` wrote, with the fields that only its API has.
pub(super) fn assistant(
    model: &Model,
    blocks: impl IntoIterator<Item = Block>,
    fields: Object,
) -> Message {
    let (api, fields) = (model.api(), fields.without_blanks());
    let message =
        Message::assistant_blocks(blocks).with_model(api.as_str(), model.provider(), model.id());
    if fields.is_empty() { message } else { message.with_provider_fields(api, &fields) }
}

/// Fills in the call ids that Gemini and some local servers omit, since each result needs one.
pub(super) fn with_call_ids(blocks: Vec<Block>, seed: u64) -> impl Iterator<Item = Block> {
    blocks.into_iter().enumerate().map(move |(position, block)| match block.part() {
        Part::ToolCall { id: "", arguments, .. } => {
            let stem = xxh3_64_with_seed(arguments.as_bytes(), seed);
            block.with_field("id", format!("call{position}x{stem:016x}"))
        }
        _ => block,
    })
}

/// Turns a call that must not run into a block that is stored whole and is no call. Others stay.
pub(super) fn abandoned(block: Block) -> Block {
    match block.part() {
        Part::ToolCall { .. } => block.with_field("type", "abandonedToolCall"),
        _ => block,
    }
}

/// Creates a call block from arguments that came as an object, or as JSON text in a string.
///
/// Text that does not parse, as when the output limit cut it, is kept as a string.
pub(super) fn call_block(id: &str, name: &str, arguments: Option<Box<RawValue>>) -> Block {
    let call = Block::tool_call(id, name, json!({}));
    let Some(sent) = arguments else { return call };
    match serde_json::from_str::<String>(sent.get()) {
        Ok(text) if is_blank(&text) || text == "null" => call,
        Ok(text) => call.with_arguments(serde_json::from_str::<&RawValue>(&text).unwrap_or(&sent)),
        Err(_) => call.with_arguments(&sent),
    }
}

/// Marks each text block that goes on from the one before it. Anthropic and Converse split a
/// sentence where a citation begins or ends.
pub(super) fn join_cited_sentences(blocks: &mut [Block], is_cited: &[bool]) {
    for next in 1..blocks.len() {
        let are_texts = blocks[next - 1..=next].iter().all(|block| block.as_text().is_some());
        if are_texts && (is_cited[next - 1] || is_cited[next]) {
            blocks[next] = blocks[next].continuing();
        }
    }
}

/// Returns a value's JSON text.
pub(super) fn json_text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub(super) fn redacted_block(data: &str) -> Block {
    Block::thinking("", Some(data)).with_field("redacted", true)
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_f64().map_or(0, |count| count as u64)
}

/// Returns the price in dollars that a provider's usage states, or zero. OpenRouter gives a number,
/// Perplexity an object, and xAI ten-billionths.
pub(super) fn cost(usage: &Value) -> f64 {
    let ticks = || Some(usage["cost_in_usd_ticks"].as_f64()? / 1e10);
    usage["cost"]
        .as_f64()
        .or(usage["cost"]["total_cost"].as_f64())
        .or_else(ticks)
        .unwrap_or_default()
}

/// Converts usage whose prompt count includes cached tokens to [`Usage`], whose input does not.
pub(super) fn inclusive_usage(
    prompt: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
) -> Usage {
    // Gemini on OpenRouter reports the tokens that it has just cached as read too.
    let cache_read = match cache_read.saturating_add(cache_write) > prompt {
        true => cache_read.saturating_sub(cache_write),
        false => cache_read,
    };
    let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
    Usage::new(input, output).with_cache_read(cache_read).with_cache_write(cache_write)
}
