//! Turns messages into requests for a summarising model, and checks its answers.

pub(crate) mod audit;
pub(crate) mod chunk;
pub(crate) mod cues;
pub(crate) mod exchange;
pub(crate) mod extractive;
pub(crate) mod instructions;
pub(crate) mod job;
pub(crate) mod judge;
mod lexicon;
pub(crate) mod narrative;
pub(crate) mod offer;
pub(crate) mod own_words;
mod phrases;
pub(crate) mod quote;
pub(crate) mod retraction;
