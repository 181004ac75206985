//! Messages and their content.
//!
//! `message`, `block` and `object` refer to each other because the format does: an object's field
//! can hold a message or blocks, and each of those is an object.

mod block;
pub(crate) mod decode;
pub(crate) mod epoch;
mod item;
pub(crate) mod json_text;
mod media;
#[expect(clippy::module_inception, reason = "the folder is named for its main type")]
mod message;
mod model_facing;
pub(crate) mod object;
mod sender;
#[cfg(test)]
mod tests;
mod tool_call;
mod usage;
mod view;

pub use block::Block;
pub use item::{EntryId, Item};
pub use media::{MediaSource, is_text_type};
pub use message::Message;
pub use sender::Sender;
pub use tool_call::ToolCall;
pub use usage::Usage;
pub use view::{MessageView, Part, Role, StopReason};
