//! Turns any history into one that its provider accepts, in memory only.

mod model;

pub use model::{Api, Model, UnknownApi};
