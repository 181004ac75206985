//! Name resolution and listing in one store's folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use turnkeep_session_store::internal::RECORD_FOLDER;
use turnkeep_session_store::{Row, StoreFolder};

use super::claim::Claims;
use super::commit::CommitQueue;
use super::disk::{self, At};
use super::log_lock;
use super::store::Store;
use crate::layout::SIBLING;
use crate::naming::check_log_name;
use crate::{Error, Layout, LogInfo};

const BLOBS: &str = "skills-prompts/sha256";

/// A store larger than this has rows, or damage that somebody should see.
const MAX_EMPTY_STORE: u64 = 64;

/// One store's folder, with its rows, its queue of writers and its leases.
#[derive(Debug)]
pub(super) struct Folder {
    layout: Layout,
    pub(super) store: Store,
    pub(super) commits: CommitQueue,
    pub(super) claims: Claims,
}

impl Folder {
    pub(super) fn new(store_path: PathBuf) -> Self {
        // OpenClaw and maintenance look only at files, so both leave this folder alone.
        let store_name = store_path.file_name().unwrap_or_default().display();
        let locks = store_path.with_file_name(format!(".{store_name}.locks"));
        let layout = Layout::new(&store_path);
        let store = Store::new(store_path, &locks);
        Self { layout, store, commits: CommitQueue::default(), claims: Claims::new(locks) }
    }

    pub(super) fn path(&self) -> &Path {
        disk::parent(self.store.path())
    }

    /// Resolves a log's name to its file, or fails if the name or a link leads somewhere forbidden.
    pub(super) fn resolve(&self, name: &str) -> Result<PathBuf, Error> {
        let invalid = || Error::InvalidName { name: name.to_owned() };
        check_log_name(name.strip_prefix(SIBLING).unwrap_or(name)).map_err(|_| invalid())?;
        let path = self.layout.path_of(name);
        if self.is_plain(&path) {
            return Ok(path);
        }
        Ok(self.layout.path_of(&self.name_of(&path).ok_or_else(invalid)?))
    }

    /// Returns the name of a row's transcript: the file that it names, else the one that its id
    /// implies.
    pub(super) fn locate(&self, row: &Row) -> Option<String> {
        let follow = |name: &str| self.name_of(&self.path().join(name));
        let named = row.session_file().map(str::trim).filter(|file| !file.is_empty());
        let moved = |file| self.name_of(&self.layout.path_of(&self.layout.folder().name_of(file)?));
        named.and_then(|file| follow(file).or_else(|| moved(file))).or_else(|| {
            let implied = row.default_transcript_names();
            let present = implied.iter().find(|name| self.layout.path_of(name).exists());
            present.or(implied.first()).map(|name| follow(name).unwrap_or_else(|| name.clone()))
        })
    }

    /// Returns whether `path` is directly in the folder and is no link, with one system call.
    fn is_plain(&self, path: &Path) -> bool {
        path.parent() == Some(self.path())
            && path != self.store.path()
            && path.symlink_metadata().ok().is_none_or(|metadata| metadata.is_file())
    }

    /// Returns the name of the log that `path` leads to with links followed, if that is one of
    /// ours.
    fn name_of(&self, path: &Path) -> Option<String> {
        let name = if self.is_plain(path) {
            path.file_name()?.to_str()?.to_owned()
        } else {
            let real = disk::real_path(path)?;
            let real_store = disk::real_path(self.path())?.join(self.store.path().file_name()?);
            let real_folder = StoreFolder::of_store(&real_store);
            let is_file = fs::metadata(&real).ok().is_none_or(|metadata| metadata.is_file());
            let inside = real.strip_prefix(disk::parent(&real_store)).unwrap_or(&real);
            real_folder
                .name_of(inside.to_str()?)
                .filter(|_| is_file && real_folder.admits(&real))?
        };
        check_log_name(name.strip_prefix(SIBLING).unwrap_or(&name)).is_ok().then_some(name)
    }

    /// Returns whether there is neither a row nor a log.
    pub(super) fn is_vacant(&self) -> bool {
        let store_size = fs::metadata(self.store.path()).map_or(0, |metadata| metadata.len());
        !self.path().is_dir()
            || (store_size <= MAX_EMPTY_STORE
                && self.store.read(None).is_ok_and(|rows| rows.is_empty())
                && self.list().is_ok_and(|logs| logs.is_empty()))
    }

    /// Returns the files of the folder, the ownership records and the prompt blobs. Links are not
    /// logs.
    pub(super) fn list(&self) -> Result<Vec<LogInfo>, Error> {
        let mut logs = list_files(self.path(), "")?;
        logs.retain(|log| self.store.path().file_name() != Some(OsStr::new(log.name())));

        logs.extend(list_files(&self.path().join(RECORD_FOLDER), RECORD_FOLDER)?);

        let blobs = self.path().join(BLOBS);
        for (shard, entry) in disk::entries(&blobs)? {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                logs.extend(list_files(&entry.path(), &format!("{BLOBS}/{shard}/"))?);
            }
        }
        logs.sort_unstable_by(|left, right| left.name().cmp(right.name()));
        Ok(logs)
    }

    /// Returns the files in and below `top` that [`list`](Self::list) leaves out. No link is
    /// followed.
    pub(super) fn list_folder(&self, top: &str) -> Result<Vec<LogInfo>, Error> {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let mut pending = vec![if top.is_empty() { String::new() } else { format!("{top}/") }];
        let mut logs = Vec::new();
        while let Some(prefix) = pending.pop() {
            let path: PathBuf = self.layout.path_of(&prefix).components().collect();
            let is_listed = prefix == RECORD_FOLDER || prefix.starts_with(BLOBS);
            if is_listed || !(prefix.is_empty() || is_folder(&path)) {
                continue;
            }
            let entries = match disk::entries(&path) {
                // What this user may not read, such as `lost+found`, this user did not write.
                Err(Error::Io { cause, .. })
                    if cause.kind() == ErrorKind::PermissionDenied && top.is_empty() =>
                {
                    continue;
                }
                entries => entries?,
            };
            let below = entries.iter().filter(|(name, entry)| {
                !name.starts_with('.') && entry.file_type().is_ok_and(|kind| kind.is_dir())
            });
            pending.extend(below.map(|(name, _)| format!("{prefix}{name}/")));
            if !prefix.is_empty() {
                logs.extend(list_files(&path, &prefix)?);
            }
        }
        logs.retain(|log| {
            self.resolve(log.name()).is_ok_and(|path| path == self.layout.path_of(log.name()))
        });
        Ok(logs)
    }
}

fn list_files(folder: &Path, prefix: &str) -> Result<Vec<LogInfo>, Error> {
    let entries = disk::entries(folder)?;
    let locked: HashSet<_> =
        entries.iter().filter_map(|(name, _)| name.strip_suffix(log_lock::SUFFIX)).collect();
    let mut logs = Vec::new();
    for (name, entry) in entries.iter().filter(|(name, _)| check_log_name(name).is_ok()) {
        let metadata = disk::if_present(entry.metadata()).at(folder)?;
        if let Some(metadata) = metadata.filter(fs::Metadata::is_file) {
            let log = LogInfo::new(
                format!("{prefix}{name}"),
                metadata.len(),
                metadata.modified().at(folder)?,
            );
            let lock = || disk::with_suffix(&entry.path(), log_lock::SUFFIX);
            let is_locked =
                locked.contains(name.as_str()) && !log_lock::has_outlived_its_holder(&lock());
            logs.push(log.with_locked(is_locked));
        }
    }
    Ok(logs)
}
