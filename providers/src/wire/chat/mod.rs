//! The wire format of OpenAI Chat Completions and compatible servers.

mod import;
mod read;
mod stream;
mod write;

pub(super) use import::import;
pub(super) use read::read;
pub(super) use stream::Stream;
pub(super) use write::{history, write};

const API: crate::Api = crate::Api::OpenAiChat;

/// The fields that servers put reasoning in. Its signature in a transcript names the one it came in.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// The signature of reasoning that came among the parts of the content, as Mistral's does.
const REASONING_PARTS: &str = "content";
