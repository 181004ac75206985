//! What reaches the terminal.

use std::process::Stdio;

use serde_json::json;

use crate::desk::{DAY, Desk, Run, STORE, ago, message, said, transcript};

const UNRULY: &str = "red\u{1b}[31m\u{7}\u{9b}2J\u{7f}\u{202e}\rend";

#[test]
fn no_control_character_is_printed_and_json_still_says_the_same() {
    let desk = Desk::new();
    let call =
        json!({ "type": "toolCall", "id": "c", "name": UNRULY, "arguments": { UNRULY: UNRULY } });
    let entries = [
        said(UNRULY, UNRULY),
        message(
            "b",
            json!({ "role": "assistant", "content": [call], "model": UNRULY, "provider": UNRULY }),
        ),
        message(
            "c",
            json!({ "role": "toolResult", "toolCallId": "c", "toolName": UNRULY, "content": UNRULY }),
        ),
        json!({ "type": "label", "id": "d", "targetId": UNRULY, "label": UNRULY }),
    ];
    desk.write(
        "chat.jsonl",
        transcript(Some(UNRULY), entries).replace("\"arguments\":{", "\"arguments\":{\r\t"),
    );
    let row =
        json!({ "sessionId": "one", "updatedAt": ago(40 * DAY), "model": UNRULY, "label": UNRULY });
    desk.write(
        STORE,
        json!({ format!("agent:main:hook:{UNRULY}"): row, "agent:main:main": row }).to_string(),
    );
    for line in [
        "context chat.jsonl",
        "context chat.jsonl --json",
        "context chat.jsonl --api anthropic-messages",
        "tail chat.jsonl",
        "tail chat.jsonl --json",
        "tree chat.jsonl",
        "search chat.jsonl red",
        "search chat.jsonl red --json",
        "sessions",
        "sessions --json",
        "status",
        "status main",
        "sessions cleanup --dry-run",
        "tail red\u{1b}[31m.jsonl",
        "red\u{9b}31m",
    ] {
        let Run { stdout, stderr, .. } = desk.run(line);
        let printed = (stdout + &stderr).replace('\n', "");
        assert!(printed.contains("red"), "{line}: {printed}");
        assert!(
            !printed.contains(char::is_control) && !printed.contains('\u{202e}'),
            "{line}: {printed:?}"
        );
    }
    let messages = &desk.run("context chat.jsonl --json").json()["messages"];
    assert_eq!(messages[0]["content"], UNRULY);
    assert_eq!(messages[1]["content"][0], call);
}

#[test]
fn columns_line_up_after_wide_and_combining_characters() {
    let label = |id, target, label| json!({ "type": "label", "id": id, "targetId": target, "label": label });
    let entries = [
        said("a", "One."),
        said("b", "Two."),
        label("c", "a", "白菜の苗🌱"),
        label("d", "b", "Zoe\u{308}"),
    ];
    let desk = Desk::new();
    desk.write("chat.jsonl", transcript(None, entries));
    let table =
        "LABEL       ENTRY  BEGINS\n白菜の苗🌱  a      One.\nZoe\u{308}         b      Two.\n";
    let run = desk.run("tree chat.jsonl");
    assert!(run.text().ends_with(table), "{}", run.stdout);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let desk = Desk::with_samples();
    for line in
        ["context chat.jsonl --json", "tail chat.jsonl", "sessions", "doctor --fix", "--help"]
    {
        let (_, writer) = std::io::pipe().unwrap();
        let run = Run::of(desk.command(line.split(' ')).stdout(Stdio::from(writer)));
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""), "{line}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Run::of(Desk::with_samples().command(["tail", "chat.jsonl"]).stdout(full))
        .fails_with("cannot write");
}
