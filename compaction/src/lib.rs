//! When and where to compact a conversation, and the summary requests that do it.
