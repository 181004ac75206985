//! The files and SQLite backends under faults, through the public API.
//!
//! A [`host::Host`] notes in a trace what turnkeep has acknowledged to it. After the fault, an
//! [`audit::Claims`] made from those notes is held against what a new process finds in the folder.
//!
//! The *sweep* runs a piece of work in a child process on the real `Files` backend. A small C
//! library, built with `cc` and preloaded, numbers each call that creates, writes, truncates,
//! syncs, renames or removes. For each number the child is run three times: killed at that call,
//! with that call failing, and with that call and the next failing. A write that goes wrong stores
//! half of its bytes.
//!
//! Power cuts are simulated. The recorded calls are replayed on a model of a disk that gives only
//! the assumptions above. The power is cut after every call of the undisturbed run, and after every
//! acknowledgement that follows a failure. Each resulting folder is opened afresh, checked against
//! what had been acknowledged, and given another turn.
//!
//! | Fault | What happens |
//! | --- | --- |
//! | The process dies | Every message whose `append` returned is there. Half a line is skipped and reported. Leases end with the process. |
//! | It dies between creating a transcript's lock and writing to it | The session's next turn waits up to 30 seconds. |
//! | The power fails | Every finished turn is there. A turn that had not finished may lack any of its messages. |
//! | The disk is full, or a file is at its size limit | The append fails and the session is as it was, on disk and in memory. The next append that fits works. |
//! | A transcript's sync fails | That turn's `finish` fails, even if a later sync would succeed. The next turn works. |
//! | The folder is read-only | Reading works. `begin` fails and names the file. |
//! | A line is garbled | Only its own entry is lost. The file is left as it is. |
//! | The store is cut short | Calls fail with `storage::Error::DamagedStore`, and nothing overwrites it. `turnkeep doctor --fix` recovers each whole row: 500 of 500 when the last byte is missing. |
//! | Several processes share a folder | Turns on a key do not overlap, and no change to a row is lost. |
//! | A turn's lease is removed by hand | Its further writes fail with `storage::Error::LeaseLost`. |
//! | A migration, repair, fork or successor is cut short | The session is the old one or the whole new one. A cleanup removes the unfinished copy. |
//! | A rewrite is cut short | The conversation is as it was before. |
//! | A reset is cut short | The old session goes on, or the new one has begun. The key's next turn archives the old transcript. |
//! | A cleanup is cut short | No row refers to a file that it removed. The next cleanup takes the rest, but for a file with a half-written lock, which `turnkeep doctor --fix` frees. |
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
