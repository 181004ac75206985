//! Test support that several crates of the workspace share. It is not published.
//!
//! Without features it depends on no other turnkeep crate, so the unit tests of each can use it.
//! The unit tests of `turnkeep-storage` cannot use the `backend` feature: they are compiled as a
//! second copy of that crate, whose `Backend` is another trait.

#[cfg(feature = "backend")]
pub mod backend;
#[cfg(feature = "checker")]
pub mod checker;
#[cfg(feature = "model-server")]
pub mod model_server;
pub mod skip;
pub mod streams;
pub mod vectors;
