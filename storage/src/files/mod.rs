//! The backend that keeps sessions in files, laid out as OpenClaw lays them out.

mod claim;
mod commit;
pub(crate) mod disk;
mod doctor;
mod file_lease;
mod folder;
mod lock_owner;
mod lock_set;
mod log_file;
mod log_lock;
mod operations;
pub(crate) mod pool;
mod stamps;
mod store;
mod store_paths;
mod watchdog;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use turnkeep_session_store::AgentId;

use self::disk::At;
pub use self::doctor::Salvage;
use self::file_lease::FileLease;
use self::folder::Folder;
use self::store_paths::StorePaths;
use crate::queue::KeyQueue;
use crate::{Error, Lease};

/// Past this many, stores that nobody is using are evicted, with their rows and descriptors.
const MAX_OPEN_STORES: usize = 32;

/// The file backend: a `sessions.json` for each agent, with its transcripts beside it.
///
/// Any number of turnkeep processes may share the files. Opening and reading create and change
/// nothing. Clones share their cache and their queues, so open one and clone it.
///
/// ```
/// use turnkeep_storage::{Backend, Files};
///
/// let root = tempfile::tempdir()?;
/// let files = Files::open(root.path())?;
/// assert!(futures_lite::future::block_on(files.agents())?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Paths
///
/// A row's `sessionFile` may point into its own folder, or into another agent's under the same
/// root. A path into another root's `agents/<id>/sessions` means the file of that name here, so a
/// state folder can be moved. Any other path, and any link that leads elsewhere, is ignored in
/// favour of the name that the session id gives.
///
/// Files are created with mode 0600 and folders with 0700.
///
/// # Leases and locks
///
/// A lease is on a session key and has no time limit. Waiters in one process get it in the order in
/// which they asked; other processes try every 50 ms. It ends when it is dropped or its process
/// dies. `Backend::release` also waits until the lock files are gone, which matters just before a
/// process exits.
///
/// A transcript lock is the file `<transcript>.lock`, which OpenClaw honours too. A lease takes it
/// on its first write, or on `lock_log`, which a turn calls as it begins, and keeps it until the
/// lease ends. It holds `{"ownerPid", "createdAt"}`, and one background thread touches it twice a
/// second.
///
/// A waiter takes a lock over when it is older than `stale_after`, when its process has gone, or
/// when it has no `pid` and has not been touched for 30 seconds (5 if `acquire_timeout` is under 30
/// seconds).
///
/// Losing a lock does not end the lease. The next write locks again and goes ahead if the
/// transcript is unchanged. If another writer has added to it, the write fails with
/// `Error::Conflict` and adds nothing. A turn may then append again, after what the other wrote.
///
/// A lease uses no file descriptor, and a lock uses one. Past 256 locks in a process, further locks
/// use none and say `turnkeepPid` in place of `ownerPid`. They exclude other writers in the same
/// way, but if the process is killed they last for those 30 seconds.
///
/// Outside Unix, a lock that OpenClaw left behind is taken only once it is stale, and files get
/// their folder's permissions.
///
/// # Writes
///
/// Each change rewrites the store, and changes that wait together share one write. A turn in an
/// existing session makes one, as it finishes; until then its times lie in a small file beside the
/// leases, which turnkeep reads as part of the row. Several turnkeep processes can share a store.
/// OpenClaw takes no lock on it, so hand a folder from one program to the other; do not run both on
/// it.
///
/// File work runs on the `blocking` crate's pool, at most 64 operations at a time. The caller's
/// task sleeps until its operation ends, so each operation pays for waking a thread, and none spins
/// on the host's executor.
#[derive(Clone, Debug)]
pub struct Files {
    paths: StorePaths,
    /// The name and the path of the file that was given to [`Files::beside`].
    chosen: Option<Arc<(String, PathBuf)>>,
    queue: KeyQueue,
    stores: Arc<Mutex<HashMap<PathBuf, Arc<Folder>>>>,
}

impl Files {
    /// The number of sessions of one agent that this backend suits.
    ///
    /// Each turn rewrites the agent's store, so its cost grows with the store. Past this number a
    /// warning is logged once, and `turnkeep copy` moves the sessions to SQLite.
    pub const SUITED_SESSIONS: usize = 1000;

