//! `sessions.json`: its cached rows, and how it is replaced.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::SystemTime;

use parking_lot::Mutex;
use turnkeep_session_store::internal::{Document, SkillsPrompt};
use turnkeep_session_store::{Row, SessionKey};
use xxhash_rust::xxh3::xxh3_64;

use super::disk::{self, At, Identity, TempFile};
use super::stamps::{Found, RowStamp, Stamps};
use crate::{Durability, Error, Files, Layout, RowChange, RowVersion, StoredRow};

const WRITE_BUFFER: usize = 256 * 1024;

/// One `sessions.json`, with a cache of its rows.
#[derive(Debug)]
pub(super) struct Store {
    path: PathBuf,
    lock_path: PathBuf,
    cache: Mutex<Option<Contents>>,
    /// The writer's own copy, so that readers neither wait for the disk nor see a change that then
    /// fails. The copies share their rows, and each change is made to both.
    working: Mutex<Option<Contents>>,
    /// The last state of the file that [`settle`](Self::settle) has seen.
    settled: Mutex<Option<FileState>>,
    stamps: Stamps,
    size_warning: Once,
}

/// The rows of one state of the file.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    document: Document,
    /// Hashes of the rows that have been asked for.
    versions: HashMap<SessionKey, RowVersion>,
    /// `None` if there was no file.
    state: Option<FileState>,
    /// While the file is open its inode is not reused, so two quick writes cannot share a state.
    _pinned: Option<Arc<File>>,
    unwritten: Vec<(SessionKey, Option<(Row, RowVersion)>)>,
    prompts: Vec<SkillsPrompt>,
    /// The provisional changes of the batch in hand.
    unwritten_stamps: HashMap<SessionKey, RowStamp>,
    /// The keys whose stamp files the batch in hand supersedes.
    spent_stamps: HashSet<SessionKey>,
}

/// The metadata that shows whether the store's file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FileState {
    identity: Identity,
    size: u64,
    modified: Option<SystemTime>,
}

