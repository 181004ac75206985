//! One agent's database, opened so that nothing in its folder changes.
//!
//! Even a read-only connection creates a WAL's side files, and takes its locks in them. This one
//! does neither, so it cannot keep a writer out, and checks afterwards that there was none.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row};
use turnkeep::storage::Error;

/// The schema versions. Sessions moved in at the first, and into today's tables at the second.
const FIRST_WITH_SESSIONS: i64 = 4;
const OLDEST: i64 = 14;
const NEWEST: i64 = 23;

/// SQLite's file access without locks, with which it keeps a WAL's index in memory.
const LOCKLESS: &str = if cfg!(windows) { "win32-none" } else { "unix-none" };

/// The size and modification time of the database and its WAL.
type Stamp = [Option<(u64, SystemTime)>; 2];

pub(super) struct Database {
    pub(super) path: PathBuf,
    pub(super) connection: Mutex<Connection>,
    stamp: Stamp,
}

/// Returns whether a file is one of OpenClaw's databases.
pub(crate) fn is_database(path: &Path) -> bool {
    path.is_file()
        && Database::open(path).and_then(|it| it.has("schema_meta", "role")).unwrap_or(false)
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        // The WAL lies beside the file, not beside a link to it.
        let path = path.canonicalize().map_err(|error| Error::io(path, error))?;
        let stamp = stamp(&path);
        // SQLite would take it for a new database, and delete its WAL.
        if stamp[0].is_some_and(|(len, _)| len == 0) {
            return Err(refusal(&path, "the file is empty"));
        }
        let has_wal = stamp[1].is_some_and(|(len, _)| len > 0);
        let access = if has_wal { format!("vfs={LOCKLESS}") } else { "immutable=1".to_owned() };
        let open = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            let connection = Connection::open_with_flags(uri(&path, &access), flags)?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            // A view could lead to the credentials under the name of a table of sessions.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
            Ok::<_, rusqlite::Error>(connection)
        };
        let connection = open().map_err(|error| refusal(&path, error))?;
        Ok(Self { connection: Mutex::new(connection), path, stamp })
    }

    /// Checks that this is an agent's database of a known version, and returns whether it has sessions.
    pub(super) fn has_sessions(&self) -> Result<bool, Error> {
        if with_suffix(&self.path, "-journal").metadata().is_ok_and(|journal| journal.len() > 0) {
            return Err(self.refusal("a write to it was cut short; start and stop OpenClaw once"));
        }
        let version: i64 = self.value("PRAGMA user_version")?.unwrap_or_default();
        if let Some(role) = self.about("role")?.filter(|role| role != "agent") {
            return Err(
                self.refusal(format!("its role is {role:?}, and sessions are in an agent's"))
            );
        }
        let advice = match version {
            ..FIRST_WITH_SESSIONS if !self.has("session_nodes", "session_key")? => {
                return Ok(false);
            }
            ..OLDEST => "start OpenClaw 2026.9 on it once, which brings it up to date",
            OLDEST..=NEWEST => {
                return Ok(self.value::<i64>("SELECT 1 FROM session_nodes")?.is_some());
            }
            _ => "upgrade turnkeep",
        };
        Err(self.refusal(format!(
            "it has schema version {version}, and turnkeep imports {OLDEST} to {NEWEST}; {advice}"
        )))
    }

    /// Returns a column of the database's description of itself.
    pub(super) fn about(&self, column: &str) -> Result<Option<String>, Error> {
        if !self.has("schema_meta", column)? {
            return Ok(None);
        }
        Ok(self
            .value(&format!("SELECT {column} FROM schema_meta WHERE meta_key = 'primary'"))?
            .flatten())
    }

    /// Returns whether a column exists. OpenClaw adds tables and columns without a new version.
    pub(super) fn has(&self, table: &str, column: &str) -> Result<bool, Error> {
        let query = "SELECT 1 FROM pragma_table_info(?1) WHERE name = ?2";
        Ok(!self.rows(query, [table, column], |_| Ok(()))?.is_empty())
    }

    /// Returns a list of columns to select, with NULL for each that the table lacks.
    pub(super) fn optional(&self, table: &str, columns: &[&str]) -> Result<String, Error> {
        let or_null = |&column| Ok(if self.has(table, column)? { column } else { "NULL" });
        Ok(columns.iter().map(or_null).collect::<Result<Vec<_>, Error>>()?.join(", "))
    }

    pub(super) fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let connection = self.connection.lock();
        let statement = connection.prepare_cached(query);
        let rows = statement.and_then(|mut it| it.query_map(values, read)?.collect());
        rows.map_err(|error| self.refusal(error))
    }

    /// Fails if anything has written to the database since it was opened.
    pub(super) fn check_unchanged(&self) -> Result<(), Error> {
        match stamp(&self.path) == self.stamp {
            true => Ok(()),
            false => {
                Err(refusal(&self.path, "it is being written to; stop OpenClaw and copy again"))
            }
        }
    }

    /// Describes a failure to read, unless a writer is the likelier cause.
    pub(super) fn refusal(&self, reason: impl Display) -> Error {
        self.check_unchanged().err().unwrap_or_else(|| refusal(&self.path, reason))
    }

    fn value<T: rusqlite::types::FromSql>(&self, query: &str) -> Result<Option<T>, Error> {
        let value = self.connection.lock().query_row(query, [], |row| row.get(0));
        value.optional().map_err(|error| self.refusal(error))
    }
}

fn refusal(path: &Path, reason: impl Display) -> Error {
    Error::Refused { reason: format!("cannot import {}: {reason}", path.display()) }
}

fn stamp(path: &Path) -> Stamp {
    ["", "-wal"].map(|suffix| {
        let metadata = with_suffix(path, suffix).metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    })
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn uri(path: &Path, parameters: &str) -> String {
    let encode = |&byte: &u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let path: String = path.as_os_str().as_encoded_bytes().iter().map(encode).collect();
    format!("file:{path}?{parameters}")
}
