//! `context` and `tokens`.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use turnkeep::pruning::Estimator;
use turnkeep_testkit::skip;

use crate::desk::{Desk, Run, column, fields, message, said, samples, transcript};

fn check_recordings(folder: &Path) {
    let mut checked = 0;
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let Some(stem) = path.to_str().unwrap().strip_suffix(".expect.json") else { continue };
        let expected: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let run =
            Run::of(&mut Desk::new().command(["context", &format!("{stem}.jsonl"), "--json"]));
        let messages = &run.json()["messages"];
        assert_eq!(column(messages, "role"), expected["roles"], "{stem}");
        assert_eq!(column(messages, "timestamp"), expected["timestamps"], "{stem}");
        assert_eq!(run.stderr, "");
        checked += 1;
    }
    assert!(checked > 0, "no recordings in {}", folder.display());
}

#[test]
fn the_samples_rebuild_as_recorded() {
    check_recordings(&samples());
}

#[test]
fn the_corpus_rebuilds_as_recorded() {
    if let Some(corpus) = skip::unless_set("TURNKEEP_CORPUS") {
        check_recordings(&std::path::absolute(corpus).unwrap());
    }
}

#[test]
fn the_json_has_the_messages_the_settings_and_the_leaf() {
    let desk = Desk::with_samples();
    let context = desk.run("context chat.jsonl --json").json();
    assert_eq!(fields(&context), "leafId messages model thinkingLevel");
    assert_eq!(
        context["model"],
        json!({ "provider": "anthropic", "modelId": "claude-sonnet-4-6" })
    );
    assert_eq!(
        (&context["thinkingLevel"], &context["leafId"]),
        (&json!("low"), &json!("1d990c8d"))
    );

    desk.write("new.jsonl", transcript(None, []));
    let blank = json!({ "messages": [], "thinkingLevel": "off", "model": null, "leafId": null });
    assert_eq!(desk.run("context new.jsonl --json").json(), blank);
}

/// A question, a call to `grep`, and its result unless that is empty.
fn with_tool(result: &str) -> Desk {
    let call = json!({ "type": "toolCall", "id": "call_1", "name": "grep", "arguments": {} });
    let reply = json!({ "role": "assistant", "content": [call], "stopReason": "toolUse" });
    let content = [json!({ "type": "text", "text": result })];
    let answer = json!({ "role": "toolResult", "toolCallId": "call_1", "content": content });
    let entries =
        [said("ask", "Find the tides."), message("call", reply), message("found", answer)];
    let desk = Desk::new();
    desk.write(
        "chat.jsonl",
        transcript(None, entries.into_iter().take(if result.is_empty() { 2 } else { 3 })),
    );
    desk
}

#[test]
fn the_breakdown_puts_the_dearest_role_tool_and_entry_first() {
    let lines = with_tool(&"high water at noon\n".repeat(200)).run("context chat.jsonl").lines();
    let under =
        |heading| &lines[lines.iter().position(|line| line.starts_with(heading)).unwrap() + 1];
    assert!(under("ROLE").starts_with("toolResult 1 "), "{lines:#?}");
    assert!(under("TOOL").starts_with("grep 1 "), "{lines:#?}");
    assert!(under("LARGEST").starts_with("found toolResult "), "{lines:#?}");
}

#[test]
fn each_api_gets_its_own_history_with_the_missing_result_supplied() {
    let desk = with_tool("");
    for (api, field, result) in [
        ("anthropic-messages", "messages", "\"tool_result\""),
        ("openai-completions", "messages", "\"tool_call_id\""),
        ("openai-responses", "input", "\"function_call_output\""),
        ("google-generative-ai", "contents", "\"functionResponse\""),
        ("bedrock-converse-stream", "messages", "\"toolResult\""),
    ] {
        let run = desk.run(&format!("context chat.jsonl --api {api}"));
        assert_eq!(fields(&run.shows(result).json()), field);
    }
    assert_eq!(
        desk.run("context chat.jsonl --json").json()["messages"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn signed_thinking_goes_back_only_to_the_model_that_wrote_it() {
    let thinking =
        json!({ "type": "thinking", "thinking": "Hm.", "thinkingSignature": "c2lnbmVk" });
    let reply = json!({
        "role": "assistant", "content": [thinking, { "type": "text", "text": "Noon." }], "stopReason": "stop",
        "api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-6",
    });
    let desk = Desk::new();
    desk.write(
        "chat.jsonl",
        transcript(None, [said("a", "When?"), message("b", reply), said("c", "Why?")]),
    );
    desk.run("context chat.jsonl --api anthropic-messages").shows("c2lnbmVk");
    let foreign = desk.run("context chat.jsonl --api anthropic-messages --model minimax-m2");
    assert!(!foreign.shows("Noon.").text().contains("c2lnbmVk"));
}

#[test]
fn a_small_window_cuts_tool_results_and_refuses_what_only_a_summary_could_fit() {
    let long = "high water at noon\n".repeat(1500);
    let desk = with_tool(&long);
    let length = |window| {
        let history = desk
            .run(&format!("context chat.jsonl --api openai-completions --window {window}"))
            .json();
        history["messages"][2]["content"].as_str().unwrap().len()
    };
    assert!(length(4000) < long.len() / 2 && length(1_000_000) >= long.trim().len());

    desk.write("chat.jsonl", transcript(None, [said("ask", &long)]));
    desk.run("context chat.jsonl --api openai-completions --window 4000")
        .fails_with("window of 4,000");
}

#[test]
fn tokens_are_estimated_for_a_file_or_standard_input_in_each_encoding() {
    let (desk, text) = (Desk::new(), "هل هذه الشتلة سليمة؟ Peas, mint and cabbage.\n".repeat(9));
    desk.write("plain.txt", &text);
    desk.write("marked.txt", format!("\u{feff}{text}"));
    for (flag, estimator) in [
        ("", Estimator::default()),
        ("--encoding o200k", Estimator::o200k()),
        ("--encoding cl100k", Estimator::cl100k()),
    ] {
        let expected = format!("{}\n", estimator.text(&text));
        assert_eq!(desk.run(&format!("tokens marked.txt {flag}")).text(), expected);
        let mut piped = desk.command(format!("tokens {flag}").split_whitespace());
        assert_eq!(
            Run::of(piped.stdin(File::open(desk.path("plain.txt")).unwrap())).text(),
            expected
        );
    }
}
