//! The message type.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{fmt, slice};

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::block::{CALL_ID_NAMES, typed};
use super::decode::Shape;
use super::object::{Field, Object};
use super::{
    Block, MessageView, Part, Role, Sender, StopReason, ToolCall, Usage, epoch, json_text,
    model_facing,
};

/// A host that makes a new tokenizer for each request must not grow its messages for ever.
const MAX_REMEMBERED_MEASURES: usize = 8;

/// A message from the user, the model, a tool or the host.
///
/// A message is immutable and cheap to clone; each `with_` method makes a new one that shares the
/// old one's text. It keeps the fields that we do not know, and goes to and from its stored form
/// through `serde_json`.
///
/// ```
/// use serde_json::json;
/// use turnkeep_transcript::{Block, Message, Role};
///
/// let question = Message::user("What is in the notes?");
/// let call = Message::assistant_blocks([Block::tool_call("c1", "read", json!({"path": "notes.md"}))]);
/// let result = Message::tool_result("c1", "read", "Water the peas.");
///
/// assert_eq!(question.role(), Role::User);
/// assert_eq!(call.tool_calls().count(), 1);
/// assert_eq!(result.text(), "Water the peas.");
/// ```
#[derive(Clone)]
pub struct Message(Arc<Shared>);

/// The shared data of a [`Message`], with its cached values.
struct Shared {
    fields: Object,
    role: Role,
    /// Content that is stored as a string, in the form of a block.
    plain_content: Option<Block>,
    as_user_message: OnceLock<Option<Message>>,
    encoding: OnceLock<Encoding>,
    measures: Mutex<SmallVec<[(u64, u64); 4]>>,
}

/// The length and hash of a message's stored JSON.
#[derive(Clone, Copy)]
struct Encoding {
    length: u64,
    fingerprint: u64,
}

impl Message {
    /// Creates a user message from text.
    pub fn user(text: impl AsRef<str>) -> Self {
        Self::from_object(spoken_by("user").with("content", text.as_ref()))
    }

    /// Creates a user message from text and media blocks.
    pub fn user_blocks(blocks: impl IntoIterator<Item = Block>) -> Self {
        Self::from_object(spoken_by("user").with("content", Vec::from_iter(blocks)))
    }

    /// Creates an assistant message from text.
    pub fn assistant(text: impl AsRef<str>) -> Self {
        Self::assistant_blocks([Block::text(text)])
    }

    /// Creates an assistant message from reasoning, text and tool call blocks.
    pub fn assistant_blocks(blocks: impl IntoIterator<Item = Block>) -> Self {
        Self::from_object(spoken_by("assistant").with("content", Vec::from_iter(blocks)))
    }

    /// Creates a tool result from text. Use [`with_blocks`](Self::with_blocks) for images.
    pub fn tool_result(call_id: &str, tool_name: &str, text: impl AsRef<str>) -> Self {
        let result =
            spoken_by("toolResult").with("toolCallId", call_id).with("toolName", tool_name);
        let result = result.with("content", vec![Block::text(text)]);
        Self::from_object(result.with("isError", Value::Bool(false)))
    }

    /// Creates a tool result that reports a failed call.
    pub fn tool_error(call_id: &str, tool_name: &str, text: impl AsRef<str>) -> Self {
        Self::tool_result(call_id, tool_name, text).with_field("isError", true)
    }

    /// Returns a copy with its content replaced by `blocks`.
    #[must_use]
    pub fn with_blocks(&self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.edited(|fields| fields.with("content", Vec::from_iter(blocks)))
    }

    /// Returns a copy with the API, provider and model that produced it.
    #[must_use]
    pub fn with_model(&self, api: &str, provider: &str, model: &str) -> Self {
        self.edited(|fields| {
            fields.with("api", api).with("provider", provider).with("model", model)
        })
    }

    /// Returns a copy with the provider's token counts.
    #[must_use]
    pub fn with_usage(&self, usage: Usage) -> Self {
        self.with_field("usage", usage.to_stored())
    }

    /// Returns a copy with the stop reason set.
    #[must_use]
    pub fn with_stop_reason(&self, reason: StopReason) -> Self {
        self.with_field("stopReason", reason.name())
    }

    /// Returns a copy of a reply with the fields, given as a JSON object, that only `api` has.
    #[must_use]
    pub fn with_provider_fields(&self, api: impl fmt::Display, fields: &impl Serialize) -> Self {
        self.edited(|message| message.without_provider_fields().with_provider_fields(api, fields))
    }

    /// Returns a copy without its own [`provider_fields`](Self::provider_fields). Its blocks keep theirs.
    #[must_use]
    pub fn without_provider_fields(&self) -> Self {
        match self.provider_fields() {
            Some(_) => self.edited(Object::without_provider_fields),
            None => self.clone(),
        }
    }

    /// Returns a copy with the timestamp set. A message without one gets the time of its append.
    #[must_use]
    pub fn with_timestamp(&self, time: SystemTime) -> Self {
        self.with_field("timestamp", epoch::to_millis(time))
    }

