//! Ranked search over a conversation, in one pass and bounded memory.

mod bm25;
mod hit;
mod keywords;
mod language;
mod query;
mod ranking;
mod repeats;
mod stems;
#[cfg(test)]
mod tests;
mod text;
mod words;

pub use hit::SearchHit;
pub use ranking::Search;
pub use repeats::Repeats;
