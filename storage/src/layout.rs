//! The file names that follow from the path of an agent's store.

use std::path::{Path, PathBuf};

use turnkeep_session_store::StoreFolder;
use uuid::Uuid;

/// The prefix of the name of a log in another agent's folder.
pub(crate) const SIBLING: &str = "../../";

/// The path of one agent's store, and the file names that follow from it.
///
/// [`Backend::layout`](crate::Backend::layout) returns it. None of its methods does I/O.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    store_path: PathBuf,
}

impl Layout {
    /// Creates the layout of a store at `store_path`.
    ///
    /// An absolute path means a real file, whose absence stops a cleanup. A backend without files
    /// uses a relative one.
    pub fn new(store_path: impl Into<PathBuf>) -> Self {
        Self { store_path: store_path.into() }
    }

    /// Returns the path of the file that holds the agent's rows.
    pub fn store_path(&self) -> &Path {
        &self.store_path
    }

    /// Returns the `sessionFile` value that points a row at `log`.
    ///
    /// It is the log's full path if the store's path is absolute, and otherwise the log's name.
    pub fn session_file(&self, log: &str) -> String {
        let full = self.store_path.is_absolute().then(|| self.path_of(log));
        // A path that JSON cannot hold is written relative to the store, which reads as well.
        full.as_deref().and_then(Path::to_str).unwrap_or(log).to_owned()
    }

    /// Returns an unused name under which to build a log before renaming it.
    ///
    /// A cleanup removes such logs once they are stale.
    pub fn temp_name(&self) -> String {
        self.folder().temp_name(&Uuid::new_v4().to_string())
    }

    pub(crate) fn folder(&self) -> StoreFolder {
        StoreFolder::of_store(&self.store_path)
    }

    /// Returns the path for a log's name, without following links.
    pub(crate) fn path_of(&self, log: &str) -> PathBuf {
        if log.starts_with(SIBLING) {
            return self.folder().path_of(log);
        }
        self.store_path.parent().unwrap_or(&self.store_path).join(log)
    }
}
