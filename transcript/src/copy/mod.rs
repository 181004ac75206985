//! Copies of a log: forks, successors, migrations and repairs. Each streams out in batches of
//! bytes, and the source is unchanged.

mod fork;
mod migration;
mod obsolete;
mod repair;
mod successor;
mod writer;

pub use fork::{fork, fork_through};
pub use migration::{migrate, restore_header};
pub use repair::{Repaired, repair};
pub use successor::{bare_successor, successor};
pub use writer::Copied;
