//! A folder with one session in it, and what the cases share in handling messages.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use turnkeep::transcript::Item;
use turnkeep::{Durability, Files, Message, SessionKey, Sessions, SessionsBuilder};

use crate::Result;

pub(crate) const LOG: &str = "bench.jsonl";

pub(crate) struct Host {
    folder: TempDir,
    pub(crate) key: SessionKey,
}

impl Host {
    pub(crate) fn empty() -> Result<Self> {
        let host = Self { folder: TempDir::new()?, key: SessionKey::new("agent:main:main") };
        let store = json!({host.key.as_str(): {"sessionId": "bench", "sessionFile": LOG}});
        fs::write(host.store(), store.to_string())?;
        Ok(host)
    }

    /// The session is a copy of `transcript`.
    pub(crate) fn with_transcript(transcript: &Path) -> Result<Self> {
        let host = Self::empty()?;
        fs::copy(transcript, host.transcript())?;
        File::open(host.transcript())?.sync_all()?;
        Ok(host)
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.folder.path().join("sessions.json")
    }

    pub(crate) fn transcript(&self) -> PathBuf {
        self.folder.path().join(LOG)
    }

    /// OpenClaw syncs nothing, so neither does this unless it is told to.
    pub(crate) fn builder(&self) -> Result<SessionsBuilder> {
        Ok(Sessions::builder(Files::at_store(self.store())?).durability(Durability::Process))
    }
}

/// The messages of a transcript in the order of its lines, on whichever branch.
pub(crate) fn stored_messages(transcript: &Path) -> Result<Vec<Message>> {
    #[derive(Deserialize)]
    struct Line {
        message: Option<Message>,
    }
    let mut messages = Vec::new();
    for line in fs::read_to_string(transcript)?.lines() {
        messages.extend(serde_json::from_str::<Line>(line)?.message);
    }
    Ok(messages)
}

pub(crate) fn messages_of(items: &[Item]) -> impl Iterator<Item = &Message> {
    items.iter().map(Item::message)
}

/// The form in which OpenClaw reports messages, less the costs: Python and JavaScript spell some
/// fractions differently.
pub(crate) fn comparable(messages: impl IntoIterator<Item: serde::Serialize>) -> Vec<Value> {
    let mut values: Vec<Value> = messages.into_iter().map(|message| json!(message)).collect();
    for usage in values.iter_mut().filter_map(|value| value.get_mut("usage")?.as_object_mut()) {
        usage.remove("cost");
    }
    values
}
