//! `search`, and how far back it goes.

use serde_json::{Value, json};

use crate::desk::{Desk, column, fields, said, transcript};

fn compaction(id: &str, first_kept: &str) -> Value {
    json!({ "type": "compaction", "id": id, "summary": "Talk.", "firstKeptEntryId": first_kept, "tokensBefore": 9 })
}

fn found(desk: &Desk, file: &str) -> String {
    let ids = column(&desk.run(&format!("search {file} heron --json")).json(), "entryId");
    let mut ids: Vec<_> = ids.as_array().unwrap().iter().map(|id| id.as_str().unwrap()).collect();
    ids.sort_unstable();
    ids.join(" ")
}

fn heron(id: &str) -> Value {
    said(id, &format!("A heron at {id}."))
}

#[test]
fn hits_come_from_compacted_history_too() {
    let desk = Desk::with_samples();
    let hits = desk.run("search chat.jsonl 白菜 --json").json();
    assert_eq!(fields(&hits[0]), "entryId excerpt role timestamp");
    assert_eq!(column(&hits, "entryId"), json!(["d23e03aa"]));
    assert_eq!(
        desk.run("search chat.jsonl peas mint -n 2 --json").json().as_array().unwrap().len(),
        2
    );
    desk.run("search chat.jsonl plant")
        .shows("daba2b1f user")
        .shows("What should I plant in March?");
    assert_eq!(desk.run("search chat.jsonl walrus --json").json(), json!([]));
}

#[test]
fn headers_lead_back_through_successors_but_not_out_of_a_fork_or_past_a_reset() {
    let desk = Desk::new();
    let first = [heron("a"), heron("b"), compaction("k", "b")];
    let second = [heron("b"), compaction("k", "b"), heron("c"), compaction("l", "c")];
    desk.write("first.jsonl", transcript(Some("third.jsonl"), first.clone()));
    desk.write("second.jsonl", transcript(Some("/moved/first.jsonl"), second));
    desk.write(
        "third.jsonl",
        transcript(Some(r"C:\moved\second.jsonl"), [heron("c"), compaction("l", "c")]),
    );
    desk.write("reset.jsonl", transcript(Some("third.jsonl"), [heron("d")]));
    desk.write("parent.jsonl", transcript(None, first.iter().cloned().chain([heron("later")])));
    desk.write("fork.jsonl", transcript(Some("parent.jsonl"), first));
    assert_eq!(found(&desk, "third.jsonl"), "a b c");
    assert_eq!(found(&desk, "reset.jsonl"), "d");
    assert_eq!(found(&desk, "fork.jsonl"), "a b");
}

#[test]
fn the_store_names_predecessors_that_no_header_does() {
    let desk = Desk::new();
    for id in ["a", "b", "c"] {
        desk.write(format!("{id}.jsonl"), transcript(None, [heron(id)]));
    }
    let row =
        json!({ "sessionId": "c", "turnkeepPredecessors": ["gone.jsonl", "a.jsonl", "b.jsonl"] });
    desk.write("sessions.json", json!({ "agent:main:main": row }).to_string());
    assert_eq!(found(&desk, "c.jsonl"), "a b c");
    assert_eq!(found(&desk, "b.jsonl"), "a b");

    desk.write("sessions.json", "{ cut");
    assert_eq!(found(&desk, "c.jsonl"), "c");
}

#[test]
fn a_parent_that_is_no_transcript_is_passed_over() {
    let desk = Desk::new();
    desk.write("notes.txt", "A heron.\n");
    desk.write("chat.jsonl", transcript(Some("notes.txt"), [heron("a")]));
    assert_eq!(found(&desk, "chat.jsonl"), "a");
}

#[test]
fn earlier_sessions_are_searched_on_request() {
    let desk = Desk::new();
    let header = json!({ "type": "session", "version": 3, "id": "old" });
    let archive = format!("{header}\n{}\n", heron("a"));
    desk.write("old.jsonl.reset.2026-01-01T00-00-00.000Z", archive);
    desk.write("new.jsonl", transcript(None, [heron("b")]));
    let row = json!({ "sessionId": "new", "usageFamilySessionIds": ["old", "new"] });
    desk.write("sessions.json", json!({ "agent:main:main": row }).to_string());
    assert_eq!(found(&desk, "new.jsonl"), "b");
    assert_eq!(found(&desk, "new.jsonl --earlier-sessions"), "a b");
    desk.run("search new.jsonl heron --earlier-sessions").shows("in session old");
}
