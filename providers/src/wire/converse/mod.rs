//! The wire format of Amazon Bedrock Converse.

mod import;
mod read;
mod stream;
mod write;

pub(super) use import::import;
pub(super) use read::read;
pub(super) use stream::Stream;
pub(super) use write::{history, write};

const API: crate::Api = crate::Api::BedrockConverse;