    /// Returns a copy with one field of the stored form set.
    #[must_use]
    pub fn with_field(&self, name: &str, value: impl Into<Value>) -> Self {
        self.edited(|fields| match (name, value.into()) {
            ("content", blocks @ Value::Array(_)) => {
                let json = fields.clone().with(name, blocks).to_json();
                Shape::Message.decode(&json).unwrap_or(fields)
            }
            (_, value) => fields.with(name, value),
        })
    }

    /// Returns a copy without that field.
    #[must_use]
    pub fn without_field(&self, name: &str) -> Self {
        match self.fields().get(name) {
            Some(_) => self.edited(|fields| fields.without(name)),
            None => self.clone(),
        }
    }

    /// Returns the message's role.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// Returns the role as it is stored, which tells unknown roles apart.
    pub fn role_name(&self) -> &str {
        self.str_field("role").unwrap_or_default()
    }

    /// Returns the stored content blocks. A string reads as one text block.
    pub fn blocks(&self) -> &[Block] {
        if let Some(block) = &self.0.plain_content {
            return slice::from_ref(block);
        }
        match self.fields().get("content") {
            Some(Field::Blocks(blocks)) => blocks,
            _ => &[],
        }
    }

    /// Returns the text to show a user, without reasoning or commentary.
    ///
    /// A newline parts two blocks, unless the second [continues](Block::continues) the first.
    pub fn text(&self) -> Cow<'_, str> {
        let (mut text, mut is_parted) = (Cow::Borrowed(""), false);
        let is_shown = |block: &&Block| self.role() != Role::Assistant || !block.is_commentary();
        for block in self.visible_blocks().iter().filter(is_shown) {
            let Some(piece) = block.as_text() else { continue };
            is_parted |= !block.continues();
            if text.is_empty() {
                text = Cow::Borrowed(piece);
            } else if !piece.is_empty() {
                text.to_mut().extend([if is_parted { "\n" } else { "" }, piece]);
            }
            is_parted &= piece.is_empty();
        }
        text
    }

    /// Returns the tool calls that the host is to answer. Those that the provider ran are not among them.
    pub fn tool_calls(&self) -> impl Iterator<Item = ToolCall<'_>> {
        self.blocks().iter().filter_map(ToolCall::of)
    }

    /// Returns the id of the call that a tool result answers.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.fields().any_text(CALL_ID_NAMES)
    }

    /// Returns the name of the tool that produced a result.
    pub fn tool_name(&self) -> Option<&str> {
        self.str_field("toolName")
    }

    /// Returns whether a tool result reports a failure.
    pub fn is_error(&self) -> bool {
        self.fields().is_true("isError")
    }

    /// Returns why the model stopped.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.str_field("stopReason").map(StopReason::from_name)
    }

    /// Returns the provider's own word for why the model stopped, such as `pause_turn` or `SAFETY`.
    pub fn provider_stop_reason(&self) -> Option<&str> {
        self.str_field("turnkeepStopReason")
    }

    /// Returns the provider's message for a reply that ended in an error, or else its word for it.
    pub fn error_message(&self) -> Option<&str> {
        self.str_field("errorMessage")
    }

    /// Returns a reply's fields that only its API has, such as Anthropic's `container`, as the text
    /// of a JSON object.
    pub fn provider_fields(&self) -> Option<&str> {
        self.fields().provider_fields().next().map(|(_, json)| json)
    }

    /// Returns the token usage that the provider reported for this reply.
    pub fn usage(&self) -> Option<Usage> {
        self.field("usage").as_ref().map(Usage::from_stored)
    }

    /// Returns when the message was written.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.field::<f64>("timestamp").map(|millis| epoch::from_millis(millis as i64))
    }

    /// Returns the API that a reply came through, such as `anthropic-messages`.
    pub fn api(&self) -> Option<&str> {
        self.str_field("api")
    }

    /// Returns the provider of the model that wrote a reply.
    pub fn provider(&self) -> Option<&str> {
        self.str_field("provider")
    }

    /// Returns the model that wrote a reply.
    pub fn model(&self) -> Option<&str> {
        self.str_field("model")
    }

    /// Returns the name under which a reply is billed: its provider and model, joined by a slash.
    #[doc(hidden)]
    pub fn model_name(&self) -> String {
        format!("{}/{}", self.provider().unwrap_or("unknown"), self.model().unwrap_or("unknown"))
    }

    /// Returns whether this is a gateway's record of a delivery, which no model wrote.
    pub fn is_mirror(&self) -> bool {
        self.provider() == Some("openclaw")
            && matches!(self.model(), Some("delivery-mirror" | "gateway-injected"))
    }

    /// Returns the stored field of that name, if it holds a string.
    pub fn str_field(&self, name: &str) -> Option<&str> {
        self.fields().text(name)
    }

    /// Returns the stored field of that name, if it holds a `T`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.fields().decode(name)
    }

    /// Returns the message in a role that providers know, or `None` if no model is to see it.
    ///
    /// Summaries, custom messages and shell commands become user messages.
    pub fn for_model(&self) -> Option<&Self> {
        match self.role() {
            Role::User | Role::Assistant | Role::ToolResult => Some(self),
            _ => {
                self.0.as_user_message.get_or_init(|| model_facing::as_user_message(self)).as_ref()
            }
        }
    }

    /// Returns a hash of the stored form, the same in every process. It is computed once.
    pub fn fingerprint(&self) -> u64 {
        self.encoding().fingerprint
    }

    /// Returns the length of the stored JSON, in bytes. It is computed once.
    pub fn json_len(&self) -> u64 {
        self.encoding().length
    }

    /// Returns whether both are clones of one message, which is cheaper to test than equality.
    #[doc(hidden)]
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn from_object(fields: Object) -> Self {
        let plain_content = match fields.get("content") {
            Some(text @ Field::Text(_)) => {
                Some(Block::from_object(typed("text").with("text", text.clone())))
            }
            _ => None,
        };
        Self(Arc::new(Shared {
            role: fields.text("role").map_or(Role::Other, Role::from_name),
            fields,
            plain_content,
            as_user_message: OnceLock::new(),
            encoding: OnceLock::new(),
            measures: Mutex::default(),
        }))
    }

    pub(crate) fn fields(&self) -> &Object {
        &self.0.fields
    }

    /// Adds the fields that the format requires of a writer and that the host left out.
    pub(crate) fn completed(&self, now: SystemTime) -> Self {
        let mut missing: Vec<(&str, Field)> = Vec::new();
        let mut require = |name, default: &dyn Fn() -> Field| {
            if self.fields().get(name).is_none() {
                missing.push((name, default()));
            }
        };
        if self.role() == Role::Assistant {
            for name in ["api", "provider", "model"] {
                require(name, &|| "unknown".into());
            }
            require("usage", &|| Usage::default().to_stored().into());
            require("stopReason", &|| match self.tool_calls().next() {
                Some(_) => StopReason::ToolUse.name().into(),
                None => StopReason::Stop.name().into(),
            });
        }
        require("timestamp", &|| Value::from(epoch::to_millis(now)).into());
        if missing.is_empty() {
            return self.clone();
        }
        self.edited(|fields| {
            missing.into_iter().fold(fields, |fields, (name, value)| fields.with(name, value))
        })
    }

    fn edited(&self, edit: impl FnOnce(Object) -> Object) -> Self {
        Self::from_object(edit(self.fields().clone()))
    }

    fn visible_blocks(&self) -> &[Block] {
        self.for_model().map_or(&[], Self::blocks)
    }

    fn encoding(&self) -> Encoding {
        *self.0.encoding.get_or_init(|| {
            let json = self.fields().to_json();
            Encoding { length: json.len() as u64, fingerprint: xxh3_64(json.as_bytes()) }
        })
    }
}

