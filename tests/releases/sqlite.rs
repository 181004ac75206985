//! The SQLite files, each opened as a copy.

use std::{env, fs};

use futures_lite::future::block_on;
use turnkeep::Sqlite;

use crate::{RELEASES, checks, frozen, history};

#[test]
fn the_database_of_every_release_opens_whole() {
    // The first release had no SQLite.
    for release in &RELEASES[1..] {
        let folder = tempfile::tempdir().unwrap();
        let copy = folder.path().join("sessions.db");
        fs::copy(frozen(release, "sessions.db"), &copy).unwrap();
        block_on(checks::all(Sqlite::open(copy).unwrap(), release));
    }
}

#[test]
#[ignore = "run by tests/releases/freeze"]
fn freeze_the_file() {
    let file = env::var_os("TURNKEEP_FREEZE_SQLITE").expect("tests/releases/freeze sets this");
    block_on(history::write(Sqlite::open(file).unwrap()));
}