    /// Creates a backend that keeps each agent's sessions in `agents/<id>/sessions` under a state
    /// root.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the path cannot be made absolute. It need not exist.
    pub fn open(state_root: impl AsRef<Path>) -> Result<Self, Error> {
        let root = absolute(state_root.as_ref())?;
        Ok(Self::new(StorePaths::under(&root, "agents/{agentId}/sessions/sessions.json")))
    }

    /// Creates a backend that uses the one store at `path` for every agent.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the path cannot be made absolute. It need not exist.
    pub fn at_store(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = absolute(path.as_ref())?;
        Ok(Self::new(StorePaths::Single(path)))
    }

    /// Opens the folder of any one transcript, and returns the backend and the transcript's name.
    /// It can be read under that name even if no log could be written under it.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the transcript is missing, out of reach or not a regular file.
    pub fn beside(transcript: impl AsRef<Path>) -> Result<(Self, String), Error> {
        let given = transcript.as_ref();
        if !given.metadata().at(given)?.is_file() {
            let reason = "this is a folder, a pipe or a device; give a transcript's file";
            return Err(Error::io(given, io::Error::new(io::ErrorKind::InvalidInput, reason)));
        }
        let path = given.canonicalize().at(given)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let files = Self::at_store(path.with_file_name("sessions.json"))?;
        Ok((Self { chosen: Some(Arc::new((name.clone(), path))), ..files }, name))
    }

    /// Sets the stores' paths from a template, as the `session.store` setting does. In `template`,
    /// `{agentId}` stands for the agent and a leading `~` for `home`.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] if the template begins with `~/` and `home` is `None`. [`Error::Io`] if a
    /// path cannot be made absolute.
    pub fn with_store_template(self, template: &str, home: Option<&Path>) -> Result<Self, Error> {
        let template = template.trim();
        let in_home =
            template.strip_prefix('~').and_then(|rest| rest.strip_prefix(std::path::is_separator));
        let paths = match (in_home, home) {
            (Some(rest), Some(home)) => StorePaths::under(&absolute(home)?, rest),
            (Some(_), None) => {
                let reason = format!("no home folder is known for {template:?}; give a full path");
                return Err(Error::Refused { reason });
            }
            (None, _) if template.is_empty() => return Ok(self),
            (None, _) if Path::new(template).is_absolute() => {
                StorePaths::under(Path::new(""), template)
            }
            (None, _) => StorePaths::under(&absolute(Path::new("."))?, template),
        };
        Ok(Self::new(paths))
    }

    /// Returns the path of the file that holds the agent's rows, which need not exist yet.
    pub fn store_path(&self, agent: &AgentId) -> PathBuf {
        self.paths.store_path(agent)
    }

    fn new(paths: StorePaths) -> Self {
        Self { paths, chosen: None, queue: KeyQueue::default(), stores: Arc::default() }
    }

    fn chosen_path(&self, name: &str) -> Option<PathBuf> {
        self.chosen.as_deref().filter(|(chosen, _)| chosen == name).map(|(_, path)| path.clone())
    }

    fn folder(&self, agent: &AgentId) -> Arc<Folder> {
        let path = self.store_path(agent);
        let mut stores = self.stores.lock();
        if let Some(folder) = stores.get(&path) {
            return folder.clone();
        }
        if stores.len() >= MAX_OPEN_STORES {
            let idle: Vec<_> =
                stores.extract_if(|_, folder| Arc::strong_count(folder) == 1).collect();
            blocking::unblock(move || drop(idle)).detach();
        }
        stores.entry(path.clone()).or_insert_with(|| Arc::new(Folder::new(path))).clone()
    }

    /// Returns the state of `lease`, or fails unless this backend granted it for `agent`.
    fn file_lease(&self, lease: &Lease, agent: &AgentId) -> Result<Arc<FileLease>, Error> {
        let file_lease = lease.hold::<Arc<FileLease>>();
        let own = file_lease
            .filter(|file_lease| file_lease.is_from(&self.queue) && lease.agent() == agent);
        own.cloned().ok_or_else(|| Error::LeaseLost { key: lease.key().clone() })
    }
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).at(path)
}
