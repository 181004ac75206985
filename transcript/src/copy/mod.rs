//! New logs made from an old one. Each streams out in batches of bytes, and the source stays as it is.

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
