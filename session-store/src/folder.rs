//! Resolves the paths in rows, and confines them to the store's folder.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use crate::file_name::{FileClass, leaf};
use crate::row::Row;

/// A store's folder, which resolves the paths in rows to names that are safe to open. It turns what
/// a row says into names that are safe to open.
///
/// A *name* is a path from this folder, with `/` between its parts. All of this is worked out from
/// text: whoever opens the files must follow links, and ask [`Self::admits`] about where they lead.
///
/// ```
/// use turnkeep_session_store::{Row, StoreFolder};
///
/// let folder = StoreFolder::of_store("/state/agents/main/sessions/sessions.json");
/// let row = Row::parse(r#"{"sessionId": "s1", "sessionFile": "../../../secrets.jsonl"}"#)?;
/// assert_eq!(folder.transcript_name(&row).as_deref(), Some("s1.jsonl"));
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreFolder {
    path: PathBuf,
    store_name: String,
}

impl StoreFolder {
    /// Creates the folder of the store at this path, which should be absolute.
    pub fn of_store(store: impl AsRef<Path>) -> Self {
        let mut path = without_dots(store.as_ref());
        let store_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        path.pop();
        Self { path, store_name }
    }

    /// Returns the name of a row's transcript, or `None` if it has neither a usable file nor a safe
    /// id.
    pub fn transcript_name(&self, row: &Row) -> Option<String> {
        row.session_file()
            .and_then(|file| self.name_of(file))
            .or_else(|| row.default_transcript_names().into_iter().next())
    }

    /// Returns the name that a stored `sessionFile` stands for, or `None` if it leads somewhere
    /// forbidden.
    ///
    /// A path into the sessions of another state folder means that file in this folder, since the
    /// state folder has been moved or copied.
    pub fn name_of(&self, session_file: &str) -> Option<String> {
        let session_file = session_file.trim();
        let local = self.name_within(&self.path_of(session_file));
        let is_windows_path = session_file.get(1..3) == Some(":\\");
        let name = match local {
            Some(name) if !is_windows_path => name,
            _ => moved_file_name(session_file)?.to_owned(),
        };
        let file = name.rsplit('/').next().unwrap_or_default();
        (!self.is_store(file) && !file.ends_with(".lock") && !name.contains('\0')).then_some(name)
    }

    /// Lists the names of a row's transcripts, past and present, that lie in other folders.
    #[doc(hidden)]
    pub fn names_in_other_folders(&self, row: &Row) -> Vec<String> {
        let lists = [row.predecessors(), row.displaced_files(), row.earlier_files()];
        let files = lists.iter().flatten().map(String::as_str).chain(row.session_file());
        files.filter_map(|file| self.name_of(file)).filter(|name| name.contains('/')).collect()
    }

    /// Returns the path of the file with this name.
    pub fn path_of(&self, name: &str) -> PathBuf {
        without_dots(&self.path.join(name))
    }

    /// Returns whether a path is inside this folder, or inside another agent's in the same state
    /// folder.
    pub fn admits(&self, path: &Path) -> bool {
        self.name_within(&without_dots(path)).is_some()
    }

    /// Returns the kind of the file with this name.
    pub(crate) fn classify(&self, name: &str) -> FileClass {
        FileClass::of(name, &self.store_name)
    }

    /// Returns a temporary name to write a file under before renaming it, given a fresh UUID.
    #[doc(hidden)]
    pub fn temp_name(&self, uuid: &str) -> String {
        format!("{}.{uuid}.tmp", self.store_name)
    }

    pub(crate) fn is_store(&self, name: &str) -> bool {
        name == self.store_name
    }

    /// Returns whether the name is that of a copy of the store: the store's name with any suffix.
    pub(crate) fn is_store_copy(&self, name: &str) -> bool {
        let name = leaf(name);
        name.starts_with(&self.store_name) || name.starts_with("sessions.json")
    }

    fn name_within(&self, path: &Path) -> Option<String> {
        if let Ok(inside) = path.strip_prefix(&self.path) {
            let parts = parts(inside)?;
            return (!parts.is_empty()).then(|| parts.join("/"));
        }
        let parts = parts(path.strip_prefix(self.agents_folder()?).ok()?)?;
        matches!(parts[..], [_, "sessions", _, ..]).then(|| format!("../../{}", parts.join("/")))
    }

    fn agents_folder(&self) -> Option<&Path> {
        let agents = self.path.parent()?.parent()?;
        (self.path.ends_with("sessions") && agents.ends_with("agents")).then_some(agents)
    }
}

/// Returns the parts of a path that only goes down.
fn parts(path: &Path) -> Option<Vec<&str>> {
    let part = |component| match component {
        Component::Normal(part) => OsStr::to_str(part),
        _ => None,
    };
    path.components().map(part).collect()
}

fn moved_file_name(path: &str) -> Option<&str> {
    let parts: Vec<_> = path.rsplit(['/', '\\']).take(4).collect();
    match parts[..] {
        [file, "sessions", _, "agents"] if !matches!(file, "" | "." | "..") => Some(file),
        _ => None,
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => {
                plain.pop();
            }
            Component::ParentDir if plain.has_root() => {}
            other => plain.push(other),
        }
    }
    plain
}
