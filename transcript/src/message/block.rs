//! The content blocks of a message.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use smol_str::ToSmolStr;

use super::object::{Field, Object};
use super::{MediaSource, Part, media};

/// The spellings that writers have used for the id that ties a result to its call.
pub(super) const CALL_ID_NAMES: &[&str] =
    &["toolCallId", "toolUseId", "tool_call_id", "tool_use_id", "callId", "call_id"];

/// The flag of a text block that goes on from the one before it, with no break between them.
const CONTINUES: &str = "turnkeepContinues";

/// A content block of a message: text, a medium, reasoning, a tool call, or a provider's own content.
/// It is cheap to clone, and keeps the fields that we do not know.
///
/// ```
/// use serde_json::json;
/// use turnkeep_transcript::{Block, Part};
///
/// let call = Block::tool_call("call_1", "read", json!({"path": "notes.md"}));
/// assert!(matches!(call.part(), Part::ToolCall { name: "read", .. }));
/// ```
#[derive(Clone)]
pub struct Block(Arc<Field>);

impl Block {
    /// Creates a text block.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::from_object(typed("text").with("text", text.as_ref()))
    }

    /// Creates an image block from a media type such as `image/png` and base64 data.
    pub fn image(media_type: &str, base64: impl AsRef<str>) -> Self {
        Self::from_object(typed("image").with("data", base64.as_ref()).with("mimeType", media_type))
    }

    /// Creates a block for a document, a recording or an image, of a type such as `application/pdf`.
    ///
    /// A model that cannot take it is sent a note in its place.
    ///
    /// ```
    /// use turnkeep::{Block, MediaSource, Message};
    ///
    /// let lease = Block::media("application/pdf", MediaSource::Url("https://example.org/lease.pdf"));
    /// let question = Message::user_blocks([lease.with_name("lease.pdf"), Block::text("When does it end?")]);
    /// assert_eq!(question.text(), "When does it end?");
    /// ```
    #[doc(alias = "document", alias = "audio", alias = "video", alias = "file", alias = "pdf")]
    pub fn media(media_type: &str, source: MediaSource<'_>) -> Self {
        Self::from_object(media::stored(media_type, source))
    }

    /// Creates a block from a JSON object in one API's own format. That API is sent it unchanged, and
    /// no other is sent it.
    ///
    /// ```
    /// use turnkeep::transcript::Part;
    /// use turnkeep::{Api, Block};
    ///
    /// let upload = serde_json::json!({"type": "container_upload", "file_id": "file_01"});
    /// let block = Block::provider(Api::AnthropicMessages, &upload);
    /// assert!(matches!(block.part(), Part::Provider { api: "anthropic-messages", .. }));
    /// ```
    pub fn provider(api: impl fmt::Display, content: &impl Serialize) -> Self {
        Self::from_object(typed("providerContent").with_provider_fields(api, content))
    }

    /// Creates a reasoning block, with the provider's signature if there is one.
    pub fn thinking(text: impl AsRef<str>, signature: Option<&str>) -> Self {
        let mut fields = typed("thinking").with("thinking", text.as_ref());
        if let Some(signature) = signature {
            fields.set("thinkingSignature", signature);
        }
        Self::from_object(fields)
    }

    /// Creates a tool call block.
    pub fn tool_call(id: &str, name: &str, arguments: Value) -> Self {
        let call = typed("toolCall").with("id", id).with("name", name);
        Self::from_object(call.with("arguments", Field::Json(arguments.to_smolstr())))
    }

    /// Returns a typed view of the block, whichever spelling its writer used.
    pub fn part(&self) -> Part<'_> {
        let Some(fields) = self.fields() else { return Part::Other };
        let text = |names| fields.any_text(names).unwrap_or_default();
        match fields.text("type").unwrap_or_default() {
            "text" => fields.text("text").map_or(Part::Other, Part::Text),
            kind @ ("image" | "media" | "document" | "audio" | "video") => {
                media::part(kind, fields)
            }
            "thinking" => Part::Thinking {
                text: text(&["thinking"]),
                signature: fields.text("thinkingSignature"),
            },
            "redacted_thinking" => Part::RedactedThinking { data: text(&["data"]) },
            "toolCall" | "toolUse" | "functionCall" | "tool_use" | "tool_call"
            | "function_call" => Part::ToolCall {
                id: fields.text("id").unwrap_or_else(|| text(CALL_ID_NAMES)),
                name: text(&["name"]),
                arguments: fields.json("arguments").or(fields.json("input")).unwrap_or("{}"),
            },
            "providerContent" => (fields.provider_fields().next())
                .map_or(Part::Other, |(api, json)| Part::Provider { api, json }),
            _ => Part::Other,
        }
    }

    /// Returns the text of a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self.part() {
            Part::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns whether this text goes on from the block before it, as a cited sentence's pieces do.
    pub fn continues(&self) -> bool {
        self.fields().is_some_and(|fields| fields.is_true(CONTINUES))
    }

    /// Returns whether this text is the model's commentary on its work, which is not for the user.
    pub fn is_commentary(&self) -> bool {
        self.str_field("textSignature").is_some_and(|json| json.contains(r#""phase":"commentary""#))
    }

    /// Returns the fields that only the API of this name is sent, as the text of a JSON object.
    pub fn provider_fields(&self, api: &str) -> Option<&str> {
        self.fields()?.provider_fields().find(|(name, _)| *name == api).map(|(_, json)| json)
    }

    /// Returns a copy with fields, given as a JSON object, that only `api` is sent. A document's
    /// `citations` switch on Anthropic is one.
    #[must_use]
    pub fn with_provider_fields(&self, api: impl fmt::Display, fields: &impl Serialize) -> Self {
        self.edited(|block| block.with_provider_fields(api, fields))
    }

    /// Returns a copy without the fields of any one API.
    #[must_use]
    pub fn without_provider_fields(&self) -> Self {
        match self.fields().and_then(|fields| fields.provider_fields().next()) {
            Some(_) => self.edited(Object::without_provider_fields),
            None => self.clone(),
        }
    }

    /// Returns a copy of a medium with its file name, which the model may see.
    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        self.with_field("name", name)
    }

    /// Returns a copy of a call with other arguments, whose keys keep their order.
    #[must_use]
    pub fn with_arguments(&self, arguments: &(impl Serialize + ?Sized)) -> Self {
        self.edited(|call| call.with("arguments", Field::json(arguments)))
    }

    /// Returns a copy of a text that [continues](Self::continues) the block before it.
    #[must_use]
    pub fn continuing(&self) -> Self {
        self.with_field(CONTINUES, true)
    }

    /// Returns the field of that name, if it holds a string.
    pub fn str_field(&self, name: &str) -> Option<&str> {
        self.fields()?.text(name)
    }

    /// Returns the field of that name, if it holds a `T`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.fields()?.decode(name)
    }

    /// Returns a copy with one field set.
    #[must_use]
    pub fn with_field(&self, name: &str, value: impl Into<Value>) -> Self {
        let field = match name {
            "arguments" | "input" => Field::Json(value.into().to_smolstr()),
            _ => value.into().into(),
        };
        self.edited(|fields| fields.with(name, field))
    }

    /// Returns a copy without that field.
    #[must_use]
    pub fn without_field(&self, name: &str) -> Self {
        self.fields().map_or(self.clone(), |fields| Self::from_object(fields.clone().without(name)))
    }

    fn edited(&self, edit: impl FnOnce(Object) -> Object) -> Self {
        Self::from_object(edit(self.fields().cloned().unwrap_or_default()))
    }

    pub(super) fn from_field(field: Field) -> Self {
        Self(Arc::new(field))
    }

    pub(super) fn from_object(fields: Object) -> Self {
        Self::from_field(Field::Block(fields))
    }

    /// Returns the fields, or `None` if a writer put a non-object into a content list.
    fn fields(&self) -> Option<&Object> {
        match &*self.0 {
            Field::Block(fields) => Some(fields),
            _ => None,
        }
    }
}

pub(super) fn typed(block_type: &str) -> Object {
    Object::default().with("type", block_type)
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || serde_json::to_string(self).ok() == serde_json::to_string(other).ok()
    }
}

impl Eq for Block {}

impl fmt::Debug for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
