//! `sessions.json`: its cached rows, and how it is replaced.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use turnkeep_session_store::internal::{Document, SkillsPrompt};
use turnkeep_session_store::{Row, SessionKey};
use xxhash_rust::xxh3::xxh3_64;

use super::disk::{self, At, Identity, TempFile};
use crate::{Durability, Error, Layout, RowChange, RowVersion, StoredRow};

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
    settled: Mutex<Option<Stamp>>,
}

/// The rows of one state of the file.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    document: Document,
    /// Hashes of the rows that have been asked for.
    versions: HashMap<SessionKey, RowVersion>,
    /// `None` if there was no file.
    stamp: Option<Stamp>,
    /// While the file is open its inode is not reused, so two quick writes cannot share a stamp.
    _pinned: Option<Arc<File>>,
    unwritten: Vec<(SessionKey, Option<(Row, RowVersion)>)>,
    prompts: Vec<SkillsPrompt>,
}

/// The metadata that shows whether the store's file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    identity: Identity,
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            identity: Identity::of(metadata),
            size: metadata.len(),
            modified: metadata.modified().ok(),
        }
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
        self.with_current(|Contents { document, versions, .. }| {
            let stored = |(key, row): (&SessionKey, &Row)| {
                let version = *versions.entry(key.clone()).or_insert_with(|| version_of(row));
                StoredRow::new(key.clone(), row.clone(), version)
            };
            match key {
                Some(key) => Some(key).zip(document.get(key)).map(stored).into_iter().collect(),
                None => document.iter().map(stored).collect(),
            }
        })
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
        let mut working = self.working.lock();
        loop {
            let stamp = self.stamp()?;
            let kept = working.take().filter(|contents| contents.stamp == stamp);
            let mut contents =
                kept.map_or_else(|| self.with_current(|cached| cached.clone()), Ok)?;
            let outcome = edit(&mut contents);
            if contents.unwritten.is_empty() || self.replace(&mut contents, durability)? {
                *working = Some(contents);
                return Ok(outcome);
            }
        }
    }

    /// Syncs the folder so that a power cut cannot bring back an earlier store, whose rows may
    /// refer to a file that is about to go. The writer of this one may have failed or died before
    /// its sync.
    pub(super) fn settle(&self) -> Result<(), Error> {
        let (mut settled, folder) = (self.settled.lock(), disk::parent(&self.path));
        let stamp = self.stamp()?;
        if *settled != stamp {
            disk::sync_folder(folder).at(folder)?;
            *settled = stamp;
        }
        Ok(())
    }

    fn stamp(&self) -> Result<Option<Stamp>, Error> {
        Ok(disk::if_present(fs::metadata(&self.path)).at(&self.path)?.as_ref().map(Stamp::of))
    }

    fn with_current<T>(&self, look: impl FnOnce(&mut Contents) -> T) -> Result<T, Error> {
        let mut cache = self.cache.lock();
        let stamp = self.stamp()?;
        let kept = cache.take().filter(|contents| contents.stamp == stamp);
        Ok(look(cache.insert(kept.map_or_else(|| self.load(), Ok)?)))
    }

    fn load(&self) -> Result<Contents, Error> {
        let path = &self.path;
        let Some(mut file) = disk::if_present(File::open(path)).at(path)? else {
            return Ok(Contents::default());
        };
        let stamp = Some(Stamp::of(&file.metadata().at(path)?));
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).at(path)?;
        let document = Document::parse(&bytes).map_err(|error| damaged(path, error))?;
        Ok(Contents { document, stamp, _pinned: Some(Arc::new(file)), ..Contents::default() })
    }

    /// Writes the store, or returns false if the file has changed since `contents` was read.
    fn replace(&self, contents: &mut Contents, durability: Durability) -> Result<bool, Error> {
        let (path, folder) = (&self.path, disk::parent(&self.path));
        for prompt in contents.prompts.drain(..) {
            self.write_prompt(&prompt)?;
        }
        let (draft, file) = TempFile::create(self.temp_path())?;
        if contents.stamp.is_none() && durability >= Durability::Power {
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
        let stamp = Some(Stamp::of(&file.metadata().at(&self.path)?));
        let pinned = Some(Arc::new(file));
        let mut cache = self.cache.lock();
        if self.stamp()? != contents.stamp {
            return Ok(false);
        }
        draft.place(&self.path)?;
        let written = std::mem::take(&mut contents.unwritten);
        if let Some(cached) = cache.as_mut().filter(|cached| cached.stamp == contents.stamp) {
            written.into_iter().for_each(|(key, row)| cached.set(key, row));
            (cached.stamp, cached._pinned) = (stamp, pinned.clone());
        }
        // Closing the old file frees its blocks, which readers need not wait for.
        drop(cache);
        (contents.stamp, contents._pinned) = (stamp, pinned);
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
    /// Makes all the changes, or none if a row is not as expected.
    pub(super) fn swap(&mut self, changes: &[RowChange]) -> Result<Vec<Option<RowVersion>>, Error> {
        if let Some(stale) =
            changes.iter().find(|change| self.version(change.key()) != change.expected())
        {
            return Err(Error::Conflict { what: format!("the row of {}", stale.key()) });
        }
        Ok(changes.iter().map(|change| self.apply(change)).collect())
    }

    fn version(&self, key: &SessionKey) -> Option<RowVersion> {
        self.versions.get(key).copied().or_else(|| self.document.get(key).map(version_of))
    }

    fn apply(&mut self, change: &RowChange) -> Option<RowVersion> {
        let row = change.row().cloned().map(|mut row| {
            self.prompts.extend(row.take_skills_prompt());
            let version = version_of(&row);
            (row, version)
        });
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
