//! Whole turns through the public API, one module a subject.

mod basics;
mod checkpoints;
mod compaction;
mod cron;
mod damage;
mod engines;
mod flush;
mod folder;
mod harness;
mod locks;
mod maintenance;
mod ownership;
mod pages;
mod peer;
mod probe;
mod pruning;
mod recall;
mod recovery;
mod resets;
mod routing;
mod rows;
mod rules;
mod scribe;
mod tree;
mod triggers;
mod watched;
