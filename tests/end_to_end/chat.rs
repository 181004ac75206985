//! The `chat` example against a server whose replies are scripted.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use turnkeep_testkit::model_server::{Received, serve};

use crate::programs::{assert_one_line_error, example, stdout_of, with_input};

pub(crate) fn chat(endpoint: &str, state: &Path, input: &str) -> Command {
    let mut chat = example("chat");
    chat.args(["--endpoint", endpoint, "--model", "smollm2", "--state"]).arg(state);
    with_input(&mut chat, input);
    chat
}

/// A stream with one character in each event.
fn reply(text: &str) -> (u16, String) {
    let event =
        |piece| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": piece}}]}));
    (200, text.chars().map(event).collect::<String>() + "data: [DONE]\n\n")
}

#[test]
fn silent_replies_and_control_characters_never_reach_the_terminal() {
    let state = tempfile::tempdir().unwrap();
    let (endpoint, _requests) = serve(vec![reply("NO_REPLY"), reply("a\u{1b}[2J\r\u{9b}b\nc")]);
    let output = stdout_of(&mut chat(&endpoint, state.path(), "One\n\nTwo"));
    assert_eq!(output, "a[2Jb\nc\n");
}

#[test]
fn the_conversation_outlives_the_process_until_new() {
    let state = tempfile::tempdir().unwrap();
    let (endpoint, requests) = serve(vec![reply("Noted."); 3]);
    stdout_of(&mut chat(&endpoint, state.path(), "The gate code is 4417.\n"));
    let output = stdout_of(&mut chat(&endpoint, state.path(), "Well?\r\n/new\r\nAnd now?\r\n"));
    assert_eq!(output, "Noted.\n[new session]\nNoted.\n");
    let knows_code: Vec<bool> = requests.iter().map(|sent| sent.body.contains("4417")).collect();
    assert_eq!(knows_code, [true, true, false]);
}

#[test]
fn compact_has_the_model_write_the_summary() {
    let state = tempfile::tempdir().unwrap();
    let (endpoint, requests) =
        serve(vec![reply("Noted."), reply("Beans were sown."), reply("Yes.")]);
    let story = "I sowed a row of beans. ".repeat(60);
    let input = format!("/compact\n{story}\n/compact the harvest\nSo?\n/status\n");
    let output = stdout_of(&mut chat(&endpoint, state.path(), &input));
    for expected in ["[nothing to compact]", "(manual)]", " of 8192 tokens"] {
        assert!(output.contains(expected), "{output}");
    }
    let requests: Vec<Received> = requests.iter().collect();
    assert!(requests[1].body.contains("the harvest"));
    assert!(requests[2].body.contains("Beans were sown."));
}

#[test]
fn the_key_is_sent_and_its_refusal_is_one_line() {
    let state = tempfile::tempdir().unwrap();
    let (endpoint, requests) =
        serve(vec![(401, json!({"error": {"message": "Incorrect API key"}}))]);
    let mut chat = chat(&format!("{endpoint}/v1/"), state.path(), "Hello\n");
    assert_one_line_error(chat.env("OPENAI_API_KEY", "made-up"), "Incorrect API key");
    let head = requests.recv().unwrap().head;
    assert!(head.starts_with("post /v1/chat/completions ") && head.contains("bearer made-up"));
}

#[test]
fn an_unreachable_endpoint_is_one_line_that_names_it() {
    let state = tempfile::tempdir().unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut chat = chat(&format!("http://{closed}"), state.path(), "Hello\n");
    assert_one_line_error(&mut chat, &format!("cannot reach http://{closed}"));
}
