//! Repairs that an operator asks for: removing stale locks and salvaging a store.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use turnkeep_session_store::internal::Document;
use turnkeep_session_store::{AgentId, ArchiveReason, SessionKey, archive_name};

use super::disk::{self, At};
use super::log_lock::{self, Abandoned};
use super::store::Store;
use super::{Files, pool};
use crate::queue::Deadline;
use crate::{Error, LockSettings};

/// The result of salvaging a damaged store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvage {
    rows: usize,
    lost: Vec<SessionKey>,
    original: PathBuf,
}

impl Salvage {
    /// Returns the number of rows that were recovered.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Returns the keys whose rows were lost. A row whose key the damage took cannot be among them.
    pub fn lost(&self) -> &[SessionKey] {
        &self.lost
    }

    /// Returns the path of the backup of the damaged file.
    pub fn original(&self) -> &Path {
        &self.original
    }
}

impl Files {
    /// Returns the agent's transcript locks that the next writer would take over. Changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the folder or a lock cannot be read.
    pub async fn stale_locks(
        &self,
        agent: &AgentId,
        settings: LockSettings,
    ) -> Result<Vec<PathBuf>, Error> {
        let folder = self.folder(agent);
        pool::run(move || stale_locks(folder.path(), settings, |_| Ok(true))).await
    }

    /// Removes the [stale locks](Self::stale_locks), and returns their paths.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the folder cannot be read, or a lock cannot be read or removed.
    pub async fn remove_stale_locks(
        &self,
        agent: &AgentId,
        settings: LockSettings,
    ) -> Result<Vec<PathBuf>, Error> {
        let folder = self.folder(agent);
        pool::run(move || stale_locks(folder.path(), settings, |lock| lock.remove())).await
    }

    /// Replaces a store that cannot be parsed with its intact rows, keeping the original as a `bak`
    /// archive stamped `now`. Returns `None`, and changes nothing, if the store is sound or
    /// missing.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] if the store stays locked for a minute. [`Error::Io`] if a read or a write
    /// fails.
    pub async fn salvage_store(
        &self,
        agent: &AgentId,
        now: SystemTime,
    ) -> Result<Option<Salvage>, Error> {
        let folder = self.folder(agent);
        let deadline = Deadline::after(LockSettings::default().acquire_timeout());
        pool::retry(deadline, move || salvage(&folder.store, now)).await
    }
}

fn stale_locks(
    folder: &Path,
    settings: LockSettings,
    act: impl Fn(Abandoned<'_>) -> Result<bool, Error>,
) -> Result<Vec<PathBuf>, Error> {
    let mut stale = Vec::new();
    for (name, entry) in disk::entries(folder)? {
        let log = name.strip_suffix(log_lock::SUFFIX).map(Path::new);
        let path = entry.path();
        if log.is_some_and(log_lock::is_lockable)
            && let Some(abandoned) = Abandoned::find(&path, settings)?
            && act(abandoned)?
        {
            stale.push(entry.path());
        }
    }
    stale.sort();
    Ok(stale)
}

fn salvage(store: &Store, now: SystemTime) -> Result<Option<Salvage>, Error> {
    let path = store.path();
    let damaged_bytes = || {
        let bytes = disk::if_present(fs::read(path)).at(path)?;
        Ok(bytes.filter(|bytes| Document::parse(bytes).is_err()))
    };
    // Looked at twice, because taking the lock creates a file.
    if damaged_bytes()?.is_none() {
        return Ok(None);
    }
    let _lock = store.try_lock()?.ok_or_else(|| Error::busy(path.display()))?;
    let Some(bytes) = damaged_bytes()? else { return Ok(None) };

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let original = path.with_file_name(archive_name(&name, ArchiveReason::Backup, now));
    disk::write_whole(store.temp_path(), &original, &bytes)?;
    let document = Document::salvage(&bytes);
    disk::write_whole(store.temp_path(), path, document.to_string().as_bytes())?;
    Ok(Some(Salvage { rows: document.len(), lost: Document::lost_keys(&bytes), original }))
}
