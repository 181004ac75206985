//! Runs the recorded cases of one operation, from `tests/vectors` or from `TURNKEEP_VECTORS`.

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
/// `excluded` lists the cases in which we differ on purpose, each as `(name, reason)`.
pub fn check<Input: DeserializeOwned>(
    operation: &str,
    excluded: &[(&str, &str)],
    run: impl Fn(Input) -> Value,
) {
    let path = folder().join(format!("{operation}.jsonl"));
    let text = std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!text.trim().is_empty(), "{} has no cases", path.display());

    let mut failures = Vec::new();
    for line in text.lines() {
        let Case { name, input, expect } = serde_json::from_str(line).unwrap();
        if let Some((_, reason)) = excluded.iter().find(|(excluded, _)| *excluded == name) {
            println!("excluded {name}: {reason}");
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
    let in_repository = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/vectors");
    std::env::var_os("TURNKEEP_VECTORS").map_or_else(in_repository, PathBuf::from)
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
