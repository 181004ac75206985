//! `NO_REPLY`: how a model says that nothing should be delivered.

mod reply;
mod stream;
#[cfg(test)]
mod tests;

pub use reply::{NO_REPLY, deliverable};
pub use stream::SilentFilter;
