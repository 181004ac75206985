//! What each release stored still opens whole.
//!
//! A folder named for the release holds a state for each backend that it had: a folder, a SQLite
//! file and a Postgres dump. `freeze` wrote them with that release's code, and they never change.

mod checks;
mod history;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::{Path, PathBuf};
use std::{env, fs};

use futures_lite::future::block_on;
use turnkeep::Files;

const RELEASES: [&str; 2] = ["0.1", "0.2"];

fn frozen(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases").join(release).join(name)
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let copy = to.join(entry.file_name());
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &copy),
            false => _ = fs::copy(entry.path(), copy).unwrap(),
        }
    }
}

#[test]
fn the_state_folder_of_every_release_opens_whole() {
    for release in RELEASES {
        let state = tempfile::tempdir().unwrap();
        copy_folder(&frozen(release, "state"), state.path());
        block_on(checks::all(Files::open(state.path()).unwrap(), release));
    }
}

#[test]
fn todays_code_writes_all_that_a_frozen_folder_must_hold() {
    let state = tempfile::tempdir().unwrap();
    block_on(history::write(Files::open(state.path()).unwrap()));
    block_on(checks::all(Files::open(state.path()).unwrap(), "today"));
}

#[test]
#[ignore = "run by tests/releases/freeze"]
fn freeze_the_state_folder() {
    let state = env::var_os("TURNKEEP_FREEZE").expect("tests/releases/freeze sets this");
    block_on(history::write(Files::open(state).unwrap()));
}
