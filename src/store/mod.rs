//! Joins the sans-IO crates to a backend: runs their scans, and writes what they decide.

mod journal;
mod lineage;
mod log;
mod past;
mod row;

pub(crate) use journal::Journal;
pub(crate) use lineage::find_predecessors;
pub(crate) use log::{Log, LogId, Next, Storage};
pub(crate) use past::Past;
pub(crate) use row::{MAX_SWAP_ATTEMPTS, RowCell};
