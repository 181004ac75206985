use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use turnkeep::Api;

use crate::programs::{assert_one_line_error, example, stdout_of};
use crate::replayed::{Replayed, Totals, count_of, entries_of};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/support/sample.jsonl");

/// A version 1 transcript, whose entries have no ids, with a day between messages.
fn old_transcript(messages: &[Value]) -> String {
    let header = json!({"type": "session", "id": "old", "timestamp": "2025-01-01T12:00:00.000Z"});
    let entries = messages.iter().zip(1..).map(|(message, day)| {
        let timestamp = format!("2025-01-{day:02}T12:00:00.000Z");
        json!({"type": "message", "timestamp": timestamp, "message": message})
    });
    [header].into_iter().chain(entries).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_sample_replays_for_every_api() {
    let recorded = entries_of(Path::new(SAMPLE));
    for &api in Api::ALL {
        let replayed = Replayed::run(api, 12_000, &[]);
        replayed.assert_every_request_is_valid_and_fits();
        assert_eq!(replayed.totals.requests, count_of(&recorded, "assistant"));

        let stored = replayed.entries();
        let compactions = stored.iter().filter(|entry| entry["type"] == "compaction").count();
        assert!(compactions > 0);
        assert_eq!(replayed.totals.compactions, compactions);
        for role in ["user", "assistant", "toolResult"] {
            assert_eq!(count_of(&stored, role), count_of(&recorded, role));
        }
    }
}

#[test]
fn with_no_arguments_the_chart_shows_prunes_and_compactions_and_nothing_is_left_behind() {
    let folder = tempfile::tempdir().unwrap();
    let chart = stdout_of(example("replay").current_dir(&folder).env("TMPDIR", folder.path()));
    for expected in ["old tool result trimmed", "compacted from", "threshold", "█"] {
        assert!(chart.contains(expected), "no {expected:?} in\n{chart}");
    }
    assert!(chart.lines().all(|line| line.chars().count() <= 80), "{chart}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn an_untidy_recording_that_spans_days_stays_one_session_and_gives_valid_requests() {
    let call = |id| json!([{"type": "toolCall", "id": id, "name": "read", "arguments": {}}]);
    let usage = json!({"input": 900_000, "output": 1, "totalTokens": 900_001});
    let messages = [
        json!({"role": "assistant", "content": "I speak first."}),
        json!({"role": "user", "content": "/new"}),
        json!({"role": "assistant", "content": [], "stopReason": "error"}),
        json!({"role": "narrator", "content": "Time passes."}),
        json!({"role": "toolResult", "toolCallId": "lost", "toolName": "read", "content": []}),
        json!({"role": "user", "content": "Read it."}),
        json!({"role": "assistant", "content": call("unanswered"), "usage": usage}),
        json!({"role": "bashExecution", "command": "ls", "output": "notes", "exitCode": 0}),
        json!({"role": "custom", "customType": "note", "content": "The door is open."}),
        json!({"role": "assistant", "content": call("cut"), "stopReason": "aborted"}),
        json!({"role": "assistant", "content": "Done."}),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let as_saved_on_windows =
        format!("\u{feff}{}", old_transcript(&messages).replace('\n', "\r\n"));
    fs::write(&file, as_saved_on_windows).unwrap();

    for &api in Api::ALL {
        let replayed = Replayed::run(api, 4_096, &[file.path().to_str().unwrap()]);
        replayed.assert_every_request_is_valid_and_fits();
        assert_eq!((replayed.totals.requests, replayed.totals.compactions), (5, 0));
        let stored = replayed.entries();
        let roles = stored.iter().filter_map(|entry| entry["message"].get("role"));
        assert!(roles.eq(messages.iter().map(|message| &message["role"])));
    }
}

#[test]
fn a_recording_with_no_reply_charts_no_requests() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, old_transcript(&[json!({"role": "user", "content": "Anyone?"})])).unwrap();
    assert!(stdout_of(example("replay").arg(file.path())).contains("0 requests"));
}

#[test]
fn a_second_replay_into_one_folder_starts_afresh() {
    let state = tempfile::tempdir().unwrap();
    let replay = || -> Totals {
        let totals = stdout_of(example("replay").arg("--json").arg("--state").arg(state.path()));
        serde_json::from_str(&totals).unwrap()
    };
    let (first, second) = (replay(), replay());
    assert_ne!(first.transcript, second.transcript);
    assert_eq!(first.max_prompt_tokens, second.max_prompt_tokens);
}

#[test]
fn bad_input_gives_one_line_that_names_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "Buy compost.\n").unwrap();
    fs::write(folder.path().join("empty.jsonl"), "").unwrap();
    fs::copy(SAMPLE, folder.path().join("copy.jsonl")).unwrap();
    let cases: [(&[&str], &str); 9] = [
        (&["missing.jsonl"], "cannot read missing.jsonl"),
        (&["notes.txt"], "notes.txt: not a transcript"),
        (&["empty.jsonl"], "empty.jsonl has no messages"),
        (&["--window", "wide"], "--window wide"),
        (&["--window", "100"], "too small"),
        (&["--api", "smoke-signals"], "anthropic-messages"),
        (&["--engine", "steam"], "no engine \"steam\""),
        (&["--colour"], "--colour"),
        (&["copy.jsonl", "--requests", "./copy.jsonl"], "would overwrite"),
    ];
    for (arguments, cause) in cases {
        assert_one_line_error(example("replay").current_dir(&folder).args(arguments), cause);
    }
}
