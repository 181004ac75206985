//! The examples run as their users run them, and the library beside real programs.
//!
//! Tests that need something from outside skip, saying so, unless its variable is set:
//! `TURNKEEP_CORPUS` (a folder with `before-compaction.jsonl` and `recall.jsonl`), `TURNKEEP_PEER`
//! (a folder with the `openclaw` driver) and `TURNKEEP_LLM_URL` (llama.cpp's server, with a window
//! of 2,048 tokens).
#![cfg(feature = "wire")]

mod chat;
mod corpus;
mod custom_engine;
mod peer;
mod programs;
mod questions;
mod recall;
mod replay;
mod replayed;
mod server;
