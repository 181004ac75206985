//! Runs the recorded cases of one operation. Each crate includes this file in its unit tests.
#![allow(clippy::disallowed_methods, reason = "tests of the sans-IO crates read their cases here")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Case {
    name: String,
    input: Box<RawValue>,
    expect: Value,
}

/// Compares what `run` returns with the whole of each case's `expect`, and names every failing case.
///
/// The input is decoded straight from its text, so `Input` may keep key order or raw JSON.
/// `skipped` lists the cases that contradict one of our rules, each as `(name, reason)`.
pub(crate) fn check<Input: DeserializeOwned>(
    operation: &str,
    skipped: &[(&str, &str)],
    run: impl Fn(Input) -> Value,
) {
    let path = folder().join(format!("{operation}.jsonl"));
    let text = std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!text.trim().is_empty(), "{} has no cases", path.display());

    let mut failures = Vec::new();
    for line in text.lines() {
        let Case { name, input, expect } = serde_json::from_str(line).unwrap();
        if let Some((_, reason)) = skipped.iter().find(|(skipped, _)| *skipped == name) {
            println!("skipped {name}: {reason}");
            continue;
        }
        match catch_unwind(AssertUnwindSafe(|| run(serde_json::from_str(input.get()).unwrap()))) {
            Ok(actual) if same(&actual, &expect) => {}
            Ok(actual) => {
                failures.push(format!("{name}\n  expected {expect}\n  actual   {actual}"))
            }
            Err(_) => failures.push(format!("{name}\n  panicked")),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

fn folder() -> PathBuf {
    std::env::var_os("TURNKEEP_VECTORS").map(PathBuf::from).unwrap_or_else(|| {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .map(|folder| folder.join("tests/vectors"))
            .find(|folder| folder.is_dir())
            .expect("tests/vectors is in the workspace")
    })
}

/// Equality as JavaScript sees it: `1` is `1.0`.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(l, r)| same(l, r))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, l)| right.get(key).is_some_and(|r| same(l, r)))
        }
        _ => left == right,
    }
}
