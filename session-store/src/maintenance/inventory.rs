//! A snapshot of a store's rows and files, and which row refers to which file.

use std::collections::HashSet;
use std::time::SystemTime;

use super::sieve::Unseen;
use crate::epoch::{self, DAY};
use crate::file_name::{ArchiveReason, FileClass, base};
use crate::folder::StoreFolder;
use crate::key::SessionKey;
use crate::row::Row;

/// A file in the store's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedFile {
    pub(super) name: String,
    pub(super) size: u64,
    pub(super) modified: i64,
    pub(super) is_locked: bool,
}

impl ListedFile {
    /// Creates the entry for a file, named by its path from the folder.
    pub fn new(name: impl Into<String>, size: u64, modified: SystemTime) -> Self {
        Self { name: name.into(), size, modified: epoch::millis(modified), is_locked: false }
    }

    /// Sets whether a writer holds the file's lock. Listing its `.lock` file has the same effect.
    #[must_use]
    pub fn with_locked(self, is_locked: bool) -> Self {
        Self { is_locked, ..self }
    }
}

/// A snapshot of a store's rows and files, from which a [`MaintenancePlan`](crate::MaintenancePlan)
/// is made.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use turnkeep_session_store::*;
///
/// let row = Row::parse(r#"{"sessionId": "s1", "updatedAt": 1767225600000}"#)?; // 2026-01-01
/// let inventory = Inventory::new(
///     StoreFolder::of_store("/state/sessions.json"),
///     [(SessionKey::new("agent:main:hook:1"), row)],
///     [ListedFile::new("s1.jsonl", 900, UNIX_EPOCH)],
/// );
/// let now = UNIX_EPOCH + Duration::from_secs(1_767_225_600 + 31 * 86_400);
/// let plan = inventory.plan(&MaintenanceSettings::default(), &Pass::write(), now);
/// assert_eq!(plan.rows()[0].reason(), RowReason::Age);
/// assert_eq!(plan.files()[0].archive_as(), Some("s1.jsonl.deleted.2026-02-01T00-00-00.000Z"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inventory {
    pub(super) folder: StoreFolder,
    pub(super) rows: Vec<Holder>,
    pub(super) files: Vec<(ListedFile, FileClass)>,
    pub(super) in_use: HashSet<SessionKey>,
    pub(super) active: Option<SessionKey>,
    pub(super) held_elsewhere: Vec<Hold>,
    /// `None` if the inventory has the whole store.
    pub(super) unseen: Option<Unseen>,
}

impl Inventory {
    /// Creates an inventory from the rows in the store's order, and the files in any order.
    pub fn new(
        folder: StoreFolder,
        rows: impl IntoIterator<Item = (SessionKey, Row)>,
        files: impl IntoIterator<Item = ListedFile>,
    ) -> Self {
        let files: Vec<_> = files.into_iter().filter(|file| !folder.is_store(&file.name)).collect();
        let locked: HashSet<_> = files
            .iter()
            .filter_map(|file| file.name.strip_suffix(".lock"))
            .map(String::from)
            .collect();
        let classified = files.into_iter().map(|mut file| {
            // A file in another agent's folder is for that agent's maintenance, and for an erase.
            if file.name.starts_with("../") {
                (file.is_locked, file.size) = (true, 0);
            }
            file.is_locked |= locked.contains(&file.name);
            let class = folder.classify(&file.name);
            (file, class)
        });
        Self {
            files: classified.collect(),
            rows: rows.into_iter().map(|(key, row)| Holder::new(&folder, key, row)).collect(),
            folder,
            in_use: HashSet::new(),
            active: None,
            held_elsewhere: Vec::new(),
            unseen: None,
        }
    }

    /// Exempts these keys from removal and from the row cap. They are the ones that are leased, and
    /// any that the host pins.
    #[must_use]
    pub fn with_in_use(mut self, keys: impl IntoIterator<Item = SessionKey>) -> Self {
        self.in_use.extend(keys);
        self
    }

    /// Exempts from removal the key whose turn has just ended. It counts against the cap like any
    /// other.
    #[must_use]
    pub fn with_active(self, key: impl Into<Option<SessionKey>>) -> Self {
        Self { active: key.into(), ..self }
    }

    /// Returns the name of a backup that salvaging the store made within a day of `now`.
    ///
    /// Rows may have been lost then, so a transcript without one is not known to be unwanted.
    pub fn recent_store_backup(&self, now: SystemTime) -> Option<&str> {
        let is_recent = |at| (epoch::millis(now) - epoch::millis(at)).abs() < DAY;
        let (backup, _) = self.files.iter().find(|(file, class)| {
            matches!(class, FileClass::Archive(Some((ArchiveReason::Backup, at))) if is_recent(*at))
                && self.folder.is_store(base(&file.name))
        })?;
        Some(&backup.name)
    }

