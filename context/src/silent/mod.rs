//! `NO_REPLY`: how a model says that nothing should be delivered.

mod reply;
mod stream;
#[cfg(test)]
mod tests;
mod token;

pub use reply::deliverable;
pub use stream::SilentFilter;
pub use token::NO_REPLY;
