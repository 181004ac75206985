//! The names of the files beside a store.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::epoch;
use crate::id::{SessionId, is_uuid, without_checkpoint_suffix};
use crate::record::{RecordName, time_of_use_in};

pub(crate) const PROMPT_FOLDER: &str = "skills-prompts/sha256/";

/// Leaves room, within the 255 bytes that file systems allow, for an archive's or a lock's suffix.
const MAX_TRANSCRIPT_NAME: usize = 210;

/// The kind of a file beside the store, judged by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileClass {
    /// A file still being written, or left by a crash.
    Temp,
    /// An archived file, with the reason and time unless it is an old backup of the store.
    Archive(Option<(ArchiveReason, SystemTime)>),
    /// A copy of a transcript that older programs took before compacting.
    Checkpoint,
    /// A trace that other programs keep beside a transcript.
    Trajectory,
    /// A session's history.
    Transcript,
    /// A [`SkillsPrompt`](crate::row::SkillsPrompt).
    SkillsPrompt,
    /// An ownership record.
    Record(RecordName),
    /// A record that the store was in use at this time.
    InUse(i64),
    /// Not ours. Maintenance never removes it.
    Other,
}

impl FileClass {
    /// Returns whether such a file is a transcript, or was made from one or about one.
    pub(crate) fn is_of_a_session(self) -> bool {
        matches!(self, Self::Transcript | Self::Checkpoint | Self::Trajectory | Self::Archive(_))
    }

    pub(crate) fn of(name: &str, store_name: &str) -> Self {
        if name.starts_with(PROMPT_FOLDER) {
            return if name.ends_with(".txt") { Self::SkillsPrompt } else { Self::Other };
        }
        let store_suffix = name.strip_prefix(store_name).and_then(|rest| rest.strip_prefix('.'));
        if name == store_name {
            Self::Other
        } else if let Some(record) = RecordName::parse(name) {
            Self::Record(record)
        } else if let Some(at) = time_of_use_in(name) {
            Self::InUse(at)
        } else if store_suffix.is_some_and(is_temp_suffix) {
            Self::Temp
        } else if let Some((_, reason, at)) = split_archive(name) {
            Self::Archive(Some((reason, at)))
        } else if name.strip_prefix("sessions.json.bak.").is_some_and(is_number) {
            Self::Archive(None)
        } else if trajectory_base(name).is_some() {
            Self::Trajectory
        } else {
            match name.strip_suffix(".jsonl").map(without_checkpoint_suffix) {
                Some(Some(_)) => Self::Checkpoint,
                Some(None) => Self::Transcript,
                None => Self::Other,
            }
        }
    }
}

/// The reason that a file was archived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArchiveReason {
    /// The file's session was reset.
    Reset,
    /// The file's row was removed.
    Deleted,
    /// A repair replaced the file.
    Backup,
}

impl ArchiveReason {
    /// Returns the word used in file names.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reset => "reset",
            Self::Deleted => "deleted",
            Self::Backup => "bak",
        }
    }
}

/// Returns the name to rename a file to in order to archive it.
///
/// ```
/// use std::time::UNIX_EPOCH;
/// use turnkeep_session_store::{ArchiveReason, archive_name};
///
/// let name = archive_name("s1.jsonl", ArchiveReason::Reset, UNIX_EPOCH);
/// assert_eq!(name, "s1.jsonl.reset.1970-01-01T00-00-00.000Z");
/// ```
pub fn archive_name(name: &str, reason: ArchiveReason, now: SystemTime) -> String {
    format!("{name}.{}.{}", reason.as_str(), stamp(now))
}

impl SessionId {
    /// Returns the name of a new session's transcript. A thread's id is part of it, unless too long
    /// to fit.
    pub fn transcript_name(&self, thread: Option<&str>) -> String {
        thread
            .map(|thread| format!("{self}-topic-{}.jsonl", percent_encode(thread)))
            .filter(|name| {
                name.len() <= MAX_TRANSCRIPT_NAME
                    && FileClass::of(name, "") == FileClass::Transcript
            })
            .unwrap_or_else(|| format!("{self}.jsonl"))
    }

