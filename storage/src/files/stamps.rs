//! Provisional changes to rows, kept in small files until each row's next write.
//!
//! A turn begins by setting a few times and a flag in its row. Rewriting the store for that would
//! double the cost of the turn, so the fields go in a *stamp* file beside the leases, which every
//! read lays over the row. A stamp holds no text, and applies only while the fields that it changes
//! are as it found them, so one that a crash leaves behind does no harm.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::Value;
use turnkeep_session_store::{Row, SessionKey};
use xxhash_rust::xxh3::xxh3_128;

use super::disk::{self, At};
use crate::Error;

const SUFFIX: &str = ".stamp";

/// The fields that a provisional change sets: each one's name, old value and new value.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct RowStamp(Vec<(String, Option<Value>, Value)>);

impl RowStamp {
    /// Returns the stamp that turns `old` into `new`, if they differ only in numbers and flags.
    pub(super) fn between(old: &Row, new: &Row) -> Option<Self> {
        let is_plain = |value: &Value| value.is_number() || value.is_boolean();
        let field = |name: &str| {
            let (was, now) = (old.get::<Value>(name), new.get::<Value>(name)?);
            let is_change =
                is_plain(&now) && was.as_ref().is_none_or(|was| *was != now && is_plain(was));
            is_change.then(|| (name.to_owned(), was, now))
        };
        let stamp = Self(new.names().filter_map(field).collect());
        (stamp.apply(old)? == *new).then_some(stamp)
    }

    /// Returns the stamped row, or `None` if the stamp was made for another state of the row.
    pub(super) fn apply(&self, row: &Row) -> Option<Row> {
        let mut stamped = row.clone();
        for (name, was, now) in &self.0 {
            (row.get::<Value>(name) == *was).then(|| stamped.set(name, now).ok())??;
        }
        Some(stamped)
    }
}

/// Stamps that have been read, by the names of their files.
#[derive(Debug, Default)]
pub(super) struct Found(HashMap<String, RowStamp>);

impl Found {
    pub(super) fn get(&self, key: &SessionKey) -> Option<&RowStamp> {
        if self.0.is_empty() { None } else { self.0.get(&name_of(key)) }
    }
}

/// The stamp files of one store. Only the holder of the store's lock changes them.
#[derive(Debug)]
pub(super) struct Stamps {
    folder: PathBuf,
}

impl Stamps {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub(super) fn read(&self, key: &SessionKey) -> Result<Found, Error> {
        self.read_named([name_of(key)])
    }

    pub(super) fn read_all(&self) -> Result<Found, Error> {
        let names = disk::entries(&self.folder)?.into_iter().map(|(name, _)| name);
        self.read_named(names.filter(|name| name.ends_with(SUFFIX)))
    }

    /// A stamp that a crash has torn counts as none, since it was never acknowledged or did not
    /// have to survive.
    fn read_named(&self, names: impl IntoIterator<Item = String>) -> Result<Found, Error> {
        let mut found = Found::default();
        for name in names {
            let path = self.folder.join(&name);
            let bytes = disk::if_present(fs::read(&path)).at(&path)?.unwrap_or_default();
            found.0.extend(serde_json::from_slice(&bytes).ok().map(|stamp| (name, stamp)));
        }
        Ok(found)
    }

    /// Writes the stamp of a key that has none.
    pub(super) fn write(&self, key: &SessionKey, stamp: &RowStamp) -> Result<(), Error> {
        let path = self.folder.join(name_of(key));
        let mut file = disk::private().create(true).truncate(true).open(&path).at(&path)?;
        file.write_all(serde_json::json!(stamp).to_string().as_bytes()).at(&path)
    }

    /// Removes the stamp of a row that has been written since.
    pub(super) fn remove(&self, key: &SessionKey) {
        let path = self.folder.join(name_of(key));
        if let Err(error) = disk::if_present(fs::remove_file(&path)) {
            tracing::warn!(path = %path.display(), %error, "could not remove a row's stamp");
        }
    }
}

fn name_of(key: &SessionKey) -> String {
    format!("{:032x}{SUFFIX}", xxh3_128(key.as_str().as_bytes()))
}
