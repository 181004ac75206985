//! JSON objects that arrive in pieces.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::json::Object;

/// The fields of one piece that are not `null`, borrowed from its event.
#[derive(Default)]
pub(crate) struct Pairs<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Pairs<'a> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// Returns a field's text, which is empty if it holds none.
    pub(crate) fn text(&self, name: &str) -> String {
        self.get(name).and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pairs<'a> {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        decoder.deserialize_any(PairsVisitor)
    }
}

/// A field's name, borrowed unless it has an escape in it.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// The visitor that reads an object, or `null` for an empty one.
struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Pairs<'de>, E> {
        Ok(Pairs::default())
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Pairs<'de>, Map::Error> {
        let mut pairs = Vec::new();
        while let Some((Name(name), value)) = map.next_entry::<_, Option<&RawValue>>()? {
            pairs.extend(value.map(|value| (name, value)));
        }
        Ok(Pairs(pairs))
    }
}

/// An object whose strings and lists grow piece by piece.
#[derive(Default)]
pub(crate) struct Partial(BTreeMap<String, Field>);

/// The value so far of one field.
enum Field {
    Text(String),
    List(Vec<Box<RawValue>>),
    Whole(Box<RawValue>),
}

impl Field {
    fn of(value: &RawValue) -> Self {
        let parsed = match value.get().as_bytes().first() {
            Some(b'"') => serde_json::from_str(value.get()).map(Self::Text).ok(),
            Some(b'[') => serde_json::from_str(value.get()).map(Self::List).ok(),
            _ => None,
        };
        parsed.unwrap_or_else(|| Self::Whole(value.to_owned()))
    }
}

impl Partial {
    /// Appends to a string or a list, and replaces any other value. Returns the piece of a string.
    pub(crate) fn append(&mut self, name: &str, value: &RawValue) -> Option<String> {
        match (self.0.get_mut(name), Field::of(value)) {
            (Some(Field::Text(text)), Field::Text(piece)) => {
                text.push_str(&piece);
                return Some(piece);
            }
            (Some(Field::List(list)), Field::List(more)) => list.extend(more),
            (_, Field::Text(piece)) => {
                self.0.insert(name.to_owned(), Field::Text(piece.clone()));
                return Some(piece);
            }
            (_, field) => _ = self.0.insert(name.to_owned(), field),
        }
        None
    }

    /// Appends to a field that we do not know, which may as well be a label that every piece repeats.
    pub(crate) fn append_unless_repeated(&mut self, name: &str, value: &RawValue) {
        if !matches!((self.0.get(name), Field::of(value)), (Some(Field::Text(old)), Field::Text(new)) if *old == new)
        {
            self.append(name, value);
        }
    }

    pub(crate) fn replace(&mut self, name: &str, value: &RawValue) {
        match self.0.get_mut(name) {
            Some(Field::Whole(old)) if old.get() == value.get() => {}
            Some(field) => *field = Field::Whole(value.to_owned()),
            None => _ = self.0.insert(name.to_owned(), Field::Whole(value.to_owned())),
        }
    }

    /// Adds one element to a list.
    pub(crate) fn push(&mut self, name: &str, element: &RawValue) {
        match self.0.get_mut(name) {
            Some(Field::List(list)) => list.push(element.to_owned()),
            _ => _ = self.0.insert(name.to_owned(), Field::List(vec![element.to_owned()])),
        }
    }

    pub(crate) fn into_object(self) -> Object {
        self.0.into_iter().fold(Object::default(), |object, (name, field)| match field {
            Field::Text(text) => object.with(&name, &text),
            Field::List(list) => object.with(&name, &list),
            Field::Whole(value) => object.with(&name, &value),
        })
    }
}

impl From<Object> for Partial {
    fn from(object: Object) -> Self {
        Self(object.0.into_iter().map(|(name, value)| (name, Field::of(&value))).collect())
    }
}
