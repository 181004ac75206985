use serde_json::json;

use super::{HEADER, Session, copied, header, log_of, now, resume, texts, user};
use crate::format::MAX_LINE_BYTES;
use crate::message::decode::MAX_DEPTH;
use crate::{Branch, DamageKind, Draft, Error, Index, Message, ScanStep};

fn faults(branch: &Branch) -> Vec<(DamageKind, Option<u64>)> {
    branch.damage().iter().map(|damage| (damage.kind(), damage.line())).collect()
}

#[test]
fn a_garbled_line_costs_only_its_own_message() {
    let garbled = user("b", Some("a")).replace("content", "cont\"ent");
    let branch = resume(&log_of(&[HEADER, &user("a", None), &garbled, &user("c", Some("b"))]));
    assert_eq!(texts(branch.items()), ["a", "c"]);
    assert_eq!(branch.damage()[0].to_string(), "line 3: skipped text that is not a JSON object");
}

#[test]
fn a_log_cut_at_any_byte_opens_and_takes_the_next_append() {
    let mut whole = Session::new();
    whole.say("白菜");
    let first_line_end = whole.log.len() - 1;
    whole.say("second");
    for cut in 0..whole.log.len() - 1 {
        let mut session = Session::open(whole.log[..cut].to_vec());
        session.say("next");
        let expected = if cut < first_line_end { vec!["next"] } else { vec!["白菜", "next"] };
        let branch = resume(&session.log);
        assert_eq!(texts(branch.items()), expected, "cut at {cut}");
        assert!(branch.header().is_some() && session.log.starts_with(&whole.log[..cut]));
    }
}

#[test]
fn an_entry_is_saved_from_behind_nul_bytes_or_a_torn_line() {
    let lost = user("lost", Some("a"));
    for damage in ["\0\0\0", &lost[..60], &lost[..lost.len() - 3], &format!("{}\0\0", &lost[..20])]
    {
        let fused = format!("{damage}{}", user("b", Some("a")));
        let log = log_of(&[HEADER, &user("a", None), &fused, &user("c", Some("b"))]);
        let branch = resume(&log);
        assert_eq!(texts(branch.items()), ["a", "b", "c"]);
        assert_eq!(faults(&branch), [(DamageKind::Unreadable, Some(3))]);
        assert_eq!(Index::build().run(&log).unwrap().active_branch().count(), 3);
        assert_eq!(resume(&copied(crate::repair(), &log).1).entries(), branch.entries());
    }
}

#[test]
fn two_whole_entries_on_one_line_are_both_read() {
    let log = log_of(&[HEADER, &(user("a", None) + &user("b", Some("a")))]);
    assert_eq!(texts(resume(&log).items()), ["a", "b"]);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_are_no_damage() {
    let log = format!("\u{feff}{HEADER}\r\n\r\n{}\r\n{}", user("a", None), user("b", Some("a")));
    let branch = resume(log.as_bytes());
    assert_eq!(texts(branch.items()), ["a", "b"]);
    assert_eq!(faults(&branch), []);
}

#[test]
fn a_missing_header_a_lost_parent_a_loop_and_a_repeated_id_are_reported() {
    let fault = |lines: &[&str]| resume(&log_of(lines)).damage()[0].kind();
    let (root, child) = (user("a", None), user("b", Some("a")));
    assert_eq!(fault(&[&root]), DamageKind::MissingHeader);
    assert_eq!(fault(&[HEADER, &child]), DamageKind::MissingParent);
    assert_eq!(fault(&[HEADER, &user("a", Some("b")), &child]), DamageKind::Cycle);
    assert_eq!(fault(&[HEADER, &root, &child, &child]), DamageKind::DuplicateId);
}

#[test]
fn a_first_write_whose_start_never_reached_the_disk_reads_as_empty() {
    let mut log = log_of(&[HEADER, &user("a", None)]);
    log[..HEADER.len() + 20].fill(0);
    assert!(resume(&log).items().is_empty());
}

#[test]
fn other_kinds_of_file_are_refused() {
    for file in
        ["Dear diary\n", "{\n  \"agent:main:main\": {}\n}\n", "{\"level\":\"info\"}\n", "[1]"]
    {
        assert_eq!(Branch::resume().run(file.as_bytes()).unwrap_err(), Error::NotATranscript);
    }
}

#[test]
fn a_line_nested_too_deeply_is_skipped_and_named_but_brackets_in_text_are_fine() {
    let nested = |depth| format!(r#""details":{}{}}}}}"#, "[".repeat(depth), "]".repeat(depth));
    let line = |id, depth| user(id, Some("a")).replace("}}", &format!(",{}", nested(depth)));
    let brackets =
        user("a", None).replace(r#""content":""#, &format!(r#""content":"\"{}"#, "{".repeat(900)));
    let branch =
        resume(&log_of(&[HEADER, &brackets, &line("b", MAX_DEPTH - 2), &line("c", 100_000)]));
    assert_eq!(branch.leaf(), Some(&"b".into()));
    assert_eq!(faults(&branch), [(DamageKind::TooDeep, Some(4))]);
}

#[test]
fn a_line_over_the_limit_is_refused_by_number_without_reading_it_all() {
    let mut scan = Index::build();
    let error = loop {
        let len = 100 * MAX_LINE_BYTES;
        let range = match scan.step() {
            Ok(ScanStep::Read(range)) => range,
            Ok(ScanStep::ReadLast(count)) => len - count..len,
            Ok(_) => panic!("the line was accepted"),
            Err(error) => break error,
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if range.start == 0 {
            bytes[..=HEADER.len()].copy_from_slice(&log_of(&[HEADER]));
        }
        scan.feed(bytes, len);
    };
    assert_eq!(error, Error::LineTooLong { line: 2 });
}

#[test]
fn an_entry_that_could_not_be_read_back_is_not_staged() {
    let deep = (0..MAX_DEPTH).fold(json!(1), |inner, _| serde_json::Value::Array(vec![inner]));
    let stage = |draft| Branch::empty().stage([draft], now(), &header("s1")).unwrap_err();
    assert_eq!(stage(Draft::custom("deep", deep)), Error::EntryTooDeep);
    assert_eq!(stage(Draft::message(Message::user("a")).with_id("".into())), Error::EmptyId);
}

#[test]
fn a_scan_that_is_fed_wrongly_says_so() {
    let (mut unfed, mut short) = (Branch::resume(), Branch::resume());
    assert!(unfed.step().is_ok() && short.step().is_ok());
    short.feed(vec![b'{'], 2);
    assert_eq!(unfed.step().unwrap_err(), Error::OutOfTurn);
    assert_eq!(short.step().unwrap_err(), Error::Changed { offset: 0 });
}
