//! Whole turns through the public API, one module a subject.

mod basics;
mod checkpoints;
mod compaction;
mod engines;
mod flush;
mod harness;
mod ownership;
mod probe;
mod recall;
mod rules;
mod scribe;
mod triggers;
