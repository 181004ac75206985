//! One run of the `replay` example, and what it left behind.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use turnkeep::{Api, Files, SessionKey, Sessions, SessionsBuilder};
use turnkeep_testkit::checker;

use crate::programs::{example, stdout_of};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Totals {
    pub(crate) key: String,
    pub(crate) transcript: String,
    pub(crate) requests: usize,
    pub(crate) compactions: usize,
    pub(crate) max_prompt_tokens: u64,
}

pub(crate) struct Replayed {
    folder: TempDir,
    api: Api,
    window: u64,
    pub(crate) totals: Totals,
}

impl Replayed {
    #[track_caller]
    pub(crate) fn run(api: Api, window: u64, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut replay = example("replay");
        replay.current_dir(&folder).args(arguments);
        replay.args(["--api", api.as_str(), "--window", &window.to_string()]);
        replay.args(["--state", "state", "--requests", "requests.jsonl", "--json"]);
        let totals = serde_json::from_str(&stdout_of(&mut replay)).unwrap();
        Self { folder, api, window, totals }
    }

    pub(crate) fn key(&self) -> SessionKey {
        SessionKey::new(&self.totals.key)
    }

    pub(crate) fn sessions(&self) -> SessionsBuilder {
        Sessions::builder(Files::open(self.folder.path().join("state")).unwrap())
    }

    pub(crate) fn entries(&self) -> Vec<Value> {
        entries_of(Path::new(&self.totals.transcript))
    }

    #[track_caller]
    pub(crate) fn assert_every_request_is_valid_and_fits(&self) {
        let Self { api, window, totals, .. } = self;
        let bodies = BufReader::new(File::open(self.folder.path().join("requests.jsonl")).unwrap());
        let mut count = 0;
        for line in bodies.lines() {
            count += 1;
            let body: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let model = body["model"].as_str().unwrap_or(match api {
                Api::Gemini => "gemini-2.5-pro",
                _ => "anthropic.claude-sonnet-4-6",
            });
            let verdict = checker::check(api.as_str(), api.default_provider(), model, &body);
            assert_eq!(verdict, Ok(()), "request {count} for {api} at {window}");
            // The rule of four bytes a token owes nothing to the estimator that is under test.
            let tokens = text_bytes(&body) / 4;
            assert!(tokens <= *window, "request {count} for {api} has {tokens} of {window} tokens");
        }
        assert_eq!(count, totals.requests);
        assert!(totals.max_prompt_tokens <= *window, "{} of {window}", totals.max_prompt_tokens);
    }
}

pub(crate) fn entries_of(transcript: &Path) -> Vec<Value> {
    let text = fs::read_to_string(transcript).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn count_of(entries: &[Value], role: &str) -> usize {
    entries.iter().filter(|entry| entry["message"]["role"] == role).count()
}

/// Signatures are no part of what a model reads.
fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(values) => values.iter().map(text_bytes).sum(),
        Value::Object(fields) => {
            let read = fields.iter().filter(|(name, _)| *name != "signature");
            read.map(|(_, value)| text_bytes(value)).sum()
        }
        _ => 0,
    }
}
