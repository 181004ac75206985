//! Messages and their content.
//!
//! `message`, `block` and `object` refer to each other because the format does: an object's field
//! can hold a message or blocks, and each of those is an object.

mod block;
pub(crate) mod decode;
pub(crate) mod epoch;
mod item;
pub(crate) mod json_text;
#[expect(clippy::module_inception, reason = "the folder is named for its main type")]
mod message;
mod model_facing;
pub(crate) mod object;
#[cfg(test)]
mod tests;
mod usage;
mod view;

pub use block::Block;
pub use item::{EntryId, Item};
pub use message::{Message, ToolCall};
pub use usage::Usage;
pub use view::{MessageView, Part, Role, StopReason};
