//! The table of keys against the types that read a file.

use std::collections::BTreeSet;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::config::file::{OnlySession, Root};
use crate::config::keys::{Shape, places};

/// Leads a type to one place in a file, and fails there with the fields that it asks for.
struct Probe<'a>(&'a [&'static str]);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| Error::custom("no struct"))?;
        visitor.visit_map(MapDeserializer::new([(*step, Probe(rest))].into_iter()))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.0.get(1..).map(Probe).into_iter()))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            [] => Err(Error::custom(format!("fields {}", fields.join(" ")))),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[test]
fn the_table_has_exactly_the_keys_that_are_deserialized() {
    for (place, shape) in places() {
        let errors =
            [Root::deserialize(Probe(&place)).err(), OnlySession::deserialize(Probe(&place)).err()];
        let messages: Vec<_> = errors.iter().flatten().map(Error::to_string).collect();
        let fields = messages.iter().filter_map(|message| message.strip_prefix("fields "));
        let read: BTreeSet<_> = fields.flat_map(str::split_whitespace).collect();
        let listed = match shape {
            Shape::Object(keys) => keys.iter().map(|(key, _)| *key).collect(),
            _ => BTreeSet::new(),
        };
        assert_eq!(listed, read, "{place:?}");
    }
}
