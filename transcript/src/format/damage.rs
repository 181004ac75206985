//! Reports of the corruption that readers skip.

use std::fmt;

/// A report lists this many faults at most, so that a file of rubbish costs no memory.
const MAX_REPORTED: usize = 1000;

/// A corrupt spot in a transcript, which a reader worked around.
///
/// Reading goes around damage and changes nothing.
///
/// | fault | what is read |
/// | --- | --- |
/// | a torn last line | all before it; the next append starts a new line |
/// | a garbled line | all else; its children hang from the last entry before it |
/// | NUL bytes, or a torn line joined to the next | every whole entry that follows on that line; after a tear, one that begins with its `type` |
/// | a missing header | every entry that has an id |
/// | a repeated id | the later entry |
/// | a missing parent with no unreadable line above it, or a loop of parents | the branch as far as that point |
///
/// A line over 128 MiB fails the read that reaches it. One that is nested over 512 levels deep is
/// skipped and reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    kind: DamageKind,
    offset: u64,
    line: Option<u64>,
}

/// The kinds of [`Damage`] in a transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DamageKind {
    /// A line, or part of one, is not a JSON object: torn, garbled or filled with NUL bytes.
    Unreadable,
    /// A line is nested past the limit, and is treated as unreadable.
    TooDeep,
    /// The file does not start with a header.
    MissingHeader,
    /// The active branch ends at an entry whose parent is not in the file.
    MissingParent,
    /// The active branch ends at an entry whose parent is one of its own descendants.
    Cycle,
    /// An entry has the id of an earlier one, and replaces it.
    DuplicateId,
}

impl Damage {
    /// Returns the kind of damage.
    pub fn kind(&self) -> DamageKind {
        self.kind
    }

    /// Returns the byte offset at which the damage starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns the line number from 1, or `None` if the reader saw only the end of the file.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "line {line}: ")?,
            None => write!(formatter, "byte {}: ", self.offset)?,
        }
        formatter.write_str(match self.kind {
            DamageKind::Unreadable => "skipped text that is not a JSON object",
            DamageKind::TooDeep => "skipped JSON that is nested too deeply",
            DamageKind::MissingHeader => "the header is missing",
            DamageKind::MissingParent => "history ends here, since the entry's parent is missing",
            DamageKind::Cycle => "history ends here, since the entry's parents form a loop",
            DamageKind::DuplicateId => "the entry replaces an earlier one with the same id",
        })
    }
}

/// A bounded list of the first damage that a reader found.
#[derive(Clone, Debug, Default)]
pub(crate) struct DamageList(Vec<Damage>);

impl DamageList {
    pub(crate) fn note(&mut self, kind: DamageKind, offset: u64, line: Option<u64>) {
        if self.0.len() < MAX_REPORTED {
            self.0.push(Damage { kind, offset, line });
        }
    }

    pub(crate) fn into_vec(mut self) -> Vec<Damage> {
        self.0.sort_by_key(Damage::offset);
        self.0
    }
}
