//! Opens the database's file, creating it and its tables if need be.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::failure::{Attempt, Failure};
use crate::Error;
use crate::files::disk::{self, At};

/// `PRAGMA user_version` is the number of these that have been applied.
const MIGRATIONS: [&str; 1] = [include_str!("v1.sql")];

/// The letters `Tkep`, which tell this database from another program's.
const APPLICATION_ID: i64 = 0x546b_6570;

/// Half of SQLite's default. A turn changes a few hundred bytes in each page that it writes.
const PAGE_BYTES: usize = 2048;

/// The payload of an overflow page.
pub(super) const OVERFLOW_BYTES: usize = PAGE_BYTES - 4;

/// The part of a large record that stays in its tree's page: *M* in
/// <https://sqlite.org/fileformat2.html#b_tree_pages>.
const LOCAL_BYTES: usize = (PAGE_BYTES - 12) * 32 / 255 - 23;

/// How long opening and bulk reads wait for another process's lock.
const PATIENCE: Duration = Duration::from_secs(60);

/// Commits do not sync, since `wal.rs` does that for those that need it. Temporary data stays in
/// memory, so that no text reaches another file.
const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA checkpoint_fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cell_size_check = ON;
    PRAGMA trusted_schema = OFF;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 16777216;";

/// Returns how much padding puts the last `len` bytes of a record wholly in overflow pages.
pub(super) fn padding(len: usize) -> i64 {
    (LOCAL_BYTES + len.max(1).next_multiple_of(OVERFLOW_BYTES) - len) as i64
}

/// Returns the file's real path, and a connection to it whose tables are up to date.
pub(super) fn open(given: &Path) -> Result<(PathBuf, Connection), Error> {
    let absolute = std::path::absolute(given).at(given)?;
    // Every process must find the same side files, whichever link it came by.
    let path = disk::real_path(&absolute).unwrap_or(absolute);
    if fs::metadata(&path).is_ok_and(|found| !found.is_file()) {
        let reason = format!("{} is not a file; give the path of a database", path.display());
        return Err(Error::Refused { reason });
    }
    let lock_path = disk::with_suffix(&path, "-lock");
    let lock = disk::create(disk::private().create(true), &lock_path).at(&lock_path)?;
    lock.lock().at(&lock_path)?;
    let connection = open_locked(&path, &lock).map_err(|failure| failure.about(&path));
    if matches!(connection, Err(Error::Refused { .. }))
        && lock.metadata().is_ok_and(|lock| lock.len() == 0)
    {
        // Nothing of ours stays beside another program's file.
        let _ = fs::remove_file(&lock_path);
    }
    Ok((path, connection?))
}

/// Opens the file while no other process does. The lock's own file has a byte in it once the
/// database has tables, which tells a database that lost its content from a new one.
fn open_locked(path: &Path, lock: &File) -> Attempt<Connection> {
    let size = disk::if_present(fs::metadata(path)).at(path)?.map(|found| found.len());
    if size.is_none() {
        lock.set_len(0).and_then(|()| disk::private().create_new(true).open(path)).at(path)?;
    }
    let had_tables = lock.metadata().at(path)?.len() > 0;
    let emptied = || Failure::Damaged("it has lost its tables".into());
    // SQLite would delete the WAL, and take a file of one byte for an empty one.
    if size.is_some_and(|size| size == 1 || (size == 0 && had_tables)) {
        return Err(emptied());
    }

    let connection = connect(path)?;
    let version = version(&connection, path)?;
    // SQLite reads the missing end of a page as zeros. A checkpoint that a full disk cut short still
    // has the page in the WAL.
    let wal = disk::if_present(fs::metadata(disk::with_suffix(path, "-wal"))).at(path)?;
    if size.is_some_and(|size| size % PAGE_BYTES as u64 != 0) && wal.is_none_or(|it| it.len() == 0)
    {
        return Err(Failure::Damaged("it has been cut short".into()));
    }
    if version == 0 {
        if had_tables {
            return Err(emptied());
        }
        disk::make_private(path).at(path)?;
        connection.pragma_update(None, "page_size", PAGE_BYTES as i64)?;
    }
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(refusal(path, "cannot have a write-ahead log; keep it on a local disk"));
    }
    if version < MIGRATIONS.len() {
        connection.execute_batch(&format!(
            "BEGIN IMMEDIATE; {} PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {}; COMMIT; PRAGMA wal_checkpoint;",
            MIGRATIONS[version..].concat(),
            MIGRATIONS.len()
        ))?;
    }
    // The WAL may be new, and a sync of it does not cover its name.
    disk::sync_folder(disk::parent(path)).at(path)?;
    if !had_tables {
        lock.set_len(1).at(path)?;
    }
    Ok(connection)
}

/// Connects to a file that exists.
pub(super) fn connect(path: &Path) -> Attempt<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

/// Returns the version of the tables, which is 0 for a database that has nothing in it.
fn version(connection: &Connection, path: &Path) -> Attempt<usize> {
    const HEADER: &str = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let header: (i64, i64, bool) = connection.query_row(HEADER, [], |row| row.try_into())?;
    let known = MIGRATIONS.len() as i64;
    match header {
        (0, 0, false) => Ok(0),
        (APPLICATION_ID, version, _) if (1..=known).contains(&version) => Ok(version as usize),
        (APPLICATION_ID, version, _) if version > known => Err(refusal(
            path,
            &format!(
                "has schema version {version}, from a newer turnkeep; this one knows up to \
                 {known}, so upgrade it"
            ),
        )),
        _ => Err(refusal(path, "is another program's database; give turnkeep a file of its own")),
    }
}

fn refusal(path: &Path, what: &str) -> Failure {
    Error::Refused { reason: format!("{} {what}", path.display()) }.into()
}
