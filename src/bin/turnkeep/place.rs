//! The places that keep sessions: a state folder, a SQLite file or a Postgres database.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use turnkeep::storage::Backend;
use turnkeep::{Files, Sqlite};

use crate::failure::Result;
use crate::openclaw;

/// The endings that make a path which does not exist yet a SQLite file.
const SQLITE_EXTENSIONS: [&str; 3] = ["sqlite", "sqlite3", "db"];
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// A place that an argument names.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Folder(&'a Path),
    Sqlite(&'a Path),
    Postgres(&'a str),
}

impl<'a> Place<'a> {
    /// Parses an argument, which errors call `role`. What exists is taken for what it is.
    ///
    /// A mistyped URL must not become a folder or a file with a password for a name.
    pub(crate) fn parse(given: &'a Path, role: &str) -> Result<Self> {
        let text = given.to_str().unwrap_or_default().trim();
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Ok(Self::Postgres(text));
        }
        if given.exists() {
            return Ok(if given.is_dir() { Self::Folder(given) } else { Self::Sqlite(given) });
        }
        let has_scheme = text.split_once(":/").is_some_and(|(scheme, _)| scheme.len() > 1);
        let has_login = text.split_once('@').is_some_and(|(login, _)| has_name_before_colon(login));
        if has_scheme || has_login || text.contains("password=") {
            let kinds = "a folder, a SQLite file nor a URL that starts with postgres://";
            return Err(format!("{role} is neither {kinds}").into());
        }
        let ending = given.extension().unwrap_or_default();
        let is_file = SQLITE_EXTENSIONS.iter().any(|known| ending.eq_ignore_ascii_case(known))
            && !text.ends_with(std::path::is_separator);
        Ok(if is_file { Self::Sqlite(given) } else { Self::Folder(given) })
    }

    /// Opens the place, and creates it if need be.
    pub(crate) async fn open(self) -> Result<Box<dyn Backend>> {
        match self {
            Self::Folder(folder) => Ok(Box::new(Files::open(folder)?)),
            Self::Sqlite(file) if openclaw::is_database(file) => Err(format!(
                "{} is OpenClaw's own database, which only `turnkeep copy` reads, as its FROM",
                file.display()
            )
            .into()),
            Self::Sqlite(file) => Ok(Box::new(Sqlite::open(file)?)),
            Self::Postgres(url) => connect(url).await,
        }
    }

    /// Opens a folder or a file only if it is there, so that a slip creates nothing.
    pub(crate) async fn open_existing(self) -> Result<Box<dyn Backend>> {
        if let Self::Folder(folder) = self
            && let Some(file) = lone_database(folder)
        {
            let (folder, file) = (folder.display(), file.display());
            return Err(
                format!("{folder} has no agents, but it has a database; give {file}").into()
            );
        }
        let (path, fault) = match self {
            Self::Folder(folder) if !folder.exists() => (folder, "no such folder"),
            Self::Sqlite(file) if !file.exists() => (file, "no such file"),
            Self::Sqlite(file) if !is_sqlite(file)? => (file, "it is not a SQLite file"),
            _ => return self.open().await,
        };
        let advice = "give a state folder, a SQLite file or a postgres:// URL";
        Err(format!("{}: {fault}; {advice}", path.display()).into())
    }

    /// Has SQLite compare a file's indexes with its tables. A damaged index hides rows without an error.
    pub(crate) fn check_integrity(self) -> Result {
        let Self::Sqlite(file) = self else { return Ok(()) };
        let check = || {
            let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
            let database = rusqlite::Connection::open_with_flags(file, flags)?;
            database.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))
        };
        match check().unwrap_or_else(|error| error.to_string()) {
            verdict if verdict == "ok" => Ok(()),
            fault => {
                Err(format!("{} is damaged ({fault}); restore a backup", file.display()).into())
            }
        }
    }

    /// Returns the folder's or the file's path.
    pub(crate) fn path(self) -> Option<&'a Path> {
        match self {
            Self::Folder(path) | Self::Sqlite(path) => Some(path),
            Self::Postgres(_) => None,
        }
    }
}

/// Returns a SQLite file in a folder that is no state folder, which is probably what was meant.
fn lone_database(folder: &Path) -> Option<PathBuf> {
    let is_state = ["agents", "openclaw.json"].iter().any(|name| folder.join(name).exists());
    let entries = folder.read_dir().ok().filter(|_| !is_state)?;
    let mut paths = entries.flatten().map(|entry| entry.path());
    paths.find(|path| is_sqlite(path).unwrap_or(false))
}

fn is_sqlite(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    // Opening a pipe would wait for its writer.
    if path.is_file() {
        File::open(path)
            .and_then(|file| file.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start))
            .map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(start == SQLITE_MAGIC)
}

/// Returns whether a name comes before the first colon. One letter there is a Windows drive.
fn has_name_before_colon(text: &str) -> bool {
    text.split_once(':').is_some_and(|(name, _)| name.len() > 1)
}

#[cfg(feature = "postgres")]
async fn connect(url: &str) -> Result<Box<dyn Backend>> {
    Ok(Box::new(turnkeep::Postgres::connect(url).await?))
}

#[cfg(not(feature = "postgres"))]
async fn connect(_url: &str) -> Result<Box<dyn Backend>> {
    Err("this build cannot reach Postgres; build it with `--features cli,postgres`".into())
}
