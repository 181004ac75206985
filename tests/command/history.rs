//! `tail` and `tree`.

use serde_json::json;

use crate::desk::{Desk, column, said, transcript};

#[test]
fn the_tail_is_the_end_of_the_active_branch() {
    let desk = Desk::with_samples();
    let messages = desk.run("tail chat.jsonl -n 3 --json").json();
    assert_eq!(column(&messages, "entryId"), json!(["97099117", "8a0e5182", "1d990c8d"]));
    assert_eq!(messages[2]["content"], "Thanks!");
    assert_eq!(
        desk.run("tail chat.jsonl -n 1").text(),
        "2026-12-25 17:14  1d990c8d  user\n    Thanks!\n"
    );
    assert_eq!(desk.run("tail chat.jsonl -n 0 --json").json(), json!([]));
    desk.run("tail chat.jsonl -n 99")
        .shows("[call read ")
        .shows("[image/png]")
        .shows("$ wc -l garden.md");
}

#[test]
fn the_tail_reaches_messages_behind_a_long_run_of_other_entries() {
    let note =
        |index| json!({ "type": "custom", "id": format!("note{index}"), "customType": "tick" });
    let entries = [said("a", "One."), said("b", "Two.")].into_iter().chain((0..500).map(note));
    let desk = Desk::new();
    desk.write("chat.jsonl", transcript(None, entries.chain([said("c", "Three.")])));
    assert_eq!(
        column(&desk.run("tail chat.jsonl -n 2 --json").json(), "entryId"),
        json!(["b", "c"])
    );
}

#[test]
fn the_tree_shows_branches_labels_and_compactions() {
    Desk::with_samples()
        .run("tree chat.jsonl")
        .shows("Name Garden plan")
        .shows("Entries 22")
        .shows("active 1d990c8d - 18 10 Thanks!")
        .shows("other 089b8f36 d8f9356b 2 2 Roses need more sun")
        .shows("march 75f86100 Peas, mint and cabbage.")
        .shows("3d6f445b 2026-12-25 17:14 1,640 47b71fd9 active");
}

#[test]
fn a_version_in_quotes_is_that_version() {
    let desk = Desk::with_samples();
    desk.write(
        "quoted.jsonl",
        desk.read("chat.jsonl").replacen("\"version\":3", "\"version\":\"3\"", 1),
    );
    assert_eq!(desk.run("tree quoted.jsonl").text(), desk.run("tree chat.jsonl").text());
}