fn spoken_by(role: &str) -> Object {
    Object::default().with("role", role)
}

impl MessageView for Message {
    fn role(&self) -> Role {
        self.role()
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.visible_blocks().iter().map(Block::part)
    }

    fn part_type(&self, index: usize) -> Option<&str> {
        self.visible_blocks().get(index)?.str_field("type")
    }

    fn tool_call_id(&self) -> Option<&str> {
        self.tool_call_id()
    }

    fn tool_name(&self) -> Option<&str> {
        self.tool_name()
    }

    fn is_error(&self) -> bool {
        self.is_error()
    }

    fn has_signed_calls(&self) -> bool {
        // Gemini signs the first call for all. OpenRouter passes that on as an encrypted detail.
        self.blocks().iter().any(|block| block.str_field("thoughtSignature").is_some())
            || self.provider_fields().is_some_and(|json| json.contains("reasoning.encrypted"))
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage()
    }

    fn timestamp(&self) -> Option<SystemTime> {
        self.timestamp()
    }

    fn sender(&self) -> Option<Sender> {
        self.sender()
    }

    fn details(&self) -> Option<&str> {
        self.fields().json("details")
    }

    fn measured(&self, key: u64, measure: impl FnOnce() -> u64) -> u64 {
        let measures = || self.0.measures.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, size)) = measures().iter().find(|(known, _)| *known == key) {
            return size;
        }
        // The lock is free meanwhile, since one measure may be built on another.
        let size = measure();
        let mut measures = measures();
        if measures.len() == MAX_REMEMBERED_MEASURES {
            measures.remove(0);
        }
        measures.push((key, size));
        size
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        let json = json_text::compact(Box::<RawValue>::deserialize(decoder)?.get());
        let fields = Shape::Message.decode(&json).map_err(de::Error::custom)?;
        match fields.text("role") {
            Some(_) => Ok(Self::from_object(fields)),
            None => Err(de::Error::missing_field("role")),
        }
    }
}

/// Messages are equal if they would be stored as the same text.
impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.fields().to_json() == other.fields().to_json()
    }
}

impl Eq for Message {}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.fields().to_json())
    }
}
