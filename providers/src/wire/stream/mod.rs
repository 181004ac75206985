//! Reads a streamed response: its framing, the deltas to show, and the finished reply.
//!
//! Each API's [`Fold`] rebuilds the response that the events stand for, and hands that to the decoder of
//! whole responses. So a stream and a whole response give the same message.

mod frames;
mod partial;

use std::fmt;
use std::num::NonZeroUsize;
use std::time::SystemTime;

use sse_core::{SseDecoder, SseEvent};
use turnkeep_transcript::internal::mend_surrogates;
use turnkeep_transcript::{Block, Message, Part, StopReason, Usage};

use self::frames::FrameDecoder;
use super::reply::{Ending, Reply, assistant, reported};
use crate::failure::Failure;
use crate::json::Object;
use crate::model::{Api, Model};

pub(super) use partial::{Pairs, Partial};

/// How much of what follows the last event is kept, in case it is an error that has no framing.
const MAX_UNFRAMED_BYTES: usize = 8 << 10;

/// A piece of a streamed reply, to show as it arrives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta {
    /// More of the text for the user. Together the pieces are the reply's [`text`](Message::text).
    Text(String),
    /// More of the model's reasoning, or of its commentary on its work.
    Reasoning(String),
    /// The start of a tool call. Run it only from the finished reply.
    #[non_exhaustive]
    Call {
        /// The call's id, which is empty if the provider gives none.
        id: String,
        /// The tool's name.
        name: String,
    },
}

/// A reader of one streamed response, from [`Model::reply_stream`].
///
/// [`push`](Self::push) the bytes of the body as they arrive, split anywhere. When the body ends,
/// [`finish`](Self::finish). Pass a [`Failure`] from either to the turn's `recover`. If the user stops
/// the reply, [`cancel`](Self::cancel) it.
///
/// Vertex's `streamFunctionCallArguments` is refused. Of a Chat reply that streams sound, only the
/// transcript is kept.
///
/// ```
/// use std::time::SystemTime;
/// use turnkeep::{Api, Delta, Model};
///
/// let mut stream = Model::new(Api::OpenAiChat, "gpt-5", 400_000).reply_stream();
/// assert_eq!(stream.push(br#"data: {"choices": [{"delta": {"content": "Hel"#)?, []);
/// assert_eq!(stream.push(b"lo.\"}}]}\n\ndata: [DONE]\n\n")?, [Delta::Text("Hello.".into())]);
/// assert_eq!(stream.finish(SystemTime::now())?.text(), "Hello.");
/// # Ok::<(), turnkeep::Failure>(())
/// ```
pub struct ReplyStream {
    model: Model,
    framing: Framing,
    fold: Box<dyn Fold>,
    shown: Shown,
    unframed: Vec<u8>,
    failure: Option<Failure>,
}

/// The decoder that splits a body into events.
enum Framing {
    ServerSent(SseDecoder),
    Binary(FrameDecoder),
}

impl ReplyStream {
    /// The most bytes that one event may have, which is 32 MiB. A generated image comes in one event.
    pub const MAX_EVENT_BYTES: usize = 32 << 20;

    pub(super) fn new(model: Model, fold: Box<dyn Fold>) -> Self {
        const LIMIT: NonZeroUsize = NonZeroUsize::new(ReplyStream::MAX_EVENT_BYTES).unwrap();
        let framing = match model.api() {
            Api::BedrockConverse => Framing::Binary(FrameDecoder::default()),
            _ => Framing::ServerSent(SseDecoder::with_limit(LIMIT)),
        };
        Self { model, framing, fold, shown: Shown::default(), unframed: Vec::new(), failure: None }
    }

