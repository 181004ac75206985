//! Skips a test that lacks something, or fails it if `TURNKEEP_REQUIRE_ALL` is set.
//!
//! The test harness reports a test that returns early as passed. Every skip therefore goes through
//! this module, so that a run which is meant to be complete cannot pass by skipping.

use std::io::{self, Write};
use std::{env, thread};

/// Returns the variable that names what a test needs, or skips the test if it is unset or empty.
#[track_caller]
pub fn unless_set(variable: &str) -> Option<String> {
    let value = value_of(variable);
    if value.is_none() {
        because(&format!("{variable} is not set"));
    }
    value
}

/// Reports that the current test is skipped. The caller then returns.
///
/// # Panics
///
/// Panics if `TURNKEEP_REQUIRE_ALL` has any value but `0`.
#[track_caller]
pub fn because(reason: &str) {
    let is_required = value_of("TURNKEEP_REQUIRE_ALL").is_some_and(|value| value != "0");
    assert!(!is_required, "TURNKEEP_REQUIRE_ALL forbids skipping this test: {reason}");
    let line = format!("skipped {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The harness would hide what `eprintln!` prints in a test that passes.
    io::stderr().write_all(line.as_bytes()).unwrap();
}

fn value_of(variable: &str) -> Option<String> {
    let value = env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(value.into_string().unwrap_or_else(|_| panic!("{variable} is not valid Unicode")))
}
