//! Silent replies: the `NO_REPLY` token, with which a model asks that nothing be delivered.

mod reply;
mod stream;
#[cfg(test)]
mod tests;
mod token;

pub use reply::deliverable;
pub use stream::SilentFilter;
pub use token::NO_REPLY;
