//! Builds and runs the examples.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::process::{Command, Output};
use std::sync::LazyLock;

use serde_json::Value;

/// Cargo builds no examples for `cargo test --test NAME`, so whatever lies in `target` may be stale.
static EXAMPLES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or(env!("CARGO").into()));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    cargo.args(cfg!(feature = "postgres").then_some("--all-features"));
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    stdout_of(&mut cargo).lines().filter_map(executable).collect()
});

pub(crate) fn example(name: &str) -> Command {
    let mut command = Command::new(&EXAMPLES[name]);
    command.env_remove("OPENAI_API_KEY").env("NO_PROXY", "127.0.0.1,localhost");
    command
}

pub(crate) fn with_input<'a>(command: &'a mut Command, input: &str) -> &'a mut Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    command.stdin(file)
}

#[track_caller]
pub(crate) fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout
}

#[track_caller]
pub(crate) fn assert_one_line_error(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{error}");
    assert_eq!(error.lines().count(), 1, "{error}");
    assert!(error.contains(cause), "{error}");
}
