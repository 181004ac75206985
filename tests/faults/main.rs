//! The files and SQLite backends under faults, through the public API. `docs/promises.md` has the overview.
//!
//! A [`host::Host`] notes in a trace what turnkeep has acknowledged to it. After the fault, an
//! [`audit::Claims`] made from those notes is held against what a new process finds in the folder.
#![cfg(target_os = "linux")]

mod audit;
mod child;
mod damage;
mod disk;
mod erasure;
mod host;
mod overlap;
mod processes;
mod scenarios;
#[cfg(feature = "sqlite")]
mod sqlite;
mod sweep;

use turnkeep_testkit::skip::because as skip;
