//! Ownership records, which name a file's conversation once no row does.
//!
//! A row forgets files when its lists are cut short, and all of them when it is removed. Each
//! forgotten file first gets a small record in the `lineage` folder. A record's name holds hashes
//! of the conversation's key, of its parent's key and of the file's name, so that maintenance and
//! erasing can plan from a listing alone.
//!
//! A *reservation* is a record that says whose a key is while it has no row, for as long as archives
//! or threads hang from that key. Without it, a sender whose id folds to the same key could take it.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::file_name::base;
use crate::key::SessionKey;
use crate::routing::CLAIM_FIELDS;
use crate::routing::delivery::DELIVERY_FIELDS;
use crate::row::{Row, sha256_hex};

/// The folder beside the store that holds the records, with its final `/`.
pub const RECORD_FOLDER: &str = "lineage/";

const EXTENSION: &str = ".json";
const IN_USE: &str = "in-use-";

/// The first 96 bits of a text's SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Digest(u128);

impl Digest {
    const DIGITS: usize = 24;
    const NONE: Self = Self(0);

    pub(crate) fn of(text: &str) -> Self {
        Self::parse(&sha256_hex(text)[..Self::DIGITS]).unwrap_or(Self::NONE)
    }

    pub(crate) fn of_key(key: &SessionKey) -> Self {
        Self::of(key.as_str())
    }

    fn parse(digits: &str) -> Option<Self> {
        u128::from_str_radix(digits, 16).ok().filter(|_| digits.len() == Self::DIGITS).map(Self)
    }
}

/// The parsed file name of an ownership record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordName {
    pub(crate) owner: Digest,
    pub(crate) parent: Option<Digest>,
    /// The digest of a session's id, or of the base of a transcript's name.
    pub(crate) subject: Digest,
    pub(crate) is_automated: bool,
    /// The content is the part of a row that says whose it is, and there is no subject.
    pub(crate) is_reservation: bool,
    /// The file is in another folder, which only the record's content names.
    pub(crate) is_nested: bool,
    /// The content is a list of predecessors, and the subject is the first of them.
    pub(crate) is_list: bool,
}

impl RecordName {
    const FLAGS: [&str; 4] = ["automated", "reservation", "nested", "predecessors"];

    pub(crate) fn new(key: &SessionKey, row: &Row, file: &str) -> Self {
        Self {
            owner: Digest::of_key(key),
            parent: key.parent(row).as_ref().map(Digest::of_key),
            subject: Digest::of(base(file)),
            is_automated: key.is_automated(row),
            is_nested: file.contains('/'),
            ..Self::default()
        }
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix(RECORD_FOLDER)?.strip_suffix(EXTENSION)?.split('.');
        let mut digests = parts.next()?.split('-').map(Digest::parse);
        let (owner, parent, subject) = (digests.next()??, digests.next()??, digests.next()??);
        let flags: Vec<_> = parts.collect();
        let [is_automated, is_reservation, is_nested, is_list] =
            Self::FLAGS.map(|flag| flags.contains(&flag));
        let parent = Some(parent).filter(|parent| *parent != Digest::NONE);
        let parsed =
            Self { owner, parent, subject, is_automated, is_reservation, is_nested, is_list };
        // Any other spelling is somebody else's file, or leads out of the folder.
        (parsed.to_name() == name).then_some(parsed)
    }

    pub(crate) fn to_name(self) -> String {
        let [owner, parent, subject] =
            [self.owner, self.parent.unwrap_or(Digest::NONE), self.subject].map(|digest| digest.0);
        let mut name = format!("{RECORD_FOLDER}{owner:024x}-{parent:024x}-{subject:024x}");
        let flags = [self.is_automated, self.is_reservation, self.is_nested, self.is_list];
        for (flag, _) in Self::FLAGS.iter().zip(flags).filter(|(_, is_set)| *is_set) {
            _ = write!(name, ".{flag}");
        }
        name + EXTENSION
    }
}

/// An ownership record: a small file to write before the change to a row that it comes with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The file's path from the store's folder.
    pub name: String,
    /// The text to append to that file, unless the file has it already.
    pub text: String,
}

/// One line of an ownership record: a file and its conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordLine {
    /// The conversation that the file belongs to.
    pub key: SessionKey,
    /// The name that the transcript had while it was in use.
    pub file: String,
}

impl Record {
    /// Creates the record that `file`, with its archives and sidecars, is the conversation's.
    pub(crate) fn of_file(key: &SessionKey, row: &Row, file: &str) -> Self {
        Self::listing(RecordName::new(key, row, file).to_name(), key, &[file.to_owned()])
    }

    pub(crate) fn listing(name: String, key: &SessionKey, files: &[String]) -> Self {
        // Each line begins with its line break, so that a torn append spoils no later one.
        let line = |file: &String| {
            format!("\n{}", serde_json::json!(RecordLine { key: key.clone(), file: file.clone() }))
        };
        Self { name, text: files.iter().map(line).collect() }
    }

    /// Creates the reservation of `key` for whoever `row` is with.
    pub(crate) fn reservation(key: &SessionKey, row: &Row) -> Self {
        let mut holder = Row::default();
        holder.copy_from(row, &DELIVERY_FIELDS);
        holder.copy_from(row, &CLAIM_FIELDS);
        Self { name: Self::reservation_name(key), text: format!("\n{}", holder.to_json()) }
    }

    /// Returns the name of the file that would hold a reservation of `key`.
    pub fn reservation_name(key: &SessionKey) -> String {
        let owner = Digest::of_key(key);
        RecordName { owner, is_reservation: true, ..RecordName::default() }.to_name()
    }

    /// Returns how the names of all of a key's records begin.
    pub fn name_prefix(key: &SessionKey) -> String {
        format!("{RECORD_FOLDER}{:024x}-", Digest::of_key(key).0)
    }

    /// Reads a reservation as a row that only says whose it is. Of several, the first counts.
    pub fn read_reservation(bytes: &[u8]) -> Option<Row> {
        String::from_utf8_lossy(bytes).lines().find_map(|line| Row::parse(line).ok())
    }

    /// Creates the record that the store was in use at this time.
    pub(crate) fn of_use(millis: i64) -> Self {
        Self { name: format!("{RECORD_FOLDER}{IN_USE}{millis}{EXTENSION}"), text: "{}".into() }
    }

    /// Returns whether the file of this name is a record of a transcript in another folder.
    pub fn names_another_folder(name: &str) -> bool {
        RecordName::parse(name).is_some_and(|name| name.is_nested && !name.is_list)
    }

    /// Reads the lines of a record's file, skipping any that a crash tore.
    pub fn read(bytes: &[u8]) -> impl Iterator<Item = RecordLine> {
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    }
}

/// Returns the time in the name of a [record of use](Record::of_use).
pub(crate) fn time_of_use_in(name: &str) -> Option<i64> {
    name.strip_prefix(RECORD_FOLDER)?.strip_prefix(IN_USE)?.strip_suffix(EXTENSION)?.parse().ok()
}
