//! The `<transcript>.lock` file, which OpenClaw honours too.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use async_lock::{Semaphore, SemaphoreGuard};

use super::disk::{self, At, Identity};
use super::lock_owner::{Payload, Process};
use crate::{Error, LockSettings};

pub(super) const SUFFIX: &str = ".lock";

/// The budget of descriptors for file locks, since a process often has only 1,024. Locks beyond
/// this many go without: they exclude just as well, but outlive a killed holder by the grace
/// period.
static DESCRIPTORS: Semaphore = Semaphore::new(256);

/// The most bytes to read from a lock file, far more than any payload has.
const MAX_PAYLOAD: u64 = 4096;

/// A lock that this process made. Dropping it removes the file, unless that is now another's.
#[derive(Debug)]
pub(super) struct LogLock {
    path: PathBuf,
    identity: Identity,
    payload: String,
    kept_open: Option<(File, SemaphoreGuard<'static>)>,
}

/// Returns whether a file is one that writers lock. Archives, blobs and temps are not.
pub(super) fn is_lockable(log: &Path) -> bool {
    log.extension().is_some_and(|extension| extension == "jsonl")
}

impl LogLock {
    /// Locks `log`, taking over an abandoned lock. `None` if somebody else holds it.
    pub(super) fn try_acquire(log: &Path, settings: LockSettings) -> Result<Option<Self>, Error> {
        let path = disk::with_suffix(log, SUFFIX);
        if let Some(lock) = Self::create(&path).at(&path)? {
            return Ok(Some(lock));
        }
        if let Some(abandoned) = Abandoned::find(&path, settings)? {
            abandoned.remove()?;
        }
        Self::create(&path).at(&path)
    }

    fn create(path: &Path) -> io::Result<Option<Self>> {
        let file = match disk::create(disk::private().create_new(true), path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            other => other?,
        };
        Self::fill(path, file).map(Some).inspect_err(|_| drop(fs::remove_file(path)))
    }

    fn fill(path: &Path, file: File) -> io::Result<Self> {
        let descriptor = DESCRIPTORS.try_acquire();
        if descriptor.is_some() {
            file.lock()?;
        }
        // OpenClaw takes any lock whose `pid` is not one of its own processes, so there is no `pid`.
        let owner = if descriptor.is_some() { "ownerPid" } else { "turnkeepPid" };
        let (pid, now) = (std::process::id(), jiff::Timestamp::now());
        let payload = format!(r#"{{"{owner}":{pid},"createdAt":"{now:.3}"}}"#);
        disk::write_at(&file, 0, payload.as_bytes())?;

        let (identity, _) = Identity::of(&file)?;
        let kept_open = descriptor.map(|descriptor| (file, descriptor));
        Ok(Self { path: path.to_owned(), identity, payload, kept_open })
    }

    /// Returns whether the file is still the one that was made, unchanged.
    pub(super) fn is_held(&self) -> bool {
        self.if_held(|_| ())
    }

    /// Updates the mtime as a heartbeat. Returns false if the lock is no longer held.
    pub(super) fn touch(&self) -> bool {
        // A missed touch at worst loses the lock, which the next write finds out.
        self.if_held(|file| drop(file.set_modified(SystemTime::now())))
    }

    fn if_held(&self, then: impl FnOnce(&File)) -> bool {
        let check = |file: &File| self.is_intact(file).then(|| then(file)).is_some();
        match &self.kept_open {
            Some((file, _)) => check(file),
            None => disk::private().open(&self.path).as_ref().is_ok_and(check),
        }
    }

    fn is_intact(&self, file: &File) -> bool {
        let mut content = vec![0; self.payload.len()];
        let same_file = Identity::at(&self.path).is_ok_and(|(identity, metadata)| {
            identity == self.identity && metadata.len() == content.len() as u64
        });
        same_file
            && disk::read_at(file, 0, &mut content).is_ok()
            && content == self.payload.as_bytes()
    }
}

impl Drop for LogLock {
    fn drop(&mut self) {
        // One that stays behind is no longer locked or touched, so the next writer takes it over.
        self.if_held(|_| drop(fs::remove_file(&self.path)));
    }
}

/// Returns whether the lock at `path` is one that a turnkeep process left when it died.
pub(super) fn has_outlived_its_holder(path: &Path) -> bool {
    let is_free = |file: File| {
        Payload::parse(&content(&file)).is_file_locked && file.try_lock_shared().is_ok()
    };
    File::open(path).is_ok_and(is_free)
}

/// Somebody else's lock, which the rules allow to be taken.
pub(super) struct Abandoned<'a> {
    path: &'a Path,
    file: File,
    identity: Identity,
    content: Vec<u8>,
}

impl<'a> Abandoned<'a> {
    /// Returns the lock at `path` if it is abandoned. Changes nothing.
    pub(super) fn find(path: &'a Path, settings: LockSettings) -> Result<Option<Self>, Error> {
        // NFS gives an exclusive lock only on a file that is open for writing. Another user's lock
        // may not allow that, and can still be taken on a local disk.
        let file = disk::private().open(path).or_else(|_| File::open(path));
        let Some(file) = disk::if_present(file).at(path)? else { return Ok(None) };
        let (identity, metadata) = Identity::of(&file).at(path)?;
        let content = content(&file);
        let payload = Payload::parse(&content);
        let modified = metadata.modified().at(path)?;
        let by_rule = payload.is_abandoned(modified, SystemTime::now(), settings, Process::probe);

        // The file lock also keeps two waiters from both removing the file, the later one taking
        // the earlier one's new lock with it.
        let is_free = || disk::granted(file.try_lock()).at(path);
        let abandoned =
            if payload.is_file_locked { is_free()? || by_rule } else { by_rule && is_free()? };
        Ok(abandoned.then(|| Self { path, file, identity, content }))
    }

    /// Removes the lock if it is still as it was found.
    pub(super) fn remove(self) -> Result<bool, Error> {
        let unchanged = content(&self.file) == self.content && self.identity.is_at(self.path);
        Ok(unchanged && disk::if_present(fs::remove_file(self.path)).at(self.path)?.is_some())
    }
}

/// Reads a lock file. Windows refuses to read one that is locked, which then reads as empty, and
/// its age decides.
fn content(mut file: &File) -> Vec<u8> {
    let mut content = Vec::new();
    let _ =
        io::Seek::rewind(&mut file).and_then(|()| file.take(MAX_PAYLOAD).read_to_end(&mut content));
    content
}
