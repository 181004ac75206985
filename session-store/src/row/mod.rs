//! Rows: the store's record of each conversation.

mod bookkeeping;
mod counters;
mod fields;
mod lasting;
mod lineage;
mod preferences;
mod receipts;
mod skills;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use smol_str::SmolStr;

pub use self::bookkeeping::{RowFlag, RowSignal};
pub use self::counters::{CheckpointReason, FlushOutcome, TurnUsage};
pub use self::fields::{ChatType, Delivery, OverrideSource, SendPolicy};
pub(crate) use self::receipts::RECEIPT_FIELDS;
pub use self::receipts::Receipt;
pub use self::skills::SkillsPrompt;
pub(crate) use self::skills::sha256_hex;
use crate::error::Error;
use crate::{epoch, json};

/// The record of one conversation: its current session, counters, preferences and address.
///
/// It is a JSON object that keeps its order and every field, known or not. A clone shares its
/// memory with the original. A getter returns `None` for a field that is absent or mistyped.
///
/// ```
/// use turnkeep_session_store::Row;
///
/// let mut row = Row::parse(r#"{"totalTokens": 1200, "mine": {"b": 1, "a": 2}}"#)?;
/// row.set("label", "Harbour crew")?;
/// assert_eq!(row.total_tokens(), Some(1200));
/// assert_eq!(row.to_json(), r#"{"totalTokens":1200,"mine":{"b":1,"a":2},"label":"Harbour crew"}"#);
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Row {
    fields: Arc<Vec<(SmolStr, Field)>>,
}

/// The value of one field of a row.
#[derive(Clone, PartialEq, Eq)]
enum Field {
    /// A string, decoded so that it can be lent.
    Text(SmolStr),
    /// Any other value, as compact and valid JSON.
    Json(SmolStr),
}

impl Field {
    fn from_json(text: &str) -> Self {
        match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            None => Self::Json(json::compact(text).into()),
            Some(plain) if !plain.contains('\\') => Self::Text(plain.into()),
            Some(_) => serde_json::from_str::<String>(text)
                .map_or_else(|_| Self::Json(text.into()), |decoded| Self::Text(decoded.into())),
        }
    }

    fn to_json(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => json::quote(text).into(),
            Self::Json(text) => text.as_str().into(),
        }
    }
}

