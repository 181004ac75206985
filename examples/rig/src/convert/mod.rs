//! Converts between rig's types and turnkeep's.
//!
//! What turnkeep has a form for is stored in that form, so that it is measured, pruned, repaired and
//! searched. The rest is stored beside it, in fields whose names begin with `rig`.

mod block;
mod media;
mod message;
mod native;
mod outcome;

pub use message::{from_rig, to_rig};
pub use outcome::{failure, usage, with_stop, with_usage};
