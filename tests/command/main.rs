//! Runs the real `turnkeep` binary on real files.

mod bad_input;
mod cleanup;
mod context;
mod copy;
mod desk;
mod doctor;
mod history;
mod places;
mod search;
mod sessions;
mod terminal;
