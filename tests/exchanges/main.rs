//! Recorded exchanges with hosted models, read and written again through the public API.
//!
//! `cargo test --test exchanges -- --show-output` prints each figure, and the exceptions by cause.

mod content;
mod follow_ups;
mod reading;
mod recordings;
mod requests;