    /// Returns whether every session began within a day of `now`, as after the store was lost and
    /// made anew.
    pub(super) fn is_new(&self, now: i64) -> bool {
        let began = |row: &Holder| row.row.millis("sessionStartedAt");
        !self.rows.is_empty()
            && self.rows.iter().all(|row| began(row).is_some_and(|at| now - at < DAY))
    }

    /// Exempts from removal the files that another store's rows refer to, as when two share a
    /// folder.
    #[must_use]
    pub fn with_neighbor(
        mut self,
        folder: &StoreFolder,
        rows: impl IntoIterator<Item = (SessionKey, Row)>,
    ) -> Self {
        for (key, row) in rows {
            let holder = Holder::new(folder, key, row);
            let here = holder
                .files()
                .filter_map(|name| self.folder.name_of(folder.path_of(name).to_str()?));
            self.held_elsewhere.extend(here.map(|name| Hold::Transcript(base(&name).into())));
        }
        self
    }
}

/// A row, with the names of the files that it refers to.
#[derive(Clone, Debug)]
pub(super) struct Holder {
    pub(super) key: SessionKey,
    pub(super) row: Row,
    pub(super) is_automated: bool,
    /// As it is stored, which may be implausible.
    pub(super) updated: Option<i64>,
    /// More than one where the row does not say which name its transcript has.
    pub(super) transcripts: Vec<String>,
    pub(super) predecessors: Vec<String>,
    /// The files of its checkpoints, its skills prompt, and a transcript whose id is of no use to us.
    pub(super) attachments: Vec<String>,
    /// The transcripts of rows that it replaced without a reset.
    pub(super) displaced: Vec<String>,
}

impl Holder {
    pub(super) fn new(folder: &StoreFolder, key: SessionKey, row: Row) -> Self {
        let stated = row.session_file().and_then(|file| folder.name_of(file));
        let checkpoints = row.checkpoints();
        let checkpoint_files = checkpoints.iter().flat_map(|checkpoint| checkpoint.files());
        let names_of =
            |files: Vec<String>| files.iter().filter_map(|file| folder.name_of(file)).collect();
        let unusable_id = row.filled("sessionId").filter(|_| row.session_id().is_none());
        Self {
            is_automated: key.is_automated(&row),
            updated: row.number("updatedAt").map(|millis| epoch::clamp(millis as i64)),
            transcripts: stated.map_or_else(|| row.default_transcript_names(), |name| vec![name]),
            predecessors: names_of(row.predecessors()),
            displaced: names_of(row.displaced_files()),
            attachments: checkpoint_files
                .filter_map(|file| folder.name_of(file))
                .chain(row.skills_prompt_file())
                .chain(unusable_id.map(|id| format!("{id}.jsonl")))
                .collect(),
            key,
            row,
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &String> {
        self.history().chain(&self.attachments)
    }

    /// Returns the files that are archived when the row is removed.
    pub(super) fn history(&self) -> impl Iterator<Item = &String> {
        self.transcripts.iter().chain(&self.predecessors).chain(&self.displaced)
    }

    /// Returns the words by which the row claims files, ended sessions' too: ids, and the bases of
    /// names.
    pub(super) fn subjects(&self, folder: &StoreFolder) -> Vec<String> {
        let earlier = self.row.earlier_files().into_iter().filter_map(|file| folder.name_of(&file));
        let bases = self.files().cloned().chain(earlier).map(|name| base(&name).to_owned());
        bases.chain(self.row.family()).collect()
    }

    pub(super) fn holds(&self) -> impl Iterator<Item = Hold> {
        let session = self.row.filled("sessionId").map(|id| Hold::Session(id.into()));
        let transcripts = self.transcripts.iter().map(|name| Hold::Transcript(base(name).into()));
        let predecessors =
            self.predecessors.iter().map(|name| Hold::Predecessor(base(name).into()));
        let attachments =
            self.attachments.iter().chain(&self.displaced).cloned().map(Hold::Attachment);
        session.into_iter().chain(transcripts).chain(predecessors).chain(attachments)
    }

    pub(super) fn updated_before(&self, cutoff: i64) -> bool {
        self.updated.is_some_and(|updated| updated < cutoff)
    }
}

/// A reference from a row that keeps files from being removed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hold {
    /// By a session's id.
    Session(String),
    /// By the base of its transcript's name.
    Transcript(String),
    /// By the base of a predecessor's name.
    Predecessor(String),
    /// By a file's whole name.
    Attachment(String),
}
