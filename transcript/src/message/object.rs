//! A JSON object that keeps its order and its unknown fields, and is decoded in one pass.
//!
//! Strings, content blocks and a nested message are decoded. Every other value stays as its JSON
//! text, so big integers and odd numbers survive, and nobody pays for a value that nobody reads.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::{SmolStr, ToSmolStr};

use super::json_text::mend_surrogates;
use super::{Block, Message};

#[derive(Clone, Debug, Default)]
pub(crate) struct Object(Vec<(SmolStr, Field)>);

#[derive(Clone, Debug)]
pub(crate) enum Field {
    Text(SmolStr),
    /// Valid JSON text without a line break.
    Json(SmolStr),
    Blocks(Vec<Block>),
    Message(Message),
    Block(Object),
}

/// What an object stands for, which decides how its fields are decoded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Entry,
    Message,
    Block,
}

impl Shape {
    fn usual_field_count(self) -> usize {
        match self {
            Self::Entry => 5,
            Self::Message => 8,
            Self::Block => 4,
        }
    }
}

impl Object {
    /// Decodes one line of JSON. A lone surrogate escape reads as U+FFFD.
    pub(crate) fn parse(json: &str, shape: Shape) -> serde_json::Result<Self> {
        let json = mend_surrogates(json);
        let mut decoder = serde_json::Deserializer::from_str(&json);
        let object = decoder.deserialize_map(shape)?;
        decoder.end()?;
        Ok(object)
    }

    pub(crate) fn with_capacity(fields: usize) -> Self {
        Self(Vec::with_capacity(fields))
    }

    /// Of a repeated name the last counts, as in JavaScript.
    pub(crate) fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, field)| field)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Field::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The first of several spellings that holds a string.
    pub(crate) fn any_text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    /// The JSON text of a value that was left undecoded.
    pub(crate) fn json(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Field::Json(json) => Some(json),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.json(name) == Some("true")
    }

    /// `None` if the field is absent or is no `T`.
    pub(crate) fn decode<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        match self.get(name)? {
            Field::Json(json) => serde_json::from_str(json).ok(),
            field => serde_json::to_value(field).and_then(serde_json::from_value).ok(),
        }
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Field>) {
        match self.0.iter_mut().rfind(|(key, _)| key == name) {
            Some((_, field)) => *field = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }

    pub(crate) fn with(mut self, name: &str, value: impl Into<Field>) -> Self {
        self.set(name, value);
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.0.retain(|(key, _)| key != name);
        self
    }

    pub(crate) fn write_json(&self, bytes: &mut Vec<u8>) {
        serde_json::to_writer(bytes, self).expect("keys are strings and stored JSON text is valid");
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("keys are strings and stored JSON text is valid")
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Value> for Field {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.into()),
            value => Self::Json(value.to_smolstr()),
        }
    }
}

impl From<Vec<Block>> for Field {
    fn from(blocks: Vec<Block>) -> Self {
        Self::Blocks(blocks)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name.as_str(), field)))
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Json(json) => serde_json::from_str::<&RawValue>(json)
                .map_err(ser::Error::custom)?
                .serialize(serializer),
            Self::Blocks(blocks) => blocks.serialize(serializer),
            Self::Message(message) => message.serialize(serializer),
            Self::Block(object) => object.serialize(serializer),
        }
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
        let mut fields = Vec::with_capacity(self.usual_field_count());
        while let Some(Name(name)) = map.next_key()? {
            let field = match (self, name.as_str()) {
                (Self::Entry, "message") => map.next_value_seed(Expected::Message)?,
                (Self::Entry | Self::Message, "content") => {
                    map.next_value_seed(Expected::Content)?
                }
                (Self::Block, "type" | "text" | "thinking" | "data") => {
                    map.next_value_seed(Expected::Text)?
                }
                (Self::Block, "arguments" | "input") => {
                    Field::Json(map.next_value::<&RawValue>()?.get().into())
                }
                _ => text_or_json(map.next_value()?).map_err(de::Error::custom)?,
            };
            fields.push((name, field));
        }
        Ok(Object(fields))
    }
}

fn text_or_json(value: &RawValue) -> serde_json::Result<Field> {
    let json = value.get();
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Field::Text(text.into()),
        Some(_) => Field::Text(serde_json::from_str::<Name>(json)?.0),
        None => Field::Json(json.into()),
    })
}

/// A string that is decoded without passing through a `String`.
struct Name(SmolStr);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        match decoder.deserialize_str(Expected::Text)? {
            Field::Text(text) => Ok(Self(text)),
            _ => Err(de::Error::custom("expected a string")),
        }
    }
}

/// What a value usually is. A value of any other type is kept as JSON text.
#[derive(Clone, Copy)]
enum Expected {
    Text,
    Content,
    Block,
    Message,
}

impl<'de> DeserializeSeed<'de> for Expected {
    type Value = Field;

    fn deserialize<D: Deserializer<'de>>(self, decoder: D) -> Result<Field, D::Error> {
        decoder.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Expected {
    type Value = Field;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Field, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Field, A::Error> {
        if !matches!(self, Self::Content) {
            return Value::deserialize(SeqAccessDeserializer::new(list)).map(Field::from);
        }
        let mut blocks = Vec::with_capacity(2);
        while let Some(field) = list.next_element_seed(Self::Block)? {
            blocks.push(Block::from_field(field));
        }
        Ok(Field::Blocks(blocks))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Field, A::Error> {
        Ok(match self {
            Self::Message => Field::Message(Message::from_object(Shape::Message.visit_map(map)?)),
            Self::Block => Field::Block(Shape::Block.visit_map(map)?),
            _ => Value::deserialize(MapAccessDeserializer::new(map))?.into(),
        })
    }

    fn visit_unit<E>(self) -> Result<Field, E> {
        Ok(Value::Null.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Field, E> {
        Ok(Value::from(value).into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Field, E> {
        Ok(Value::from(value).into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Field, E> {
        Ok(Value::from(value).into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Field, E> {
        Ok(Value::from(value).into())
    }
}
