//! Joins the sans-IO crates to a backend: runs their scans, and writes what they decide.

mod journal;
mod log;
mod past;
mod row;

pub(crate) use journal::Journal;
pub(crate) use log::{Log, LogId, Storage};
pub(crate) use past::Past;
pub(crate) use row::{MAX_SWAP_ATTEMPTS, RowCell};
