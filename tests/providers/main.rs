//! What each provider is sent and what is read from it, through whole turns.

mod bound_reasoning;
mod chat;
mod counts;
mod failures;
mod import;
mod media;
mod own_content;
mod quirks;
mod server_compaction;
mod streams;
