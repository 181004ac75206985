//! A JSON object that keeps its order and its unknown fields.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::{SmolStr, ToSmolStr};

use super::{Block, Message, json_text};

/// Begins the name of a field that holds one API's own JSON. The API's name follows.
const PROVIDER_PREFIX: &str = "turnkeep:";

/// A JSON object as an ordered list of fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object(Vec<(SmolStr, Field)>);

/// A field's value: decoded text, blocks or a message, or undecoded JSON.
#[derive(Clone, Debug)]
pub(crate) enum Field {
    Text(SmolStr),
    /// Valid JSON text without a line break.
    Json(SmolStr),
    Blocks(Vec<Block>),
    Message(Message),
    Block(Object),
}

impl Object {
    pub(crate) fn with_capacity(fields: usize) -> Self {
        Self(Vec::with_capacity(fields))
    }

    /// Adds a field without looking for one of the same name.
    pub(super) fn push(&mut self, name: SmolStr, field: Field) {
        self.0.push((name, field));
    }

    /// Returns the field of that name, or the last if it repeats, as in JavaScript.
    pub(crate) fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, field)| field)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Field::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the first of several spellings that holds a string.
    pub(crate) fn any_text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    /// Returns the JSON text of a value that was left undecoded.
    pub(crate) fn json(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Field::Json(json) => Some(json),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.json(name) == Some("true")
    }

    /// Deserialises a field, or returns `None` if it is absent or is not a `T`.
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

    /// Copies the fields of these names that `source` has.
    pub(crate) fn with_copies(self, source: &Self, names: &[&str]) -> Self {
        let found = names.iter().filter_map(|name| Some((name, source.get(name)?)));
        found.fold(self, |object, (name, field)| object.with(name, field.clone()))
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.0.retain(|(key, _)| key != name);
        self
    }

    /// Returns the fields that hold an API's own JSON, each as the API's name and the JSON text.
    pub(super) fn provider_fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, field)| match field {
            Field::Json(json) => Some((name.strip_prefix(PROVIDER_PREFIX)?, json.as_str())),
            _ => None,
        })
    }

    pub(super) fn with_provider_fields(self, api: impl Display, fields: &impl Serialize) -> Self {
        self.with(&format!("{PROVIDER_PREFIX}{api}"), Field::json(fields))
    }

    pub(super) fn without_provider_fields(mut self) -> Self {
        self.0.retain(|(name, _)| !name.starts_with(PROVIDER_PREFIX));
        self
    }

    pub(crate) fn write_json(&self, bytes: &mut Vec<u8>) {
        serde_json::to_writer(bytes, self).expect("keys are strings and stored JSON text is valid");
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("keys are strings and stored JSON text is valid")
    }
}

impl Field {
    /// Creates a field from a value's JSON text, keeping the order of keys and the digits of numbers.
    /// A value that JSON cannot hold becomes `null`.
    pub(super) fn json(value: &(impl Serialize + ?Sized)) -> Self {
        let json = serde_json::to_string(value).unwrap_or_else(|_| "null".to_owned());
        Self::Json(json_text::compact(&json_text::mend_surrogates(&json)).into())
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
