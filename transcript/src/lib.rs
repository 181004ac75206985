//! Messages, and the append-only tree that stores a conversation.
