//! A JSON object whose values stay as the provider wrote them.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use turnkeep_transcript::Block;

use crate::model::Api;

/// A JSON object that is parsed one level deep.
///
/// A decoder takes out the fields that it knows and keeps the rest. Values keep the order of their
/// keys and the digits of their numbers, which `serde_json::Value` would not.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct Object(pub(crate) BTreeMap<String, Box<RawValue>>);

#[cfg_attr(not(feature = "wire"), expect(dead_code, reason = "the decoders use the rest"))]
impl Object {
    /// Parses an object. Any other JSON gives an empty one.
    pub(crate) fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    /// Returns the fields of a block that only `api` is sent.
    pub(crate) fn of(block: &Block, api: Api) -> Self {
        block.provider_fields(api.as_str()).map(Self::parse).unwrap_or_default()
    }

    pub(crate) fn raw(&self, name: &str) -> Option<&RawValue> {
        self.0.get(name).map(AsRef::as_ref).filter(|value: &&RawValue| value.get() != "null")
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?.get()).ok()
    }

    /// Returns a field's text, which is empty if it holds none.
    pub(crate) fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    /// Removes a field and returns it, unless it holds something other than a `T`.
    pub(crate) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.get(name)?;
        self.0.remove(name);
        Some(value)
    }

    /// Takes a field's text, which is empty if it holds none.
    pub(crate) fn take_text(&mut self, name: &str) -> String {
        self.take(name).unwrap_or_default()
    }

    pub(crate) fn take_raw(&mut self, name: &str) -> Option<Box<RawValue>> {
        self.0.remove(name).filter(|value| value.get() != "null")
    }

    /// Takes a field that must be there, as a `T`.
    pub(crate) fn require<T: DeserializeOwned>(
        &mut self,
        name: &'static str,
    ) -> serde_json::Result<T> {
        let value = self.take_raw(name).ok_or_else(|| serde::de::Error::missing_field(name))?;
        serde_json::from_str(value.get())
    }

    pub(crate) fn set(&mut self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(name.to_owned(), to_raw_value(value).unwrap_or_default());
    }

    pub(crate) fn with(mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(name, value);
        self
    }

    pub(crate) fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub(crate) fn only(mut self, names: &[&str]) -> Self {
        self.0.retain(|name, _| names.contains(&name.as_str()));
        self
    }

    /// Drops the fields that say nothing, which some servers write for all that they lack.
    pub(crate) fn without_blanks(mut self) -> Self {
        self.0.retain(|_, value| !matches!(value.get(), "null" | "\"\"" | "[]" | "{}"));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `block` with these as the fields that only `api` is sent, if any of them says anything.
    pub(crate) fn attach(self, api: Api, block: Block) -> Block {
        let fields = self.without_blanks();
        if fields.is_empty() { block } else { block.with_provider_fields(api, &fields) }
    }
}
