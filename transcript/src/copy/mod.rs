//! Copies of a log: forks, successors, merges, purges, migrations and repairs. Each streams out in batches of
//! bytes, and the source is unchanged.

mod fork;
mod merge;
mod migration;
mod obsolete;
mod purge;
mod quotation;
mod repair;
mod successor;
mod writer;

pub use fork::{fork, fork_through};
pub use merge::merge;
pub use migration::{migrate, restore_header};
pub use purge::{Purge, Purged};
pub use repair::{Repaired, repair};
pub use successor::{bare_successor, successor};
pub use writer::Copied;
