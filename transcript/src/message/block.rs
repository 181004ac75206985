//! The content blocks of a message.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use smol_str::ToSmolStr;

use super::Part;
use super::object::{Field, Object};

/// The spellings that writers have used for the id that ties a result to its call.
pub(super) const CALL_ID_NAMES: &[&str] =
    &["toolCallId", "toolUseId", "tool_call_id", "tool_use_id", "callId", "call_id"];

/// A content block of a message: text, an image, reasoning or a tool call. It is cheap to clone,
/// and keeps the fields that we do not know.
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
            "image" => Part::Image {
                media_type: text(&["mimeType", "mediaType", "media_type"]),
                data: text(&["data"]),
            },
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
        Self::from_object(self.fields().cloned().unwrap_or_default().with(name, field))
    }

    /// Returns a copy without that field.
    #[must_use]
    pub fn without_field(&self, name: &str) -> Self {
        self.fields().map_or(self.clone(), |fields| Self::from_object(fields.clone().without(name)))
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
