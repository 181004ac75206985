//! The handle that a host keeps.

mod builder;
mod checkpoints;
mod erase;
mod handle;
mod housekeeping;
mod status;

pub use builder::SessionsBuilder;
pub use handle::Sessions;
pub use status::Status;
