//! Ranked search over a conversation, in one pass and bounded memory.

mod hit;
mod query;
mod ranking;
mod repeats;
#[cfg(test)]
mod tests;
mod words;

pub use hit::SearchHit;
pub use ranking::Search;
pub use repeats::Repeats;