    /// Reads the next bytes of the body, and returns the deltas that they complete.
    ///
    /// # Errors
    ///
    /// A [`Failure`] if the stream carries the provider's error, is malformed, or has an event over
    /// [`MAX_EVENT_BYTES`](Self::MAX_EVENT_BYTES). Every later call returns it again.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Delta>, Failure> {
        if self.failure.is_none() {
            let seen = self.shown.text.len();
            if let Err(fault) = self.read(bytes) {
                // The deltas of this chunk are never returned, so the user does not see them.
                self.shown.text.truncate(seen);
                self.failure = Some(self.explain(fault));
            }
        }
        self.failure.clone().map_or_else(|| Ok(std::mem::take(&mut self.shown.deltas)), Err)
    }

    /// Returns the reply, as [`Model::read_reply`] would have, once the body has ended.
    ///
    /// # Errors
    ///
    /// A [`Failure`] if the stream has failed, or broke off before the reply's end. Nothing of it is
    /// then to be stored, and none of its calls run.
    pub fn finish(mut self, now: SystemTime) -> Result<Message, Failure> {
        self.push(&[])?;
        let is_cut = match &self.framing {
            _ if self.fold.is_over() => false,
            Framing::Binary(frames) => frames.has_partial_frame(),
            // The last event may lack the blank line that ends it.
            Framing::ServerSent(_) => match self.read(b"\n\n") {
                Ok(()) => self.unframed.trim_ascii_start().starts_with(b"{"),
                Err(Fault::Malformed(_)) => true,
                Err(fault) => return Err(self.explain(fault)),
            },
        };
        let broke_off = self.explain(Fault::BrokeOff);
        match self.fold.finish() {
            Ok(mut reply) if !is_cut && !ends_inside_call(&reply) => {
                // A server may leave the text that its limit cut out of the final response.
                let lacks_text = reply.blocks.iter().all(|block| block.as_text().is_none());
                if lacks_text
                    && matches!(reply.ending, Ending::Length)
                    && !self.shown.text.is_empty()
                {
                    reply.blocks.push(Block::text(self.shown.text));
                }
                Ok(reply.into_message(&self.model, now))
            }
            Err(Fault::Malformed(cause)) => Err(malformed(self.model.api(), &cause)),
            _ => Err(broke_off),
        }
    }

    /// Returns the partial reply of a stream that the host has stopped, with the stop reason `Aborted`.
    ///
    /// It holds the text that [`push`](Self::push) has returned, and no calls. Append it, and the next
    /// prompt shows the model what the user saw. On Anthropic and Gemini it has the usage so far.
    #[doc(alias = "abort", alias = "interrupt")]
    pub fn cancel(self, now: SystemTime) -> Message {
        let text = (!self.shown.text.is_empty()).then(|| Block::text(&self.shown.text));
        let reply = assistant(&self.model, text, Object::default());
        let reply =
            self.fold.into_usage().into_iter().fold(reply, |reply, usage| reply.with_usage(usage));
        reply.with_stop_reason(StopReason::Aborted).with_timestamp(now)
    }

    fn read(&mut self, mut bytes: &[u8]) -> Result<(), Fault> {
        while !bytes.is_empty() && !self.fold.is_over() {
            let before = bytes;
            let mut handle = |name: &str, data: &str| match data.trim_ascii() {
                "" => Ok(()),
                data if name == "error" && !data.starts_with('{') => Err(Fault::reported(data)),
                data => self.fold.event(name, &mend_surrogates(data), &mut self.shown),
            };
            let has_event = match &mut self.framing {
                Framing::Binary(frames) => frames.next(&mut bytes, handle)?,
                Framing::ServerSent(events) => {
                    let event = events.next(&mut bytes);
                    if let Some(error) =
                        error_field(&self.unframed, &before[..before.len() - bytes.len()])
                    {
                        return Err(Fault::reported(&error));
                    }
                    match event {
                        // A server may keep the connection alive with an event that is not JSON.
                        Some(Ok(SseEvent::Message(event))) if event.event == "ping" => true,
                        Some(Ok(SseEvent::Message(event))) => {
                            handle(&event.event, &event.data).map(|()| true)?
                        }
                        Some(Err(_)) => return Err(Fault::Oversized),
                        _ => false,
                    }
                }
            };
            if has_event {
                self.unframed.clear();
            } else {
                let room = MAX_UNFRAMED_BYTES - self.unframed.len();
                self.unframed.extend(&before[..(before.len() - bytes.len()).min(room)]);
            }
        }
        Ok(())
    }

    fn explain(&self, fault: Fault) -> Failure {
        let api = self.model.api();
        match fault {
            Fault::Reported(failure) => failure,
            Fault::Malformed(cause) => malformed(api, &cause),
            Fault::Oversized => malformed(
                api,
                &format!("an event is over the {} bytes that one may have", Self::MAX_EVENT_BYTES),
            ),
            Fault::BrokeOff => match String::from_utf8_lossy(self.unframed.trim_ascii()) {
                text if !text.starts_with(['{', '[', '<']) => {
                    Failure::transport("the stream ended before the reply did")
                }
                text if is_error_body(&text) => reported(&text),
                _ => malformed(
                    api,
                    "the body is not a stream; check the endpoint, and ask with `with_stream`",
                ),
            },
        }
    }
}

