//! The transcript header.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::time::{format_time, parse_millis};
use crate::message::epoch;
use crate::message::object::Object;

/// The version of the format that is written.
pub(crate) const VERSION: u32 = 3;

const ID_ORIGIN: &str = "turnkeepIdOrigin";
const KEY: &str = "turnkeepKey";
const PARENT_KEY: &str = "turnkeepParentKey";

/// The first line of a transcript, with the session's id, start time and working directory.
///
/// ```
/// use std::time::UNIX_EPOCH;
///
/// let header = turnkeep_transcript::Header::new("7f3a", "/srv/garden", UNIX_EPOCH);
/// assert_eq!(header.file_name(), "1970-01-01T00-00-00-000Z_7f3a.jsonl");
/// ```
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Header(Object);

impl Header {
    /// Creates the header of a session that starts at `now`, in the working directory `cwd`.
    pub fn new(session_id: &str, cwd: &str, now: SystemTime) -> Self {
        let fields = Object::default()
            .with("type", "session")
            .with("version", Value::from(VERSION))
            .with("id", session_id)
            .with("timestamp", format_time(now).as_str())
            .with("cwd", cwd);
        Self(fields)
    }

    /// Sets the path of the file that this one is a fork or a successor of.
    #[must_use]
    pub fn with_parent_session(self, path: &str) -> Self {
        Self(self.0.with("parentSession", path))
    }

    /// Sets the session key, so that the file can be traced to it after its row has gone.
    #[must_use]
    pub fn with_session_key(self, key: &str) -> Self {
        Self(self.0.with(KEY, key))
    }

    /// Sets the key of the conversation that this one is a thread, a subagent or a run of.
    #[must_use]
    pub fn with_parent_key(self, key: &str) -> Self {
        Self(self.0.with(PARENT_KEY, key))
    }

    /// Returns the key of the conversation that this one came from, if its writer noted that.
    pub fn parent_key(&self) -> Option<&str> {
        self.0.text(PARENT_KEY)
    }

    /// Returns the key of the conversation that began the transcript, if its writer noted that.
    pub fn session_key(&self) -> Option<&str> {
        self.0.text(KEY)
    }

    /// Returns the session's id.
    pub fn id(&self) -> &str {
        self.0.text("id").unwrap_or_default()
    }

    /// Returns the version of the format, from 1.
    pub fn version(&self) -> u32 {
        // Taken for version 1, a file with a quoted version would be migrated for nothing.
        let quoted = || self.0.text("version")?.parse().ok();
        self.0.decode::<f64>("version").or_else(quoted).map_or(1, |version| (version as u32).max(1))
    }

    /// Returns when the session began.
    pub fn timestamp(&self) -> SystemTime {
        epoch::from_millis(parse_millis(self.0.text("timestamp")))
    }

    /// Returns the agent's working directory.
    pub fn cwd(&self) -> Option<&str> {
        self.0.text("cwd")
    }

    /// Returns the file that this one is a fork or a successor of.
    pub fn parent_session(&self) -> Option<&str> {
        self.0.text("parentSession")
    }

    /// Returns the file name for a fork or a successor with this header. It belongs beside its
    /// source.
    ///
    /// Whatever the id holds, the name is one component of a path.
    pub fn file_name(&self) -> String {
        let time = format_time(self.timestamp()).replace([':', '.'], "-");
        let unsafe_in_name = |letter: char| !letter.is_alphanumeric() && !"._-".contains(letter);
        format!("{time}_{}.jsonl", self.id().replace(unsafe_in_name, "-"))
    }

    pub(super) fn from_object(fields: Object) -> Self {
        Self(fields)
    }

    /// Returns where this file's entry ids start in their sequence.
    pub(super) fn id_origin(&self) -> u32 {
        self.0.decode(ID_ORIGIN).unwrap_or_else(|| xxh3_64(self.id().as_bytes()) as u32)
    }

    pub(crate) fn with_id_origin(self, origin: u32) -> Self {
        Self(self.0.with(ID_ORIGIN, Value::from(origin)))
    }

    /// Offsets the id origin by a hash of the session id, so that two copies of one source, as when
    /// a checkpoint is restored twice, do not generate the same ids.
    pub(crate) fn apart_from_siblings(self) -> Self {
        const SPREAD: u64 = 1 << 26;
        let origin = self.id_origin().wrapping_add((xxh3_64(self.id().as_bytes()) % SPREAD) as u32);
        self.with_id_origin(origin)
    }

    pub(crate) fn with_cwd(self, cwd: &str) -> Self {
        Self(self.0.with("cwd", cwd))
    }

    pub(crate) fn with_version(self, version: u32) -> Self {
        Self(self.0.with("version", Value::from(version)))
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.version() < VERSION
    }

    pub(crate) fn to_json(&self) -> String {
        self.0.to_json()
    }
}
