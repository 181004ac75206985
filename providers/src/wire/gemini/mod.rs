//! The wire format of Gemini's `generateContent`.

mod import;
mod read;
mod stream;
mod write;

pub(super) use import::import;
pub(super) use read::read;
pub(super) use stream::Stream;
pub(super) use write::{history, write};

const API: crate::Api = crate::Api::Gemini;

/// The provider field that marks a call whose id Gemini issued. We make one up for any other.
const HAS_ID: &str = "hasId";