impl FileState {
    fn of((identity, metadata): (Identity, Metadata)) -> Self {
        Self { identity, size: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl Store {
    pub(super) fn new(path: PathBuf, locks: &Path) -> Self {
        Self {
            path,
            lock_path: locks.join("store"),
            cache: Mutex::default(),
            working: Mutex::default(),
            settled: Mutex::default(),
            stamps: Stamps::new(locks.to_owned()),
            size_warning: Once::new(),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn temp_path(&self) -> PathBuf {
        self.path.with_file_name(Layout::new(&self.path).temp_name())
    }

    /// Tries to lock out other turnkeep writers, for as long as the returned file stays open.
    pub(super) fn try_lock(&self) -> Result<Option<File>, Error> {
        let path = &self.lock_path;
        let file = disk::create(disk::private().create(true), path).at(path)?;
        Ok(disk::granted(file.try_lock()).at(path)?.then_some(file))
    }

    /// Returns the row of one key, or all rows.
    pub(super) fn read(&self, key: Option<&SessionKey>) -> Result<Vec<StoredRow>, Error> {
        // Stamps first: one is removed only after the store has what it said.
        let stamps = self.read_stamps(key)?;
        self.with_current(|Contents { document, versions, .. }| {
            let stored = |(key, row): (&SessionKey, &Row)| {
                if let Some(row) = stamps.get(key).and_then(|stamp| stamp.apply(row)) {
                    return StoredRow::new(key.clone(), row.clone(), version_of(&row));
                }
                let version = *versions.entry(key.clone()).or_insert_with(|| version_of(row));
                StoredRow::new(key.clone(), row.clone(), version)
            };
            match key {
                Some(key) => Some(key).zip(document.get(key)).map(stored).into_iter().collect(),
                None => document.iter().map(stored).collect(),
            }
        })
    }

    fn read_stamps(&self, key: Option<&SessionKey>) -> Result<Found, Error> {
        key.map_or_else(|| self.stamps.read_all(), |key| self.stamps.read(key))
    }

    /// Makes all the changes in `contents`, or none if a row is not as expected. The caller holds
    /// the store's lock.
    pub(super) fn swap(
        &self,
        contents: &mut Contents,
        changes: &[RowChange],
        is_provisional: bool,
    ) -> Result<Vec<Option<RowVersion>>, Error> {
        let mut is_stamped = false;
        for change in changes {
            let (key, stored) = (change.key(), contents.document.get(change.key()));
            let on_disk = match contents.spent_stamps.contains(key) {
                true => Found::default(),
                false => self.stamps.read(key)?,
            };
            let stamp = contents.unwritten_stamps.get(key).or(on_disk.get(key));
            let stamped = stamp.zip(stored).and_then(|(stamp, row)| stamp.apply(row));
            is_stamped |= stamped.is_some() || contents.spent_stamps.contains(key);
            let version = stamped.as_ref().map(version_of).or_else(|| contents.version(key));
            if version != change.expected() {
                return Err(Error::Conflict { what: format!("the row of {key}") });
            }
        }
        // A stamp is not replaced atomically, so the change after it goes into the store.
        if let [change] = changes
            && let Some(row) = change.row().filter(|_| is_provisional && !is_stamped)
            && let Some(old) = contents.document.get(change.key())
            && let Some(stamp) = RowStamp::between(old, row)
        {
            contents.unwritten_stamps.insert(change.key().clone(), stamp);
            return Ok(vec![Some(version_of(row))]);
        }
        Ok(changes.iter().map(|change| contents.apply(change)).collect())
    }

    /// Runs `edit` on the rows and writes the result. The caller holds the store's lock.
    ///
    /// A person's editor takes no lock, so if the file changes meanwhile, `edit` runs again on what
    /// they saved. A failure discards the working copy.
    pub(super) fn update<T>(
        &self,
        durability: Durability,
        edit: impl Fn(&mut Contents) -> T,
    ) -> Result<T, Error> {
        let mut written_stamps = Vec::new();
        let outcome = self.try_update(durability, edit, &mut written_stamps);
        // Their swaps are about to be reported as failed.
        written_stamps.iter().for_each(|key| self.stamps.remove(key));
        outcome
    }

    fn try_update<T>(
        &self,
        durability: Durability,
        edit: impl Fn(&mut Contents) -> T,
        written_stamps: &mut Vec<SessionKey>,
    ) -> Result<T, Error> {
        let mut working = self.working.lock();
        loop {
            let state = self.state()?;
            let kept = working.take().filter(|contents| contents.state == state);
            let mut contents =
                kept.map_or_else(|| self.with_current(|cached| cached.clone()), Ok)?;
            let outcome = edit(&mut contents);
            // Before the store, so that a failure here reports no rewrite that has happened.
            for (key, stamp) in contents.unwritten_stamps.drain() {
                self.stamps.write(&key, &stamp)?;
                written_stamps.push(key);
            }
            if contents.unwritten.is_empty() || self.replace(&mut contents, durability)? {
                written_stamps.clear();
                contents.spent_stamps.drain().for_each(|key| self.stamps.remove(&key));
                self.warn_if_outgrown(contents.document.len());
                *working = Some(contents);
                return Ok(outcome);
            }
            written_stamps.drain(..).for_each(|key| self.stamps.remove(&key));
        }
    }

    fn warn_if_outgrown(&self, sessions: usize) {
        if sessions > Files::SUITED_SESSIONS {
            self.size_warning.call_once(|| {
                tracing::warn!(
                    store = %self.path.display(),
                    sessions,
                    "every turn rewrites this store, which has outgrown the files backend; \
                     move the sessions to SQLite with `turnkeep copy`"
                );
            });
        }
    }

    /// Syncs the folder so that a power cut cannot bring back an earlier store, whose rows may
    /// refer to a file that is about to go. The writer of this one may have failed or died before
    /// its sync.
    pub(super) fn settle(&self) -> Result<(), Error> {
        let (mut settled, folder) = (self.settled.lock(), disk::parent(&self.path));
        let state = self.state()?;
        if *settled != state {
            disk::sync_folder(folder).at(folder)?;
            *settled = state;
        }
        Ok(())
    }

    fn state(&self) -> Result<Option<FileState>, Error> {
        Ok(disk::if_present(Identity::at(&self.path)).at(&self.path)?.map(FileState::of))
    }

    fn with_current<T>(&self, look: impl FnOnce(&mut Contents) -> T) -> Result<T, Error> {
        let mut cache = self.cache.lock();
        let state = self.state()?;
        let kept = cache.take().filter(|contents| contents.state == state);
        Ok(look(cache.insert(kept.map_or_else(|| self.load(), Ok)?)))
    }

    fn load(&self) -> Result<Contents, Error> {
        let path = &self.path;
        let Some(mut file) = disk::if_present(File::open(path)).at(path)? else {
            return Ok(Contents::default());
        };
        let state = Some(FileState::of(Identity::of(&file).at(path)?));
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at(path)?;
        let document = Document::parse(&bytes).map_err(|error| damaged(path, error))?;
        Ok(Contents { document, state, _pinned: Some(Arc::new(file)), ..Contents::default() })
    }

    /// Writes the store, or returns false if the file has changed since `contents` was read.
    fn replace(&self, contents: &mut Contents, durability: Durability) -> Result<bool, Error> {
        let (path, folder) = (&self.path, disk::parent(&self.path));
        for prompt in contents.prompts.drain(..) {
            self.write_prompt(&prompt)?;
        }
        let (draft, file) = TempFile::create(self.temp_path())?;
        if contents.state.is_none() && durability >= Durability::Power {
            disk::sync_ancestors(folder).at(folder)?;
        }
        let mut writer = BufWriter::with_capacity(WRITE_BUFFER, &file);
        write!(writer, "{}", contents.document).and_then(|()| writer.flush()).at(path)?;
        drop(writer);
        if durability >= Durability::Power {
            file.sync_data().at(path)?;
        }
        let is_placed = self.publish(contents, draft, file)?;
        if is_placed && durability >= Durability::Power {
            disk::sync_folder(folder).at(folder)?;
        }
        Ok(is_placed)
    }

    /// Puts the new file in place and brings the cache up to date, as one step to readers.
    fn publish(&self, contents: &mut Contents, draft: TempFile, file: File) -> Result<bool, Error> {
        let state = Some(FileState::of(Identity::of(&file).at(&self.path)?));
        let pinned = Some(Arc::new(file));
        let mut cache = self.cache.lock();
        if self.state()? != contents.state {
            return Ok(false);
        }
        draft.place(&self.path)?;
        let written = std::mem::take(&mut contents.unwritten);
        if let Some(cached) = cache.as_mut().filter(|cached| cached.state == contents.state) {
            written.into_iter().for_each(|(key, row)| cached.set(key, row));
            (cached.state, cached._pinned) = (state, pinned.clone());
        }
        // Closing the old file frees its blocks, which readers need not wait for.
        drop(cache);
        (contents.state, contents._pinned) = (state, pinned);
        Ok(true)
    }

    fn write_prompt(&self, prompt: &SkillsPrompt) -> Result<(), Error> {
        let (path, text) = (self.path.with_file_name(&prompt.name), prompt.text.as_bytes());
        if fs::read(&path).is_ok_and(|present| present == text) {
            // A cleanup spares a fresh blob, though no row refers to it yet.
            let file = disk::private().open(&path);
            return file.and_then(|file| file.set_modified(SystemTime::now())).at(&path);
        }
        disk::write_whole(self.temp_path(), &path, text)
    }
}

impl Contents {
    fn version(&self, key: &SessionKey) -> Option<RowVersion> {
        self.versions.get(key).copied().or_else(|| self.document.get(key).map(version_of))
    }

    fn apply(&mut self, change: &RowChange) -> Option<RowVersion> {
        let row = change.row().cloned().map(|mut row| {
            self.prompts.extend(row.take_skills_prompt());
            let version = version_of(&row);
            (row, version)
        });
        self.unwritten_stamps.remove(change.key());
        self.spent_stamps.insert(change.key().clone());
        self.set(change.key().clone(), row.clone());
        self.unwritten.push((change.key().clone(), row));
        self.version(change.key())
    }

    fn set(&mut self, key: SessionKey, row: Option<(Row, RowVersion)>) {
        if let Some((row, version)) = row {
            self.document.insert(key.clone(), row);
            self.versions.insert(key, version);
        } else {
            self.document.remove(&key);
            self.versions.remove(&key);
        }
    }
}

/// Hashes a row into its version: the file has no room for a counter that editors would keep.
fn version_of(row: &Row) -> RowVersion {
    RowVersion::new(xxh3_64(row.to_json().as_bytes()))
}

fn damaged(path: &Path, error: turnkeep_session_store::Error) -> Error {
    let (line, column, reason) = match error {
        turnkeep_session_store::Error::DamagedStore { line, column, reason, .. } => {
            (line, column, reason)
        }
        other => (1, 1, other.to_string()),
    };
    Error::DamagedStore { path: path.to_owned(), line: line as u64, column: column as u64, reason }
}
