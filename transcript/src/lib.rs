//! Messages, and the append-only tree that stores a conversation.

mod message;
#[cfg(test)]
#[path = "../../tests/support/vectors.rs"]
mod vector_files;

pub use message::{
    Block, EntryId, Item, Message, MessageView, Part, Role, StopReason, ToolCall, Usage,
};
