//! Joins the sans-IO crates to a backend: runs their scans, and writes what they decide.

pub(crate) mod bill;
mod earlier;
mod journal;
mod lineage;
mod log;
mod merge;
mod past;
mod row;

pub(crate) use earlier::{EarlierFile, bound_lineage, find_earlier_files};
pub(crate) use journal::Journal;
pub(crate) use lineage::{find_predecessors, find_row};
pub(crate) use log::{Log, LogId, Next, Storage, Temporary};
pub(crate) use merge::Merge;
pub(crate) use past::Past;
pub(crate) use row::{MAX_SWAP_ATTEMPTS, RowCell, RowWrite};