impl fmt::Debug for ReplyStream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ReplyStream")
            .field("api", &self.model.api())
            .finish_non_exhaustive()
    }
}

fn is_error_body(text: &str) -> bool {
    let body = Object::parse(text.trim_start_matches('[').trim_end_matches(']'));
    ["error", "message", "Message", "detail"].iter().any(|name| body.raw(name).is_some())
}

fn malformed(api: Api, cause: &str) -> Failure {
    Failure::unreadable(format!("cannot read the stream as {api}: {cause}"))
}

/// Returns the value of an `error` field that opens these bytes. Some servers send one in place of `data`.
fn error_field(earlier: &[u8], later: &[u8]) -> Option<String> {
    const FIELD: &[u8] = b"error:";
    let mut bytes = earlier.iter().chain(later).copied().skip_while(u8::is_ascii_whitespace);
    bytes.by_ref().take(FIELD.len()).eq(FIELD.iter().copied()).then_some(())?;
    let rest: Vec<u8> = bytes.collect();
    let end = rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'))?;
    Some(String::from_utf8_lossy(rest[..end].trim_ascii()).into_owned())
}

/// Returns whether a stream with no stated ending stopped inside a call's arguments.
fn ends_inside_call(reply: &Reply) -> bool {
    let is_partial = |block: &Block| matches!(block.part(), Part::ToolCall { arguments, .. } if !arguments.starts_with('{'));
    reply.word.is_none() && reply.blocks.last().is_some_and(is_partial)
}

/// One API's state machine, which folds a stream's events into a response.
pub(super) trait Fold: Send + Sync {
    /// Takes one event, with the name that its framing gave it.
    fn event(&mut self, name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault>;

    /// Returns whether the event that ends the stream has come. Nothing after it is read.
    fn is_over(&self) -> bool;

    /// Decodes the response, or returns [`Fault::BrokeOff`] if its ending never came.
    fn finish(self: Box<Self>) -> Result<Reply, Fault>;

    /// Returns the tokens that have been counted so far, on an API that states any before the end.
    fn into_usage(self: Box<Self>) -> Option<Usage> {
        None
    }
}

/// The ways in which a stream fails.
pub(super) enum Fault {
    /// It carried the provider's error.
    Reported(Failure),
    Malformed(String),
    Oversized,
    BrokeOff,
}

impl Fault {
    pub(super) fn reported(error: &str) -> Self {
        Self::Reported(reported(error))
    }
}

impl From<serde_json::Error> for Fault {
    fn from(cause: serde_json::Error) -> Self {
        Self::Malformed(cause.to_string())
    }
}

/// The deltas that await the host, and all of the text so far.
#[derive(Default)]
pub(super) struct Shown {
    deltas: Vec<Delta>,
    text: String,
    is_parted: bool,
}

impl Shown {
    /// Notes that the next text is of a block of its own, and so follows a newline.
    pub(super) fn new_block(&mut self) {
        self.is_parted = true;
    }

    pub(super) fn text(&mut self, mut piece: String) {
        if piece.is_empty() {
            return;
        }
        if std::mem::take(&mut self.is_parted) && !self.text.is_empty() {
            piece.insert(0, '\n');
        }
        self.text.push_str(&piece);
        self.deltas.push(Delta::Text(piece));
    }

    pub(super) fn reasoning(&mut self, piece: String) {
        self.deltas.extend((!piece.is_empty()).then_some(Delta::Reasoning(piece)));
    }

    pub(super) fn call(&mut self, id: &str, name: &str) {
        self.deltas.extend(
            (!name.is_empty()).then(|| Delta::Call { id: id.to_owned(), name: name.to_owned() }),
        );
    }
}
