//! Changes some fields of a stored object, and leaves every other value byte for byte.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;

use super::line::lossy;

/// A set of field changes: each field's new JSON text, or `None` to remove it.
#[derive(Debug, Default)]
pub(crate) struct Patch(Vec<(&'static str, Option<String>)>);

impl Patch {
    pub(crate) fn set(&mut self, name: &'static str, value: impl Serialize) {
        let json = serde_json::to_string(&value).expect("our own values are valid JSON");
        self.0.push((name, Some(json)));
    }

    pub(crate) fn remove(&mut self, name: &'static str) {
        self.0.push((name, None));
    }

    /// Returns the patched object. New fields go after the first, so that `message` stays last.
    /// Bytes that are not an object, or that need no change, are returned as they are.
    pub(crate) fn apply<'a>(&self, object: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return Cow::Borrowed(object);
        }
        let text = lossy(object);
        let Some(stored) = members(&text) else { return Cow::Borrowed(object) };
        let mut patched: Vec<(Cow<'_, str>, &str)> = Vec::new();
        for member in &stored {
            match self.0.iter().find(|(name, _)| member.is_named(name)) {
                Some((_, Some(json))) => patched.push((member.key.into(), json)),
                Some((_, None)) => {}
                None => patched.push((member.key.into(), member.value)),
            }
        }
        let added = self.0.iter().filter(|(name, _)| !stored.iter().any(|old| old.is_named(name)));
        let added =
            added.filter_map(|(name, json)| Some((format!("\"{name}\"").into(), json.as_deref()?)));
        let place = patched.len().min(1);
        patched.splice(place..place, added);

        let old = stored.iter().map(|member| (member.key, member.value));
        if patched.iter().map(|(key, value)| (key.as_ref(), *value)).eq(old) {
            return Cow::Borrowed(object);
        }
        Cow::Owned(join(&patched).into_bytes())
    }

    /// Returns where the value of a field is in the text of an object.
    pub(crate) fn locate(object: &str, name: &str) -> Option<Range<usize>> {
        let value = members(object)?.iter().rfind(|member| member.is_named(name))?.value;
        let start = value.as_ptr().addr() - object.as_ptr().addr();
        Some(start..start + value.len())
    }
}

fn join(members: &[(Cow<'_, str>, &str)]) -> String {
    let mut object = String::from("{");
    for (position, (key, value)) in members.iter().enumerate() {
        object.extend([if position == 0 { "" } else { "," }, key, ":", value]);
    }
    object + "}"
}

/// A key and its value, both as JSON text.
struct Member<'a> {
    key: &'a str,
    value: &'a str,
}

impl Member<'_> {
    fn is_named(&self, name: &str) -> bool {
        if self.key.contains('\\') {
            return serde_json::from_str::<String>(self.key).is_ok_and(|key| key == name);
        }
        self.key.trim_matches('"') == name
    }
}

fn members(object: &str) -> Option<Vec<Member<'_>>> {
    serde_json::Deserializer::from_str(object).deserialize_map(Members).ok()
}

/// A serde visitor that collects an object's members as raw text.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<Member<'de>>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            members.push(Member { key: key.get(), value: value.get() });
        }
        Ok(members)
    }
}
