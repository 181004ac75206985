//! A test that needs another process runs itself again, and takes the child's part there.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

const PLACE: &str = "TURNKEEP_TEST_PLACE";

/// A folder with room for a host's state and, beside that, its trace.
pub(crate) fn new_place() -> TempDir {
    tempfile::tempdir_in(env::temp_dir().canonicalize().unwrap()).unwrap()
}

/// In a child, the place that its parent gave it.
pub(crate) fn place() -> Option<PathBuf> {
    env::var_os(PLACE).map(PathBuf::from)
}

pub(crate) fn command(place: &Path) -> Command {
    with_this_test(Command::new(env::current_exe().unwrap()), place)
}

/// `launcher` ends with the path of this program.
pub(crate) fn with_this_test(mut launcher: Command, place: &Path) -> Command {
    launcher.args([
        "--exact",
        "--include-ignored",
        "--nocapture",
        std::thread::current().name().unwrap(),
    ]);
    launcher.env(PLACE, place).stdout(Stdio::piped()).stderr(Stdio::piped());
    launcher
}

#[track_caller]
pub(crate) fn assert_passed(output: &Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "the child ran no test");
}