    /// Returns the name of a transcript that begins as a copy: a fork, a branch or a successor.
    pub fn fork_name(&self, now: SystemTime) -> String {
        format!("{}_{self}.jsonl", stamp(now).replace('.', "-"))
    }
}

/// Returns what a transcript's name shares with those of its archives, checkpoints and
/// trajectories.
pub fn base(mut name: &str) -> &str {
    while let Some((original, ..)) = split_archive(name) {
        name = original;
    }
    trajectory_base(name).unwrap_or_else(|| {
        let stem = name.strip_suffix(".jsonl").unwrap_or(name);
        without_checkpoint_suffix(stem).unwrap_or(stem)
    })
}

/// Returns the id of the session that a base was made for.
pub fn session_of(base: &str) -> &str {
    let id = without_fork_stamp(base).unwrap_or(base);
    id.split_once("-topic-").map_or(id, |(id, _)| id)
}

/// Returns what follows the time in the name of a transcript that began as a copy.
pub(crate) fn without_fork_stamp(name: &str) -> Option<&str> {
    const FORK_STAMP: &str = "0000-00-00T00-00-00-000Z_";
    let (stamp, rest) = name.split_at_checked(FORK_STAMP.len())?;
    has_shape(stamp, FORK_STAMP).then_some(rest)
}

/// Returns the last part of a name or a path.
pub(crate) fn leaf(name: &str) -> &str {
    name.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// Returns the words by which a row or a record can claim a file: its base, and its session's id.
pub(crate) fn subjects_of(name: &str) -> [&str; 2] {
    let id = session_of(base(leaf(name)));
    // Other folders may hold anybody's files, so there only an id that cannot be chance counts.
    [base(name), if is_uuid(id) || !name.contains('/') { id } else { base(name) }]
}

pub(crate) fn trajectory_names(transcript: &str) -> [String; 2] {
    let base = transcript.strip_suffix(".jsonl").unwrap_or(transcript);
    TRAJECTORY_SUFFIXES.map(|suffix| format!("{base}{suffix}"))
}

const TRAJECTORY_SUFFIXES: [&str; 2] = [".trajectory.jsonl", ".trajectory-path.json"];

fn trajectory_base(name: &str) -> Option<&str> {
    TRAJECTORY_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))
}

fn is_temp_suffix(suffix: &str) -> bool {
    suffix.strip_suffix(".tmp").is_some_and(|middle| match middle.split_once('.') {
        Some((process, uuid)) => is_number(process) && is_uuid(uuid),
        None => is_uuid(middle),
    })
}

pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns whether `text` is `shape` with any digit in place of each `0`.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits =
        |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'0' && byte.is_ascii_digit());
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

fn split_archive(name: &str) -> Option<(&str, ArchiveReason, SystemTime)> {
    [".0000-00-00T00-00-00.000Z", ".0000-00-00T00-00-00Z"].into_iter().find_map(|shape| {
        let (rest, stamp) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let (original, word) = rest.rsplit_once('.').filter(|_| has_shape(stamp, shape))?;
        let reason = [ArchiveReason::Reset, ArchiveReason::Deleted, ArchiveReason::Backup]
            .into_iter()
            .find(|reason| reason.as_str() == word)?;
        let utc = DateTime::strptime(".%Y-%m-%dT%H-%M-%S%.fZ", stamp).ok()?;
        let at = Offset::UTC.to_timestamp(utc).ok()?.as_millisecond();
        Some((original, reason, epoch::instant(at)))
    })
}

fn stamp(now: SystemTime) -> String {
    let now = Timestamp::from_millisecond(epoch::millis(now).max(0)).unwrap_or_default();
    format!("{now:.3}").replace(':', "-")
}

fn percent_encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.!~*'()".contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}