impl Row {
    /// Parses a JSON object, and updates fields that older writers spelled differently.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidRow`] if the text is not a JSON object.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut row = Self::parse_object(text).map_err(invalid)?;
        row.modernize();
        Ok(row)
    }

    /// Returns the row as compact JSON.
    pub fn to_json(&self) -> String {
        let mut out = String::from("{");
        for (name, field) in self.fields.iter() {
            if out.len() > 1 {
                out.push(',');
            }
            out.extend([&json::quote(name), ":", &field.to_json()]);
        }
        out + "}"
    }

    /// Returns the names of the fields, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| name.as_str())
    }

    /// Returns whether the row has the field, whatever its value.
    pub fn contains(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    /// Returns any field, deserialised, or `None` if it is absent or of another type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&self.field(name)?.to_json()).ok()
    }

    /// Returns a string field without copying it.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.field(name)? {
            Field::Text(text) => Some(text),
            Field::Json(_) => None,
        }
    }

    /// Sets a field, replacing it in place or adding it at the end.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidRow`] if `value` has no JSON form.
    pub fn set(&mut self, name: &str, value: impl Serialize) -> Result<(), Error> {
        self.set_json(name, &serde_json::to_string(&value).map_err(invalid)?);
        Ok(())
    }

    /// Removes a field, and returns whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        self.position(name).map(|index| Arc::make_mut(&mut self.fields).remove(index)).is_some()
    }

    pub(crate) fn parse_object(text: &str) -> serde_json::Result<Self> {
        let members: IndexMap<SmolStr, &RawValue> = serde_json::from_str(text)?;
        let fields = members.into_iter().map(|(name, raw)| (name, Field::from_json(raw.get())));
        Ok(Self { fields: Arc::new(fields.collect()) })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names().position(|candidate| candidate == name)
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|(candidate, _)| candidate == name).map(|(_, field)| field)
    }

    fn put(&mut self, name: &str, field: Field) {
        match self.position(name) {
            Some(index) if self.fields[index].1 == field => {}
            Some(index) => Arc::make_mut(&mut self.fields)[index].1 = field,
            None => Arc::make_mut(&mut self.fields).push((name.into(), field)),
        }
    }

    pub(crate) fn set_json(&mut self, name: &str, valid_json: &str) {
        self.put(name, Field::from_json(valid_json));
    }

    pub(crate) fn set_text(&mut self, name: &str, text: &str) {
        self.put(name, Field::Text(text.into()));
    }

    pub(crate) fn set_value(&mut self, name: &str, value: impl Into<serde_json::Value>) {
        self.set_json(name, &value.into().to_string());
    }

    pub(crate) fn set_or_remove(
        &mut self,
        name: &str,
        value: Option<impl Into<serde_json::Value>>,
    ) {
        match value {
            Some(value) => self.set_value(name, value),
            None => _ = self.remove(name),
        }
    }

    pub(crate) fn set_time(&mut self, name: &str, time: SystemTime) {
        self.set_value(name, epoch::millis(time));
    }

    /// Returns a nested object, which is as ordered and tolerant as a row.
    pub(crate) fn object(&self, name: &str) -> Option<Self> {
        Self::parse_object(&self.field(name)?.to_json()).ok()
    }

    pub(crate) fn set_object(&mut self, name: &str, object: &Self) {
        self.put(name, Field::Json(object.to_json().into()));
    }

    /// Returns a field that is a string with more than space in it.
    pub(crate) fn filled(&self, name: &str) -> Option<&str> {
        self.text(name).map(str::trim).filter(|text| !text.is_empty())
    }

    /// Returns an id, which channels give either as a string or as a number.
    pub(crate) fn id(&self, name: &str) -> Option<String> {
        self.filled(name).map(String::from).or_else(|| Some(self.get::<i64>(name)?.to_string()))
    }

    /// Returns a number, even if it was stored as text.
    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        let as_text = || self.filled(name)?.parse().ok().filter(|number: &f64| number.is_finite());
        self.get(name).or_else(as_text)
    }

    /// Returns an instant. One with ten digits is in seconds, since as milliseconds it would be in
    /// 1970.
    pub(crate) fn millis(&self, name: &str) -> Option<i64> {
        let stored = self.number(name)?;
        let millis = if (1e9..1e10).contains(&stored) { stored * 1e3 } else { stored };
        Some(epoch::clamp(millis as i64))
    }

    pub(crate) fn count(&self, name: &str) -> Option<u64> {
        self.number(name).filter(|count| *count >= 0.0).map(|count| count as u64)
    }

    pub(crate) fn copy_from(&mut self, source: &Self, names: &[&str]) {
        for name in names {
            if let Some(field) = source.field(name) {
                self.put(name, field.clone());
            }
        }
    }

    pub(crate) fn remove_all(&mut self, names: &[&str]) {
        for name in names {
            self.remove(name);
        }
    }

    fn modernize(&mut self) {
        self.rename("provider", "channel");
        self.rename("lastProvider", "lastChannel");
        self.rename("room", "groupChannel");
        self.remove("room");
        for name in ["sessionId", "model", "modelProvider"] {
            if let Some(trimmed) = self.text(name).map(|text| SmolStr::new(text.trim())) {
                self.put(name, Field::Text(trimmed));
            }
        }
        if self.filled("model").is_none() {
            self.remove_all(&["model", "modelProvider"]);
        }
        if self.text("sessionFile").is_none() {
            self.remove("sessionFile");
        }
        if let Some(mut snapshot) = self.object("skillsSnapshot")
            && snapshot.remove("resolvedSkills")
        {
            self.set_object("skillsSnapshot", &snapshot);
        }
    }

    fn rename(&mut self, old: &str, new: &str) {
        if let Some(index) = self.position(old)
            && !self.contains(new)
        {
            Arc::make_mut(&mut self.fields)[index].0 = new.into();
        }
    }
}

fn invalid(error: serde_json::Error) -> Error {
    Error::InvalidRow { reason: error.to_string() }
}

impl std::fmt::Debug for Row {
    /// Leaves the values out, since a checkpoint's summary is the text of a conversation.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Row")
            .field("session_id", &self.text("sessionId"))
            .field("fields", &self.names().collect::<Vec<_>>())
            .finish()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.fields.len()))?;
        for (name, field) in self.fields.iter() {
            match field {
                Field::Text(text) => map.serialize_entry(name, text)?,
                Field::Json(text) => {
                    let raw: &RawValue = serde_json::from_str(text).map_err(S::Error::custom)?;
                    map.serialize_entry(name, raw)?;
                }
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get()).map_err(serde::de::Error::custom)
    }
}
