use serde_json::json;

use super::{HEADER, Session, copied, header, lines_of, log_of, now, resume, said, texts, user};
use crate::{Block, Draft, Error, Message};

const ODD_FIELDS: &str =
    r#""half\ud83d":"\ud83d \u00e9","big":12345678901234567890123,"tiny":1e-7"#;

fn has(log: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(log).contains(text)
}

#[test]
fn a_fork_keeps_stored_bytes_and_its_sources_directory() {
    let odd = said("assistant", "b", Some("side"))
        .replace(r#""role""#, &format!(r#"{ODD_FIELDS},"role""#));
    let side = r#"{"type":"custom","id":"side","parentId":"a","appendMode":"side"}"#;
    let log = log_of(&[HEADER, &user("a", None), side, &odd]);
    let (fork, copy) =
        copied(crate::fork(header("../child").with_parent_session("old.jsonl")), &log);

    assert!(has(&copy, &odd.replace(r#""parentId":"side""#, r#""parentId":"a""#)));
    assert_eq!(fork.file_name(), "2026-01-02T00-00-00-000Z_..-child.jsonl");
    let branch = resume(&copy);
    let header = branch.header().unwrap();
    assert_eq!((header.cwd(), header.parent_session()), (Some("/garden"), Some("old.jsonl")));
}

#[test]
fn a_fork_takes_along_unknown_entries_and_labels_from_other_branches() {
    let novel = r#"{"type":"novel","id":"n","parentId":"a"}"#;
    let label = r#"{"type":"label","id":"l","parentId":"n","targetId":"a","label":"start"}"#;
    let log = log_of(&[HEADER, &user("a", None), novel, label, &said("assistant", "b", Some("a"))]);
    let copy = lines_of(&copied(crate::fork(header("child")), &log).1);
    let chain: Vec<_> = copy[1..].iter().map(|line| [&line["id"], &line["parentId"]]).collect();
    assert_eq!(json!(chain), json!([["a", null], ["n", "a"], ["b", "n"], ["l", "b"]]));
}

#[test]
fn a_successor_keeps_unknown_lines_and_does_not_revive_an_abandoned_turn() {
    let mut session = Session::open(log_of(&[HEADER, r#"{"note":"no id"}"#]));
    session.say("summarised");
    let compaction = session.append(Draft::compaction("summary", None, 9));
    session.say("abandoned");
    session.append(Draft::leaf(Some(compaction)));
    let copy = copied(crate::successor(header("next")), &session.log).1;
    assert_eq!(texts(resume(&copy).items()), ["summary"]);
    assert!(has(&copy, "no id") && has(&copy, "abandoned") && !has(&copy, "summarised"));
}

#[test]
fn successors_after_an_engines_summaries_stop_growing_and_keep_the_last_list_of_pins() {
    let mut session = Session::new();
    let mut counts = Vec::new();
    for round in 0..8 {
        let list = json!({"reinstate": {"pins": [round]}});
        let left = session.reply("reply");
        session.say("abandoned");
        session.append_all([
            Draft::branch_summary(Some(left), "detour"),
            Draft::custom_message("garden.note", json!("note"), true),
            Draft::message(Message::assistant("anchor")),
            Draft::custom("turnkeep.pin", json!({"pin": round})),
            Draft::custom_message("turnkeep.pin", json!("pins"), false).with_details(list.clone()),
        ]);
        let kept = session.say("kept");
        session.append(Draft::compaction("summary", Some(kept), 9));
        session = Session::open(copied(crate::successor(header("next")), &session.log).1);

        assert_eq!(texts(session.branch.items()), ["summary", "anchor", "kept"]);
        let lines = lines_of(&session.log);
        assert!(lines.iter().any(|line| line["type"] == "custom" && line["data"] == list));
        counts.push(lines.len());
    }
    assert_eq!(counts[3], counts[7], "{counts:?}");
}

#[test]
fn an_old_version_is_read_as_it_will_be_migrated_and_loses_nothing() {
    let hook = format!(
        r#"{{"type":"message","message":{{"role":"hookMessage","content":"b",{ODD_FIELDS}}}}}"#
    );
    let log = log_of(&[
        r#"{"type":"session","id":"s1"}"#,
        r#"{"type":"message","id":"mine","message":{"role":"user","content":"a"}}"#,
        "garbled",
        &hook,
        r#"{"type":"compaction","summary":"s","firstKeptEntryIndex":2}"#,
    ]);
    let old = resume(&log);
    assert_eq!(
        old.stage([Draft::session_info("x")], now(), &header("s1")).unwrap_err(),
        Error::NeedsMigration
    );
    assert_eq!(
        (texts(old.items()), old.items()[1].message().role_name()),
        (vec!["s".into(), "b".into()], "custom")
    );

    let copy = copied(crate::migrate(), &log).1;
    assert_eq!(resume(&copy).entries(), old.entries());
    assert!(has(&copy, "\ngarbled\n") && has(&copy, ODD_FIELDS) && has(&copy, r#""id":"mine""#));
    assert_eq!(copied(crate::migrate(), &copy), (false, Vec::new()));
}

#[test]
fn the_header_step_moves_a_header_up_or_adds_one() {
    let (first, second) = (user("a", None), user("b", Some("a")));
    let restored = |lines: &[&str]| copied(crate::restore_header(header("new")), &log_of(lines)).1;
    assert_eq!(restored(&[&first, HEADER, &second]), log_of(&[HEADER, &first, &second]));
    assert_eq!(resume(&restored(&[&first])).header().unwrap().id(), "new");
    let without_id = r#"{"type":"message","message":{"role":"user","content":"old"}}"#;
    assert_eq!(texts(resume(&restored(&[without_id])).items()), ["old"]);
    assert_eq!(restored(&[HEADER, &first]), b"");
}

#[test]
fn a_repair_keeps_the_branch_whole_around_dropped_and_inserted_entries() {
    let mut session =
        Session::open(log_of(&[HEADER, &user("a", None), &said(" ", "b", Some("a"))]));
    let call = Message::assistant_blocks([Block::tool_call("c1", "message", json!({}))]);
    session.append(Draft::message(call.with_model("openai-responses", "openai", "m")));
    let mirror = Message::assistant("sent").with_model("none", "openclaw", "delivery-mirror");
    session.append(Draft::message(mirror));

    let (repaired, copy) = copied(crate::repair(), &session.log);
    assert_eq!(
        repaired.map(|report| (report.dropped_lines(), report.inserted_results())),
        Some((1, 1))
    );
    assert_eq!(texts(resume(&copy).items()), ["a", "", "aborted", "sent"]);
    assert_eq!(texts(&session.branch.repaired()), ["a", "", "aborted", "sent"]);
}

#[test]
fn a_rewrite_stays_within_the_allowed_suffix() {
    let mut session = Session::new();
    session.say("first");
    let (long, last) = (session.say("long"), session.reply("last"));
    let rewrite = |allowed| {
        let replacements = vec![(long.clone(), Message::user("short"))];
        session.branch.rewrite(replacements, Some(allowed), now()).run(&session.log).unwrap()
    };
    assert_eq!(rewrite(vec![long.clone()]).bytes(), b"");
    let done = rewrite(vec![long.clone(), last.clone()]);
    let branch = resume(&[&session.log, done.bytes()].concat());
    assert_eq!(texts(branch.items()), ["first", "short", "last"]);
    assert_eq!(done.new_ids()[1], (last, branch.leaf().unwrap().clone()));
}
