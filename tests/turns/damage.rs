use std::fs;

use serde_json::json;
use turnkeep::transcript::DamageKind::{self, *};
use turnkeep::{Error, Reader};

use crate::folder::*;
use crate::harness::*;

/// Each file, with the messages that can be read from it and the fault that is reported.
fn damaged_files() -> Vec<(String, Vec<&'static str>, Option<DamageKind>)> {
    let (a, b, c) = (line("a", None), line("b", Some("a")), line("c", Some("b")));
    let (torn, nuls, looped) = (&b[..30], "\0".repeat(4096), line("a", Some("b")));
    let deep = format!("{{\"deep\":{}{}}}", "[".repeat(2000), "]".repeat(2000));
    vec![
        (format!("\u{feff}{HEADER}\r\n\r\n{a}\r\n  \n{b}"), vec!["a", "b"], None),
        (String::new(), vec![], None),
        (format!("{HEADER}\n{a}\n{torn}"), vec!["a"], Some(Unreadable)),
        (format!("{HEADER}\n{a}\n{torn}\n{c}\n"), vec!["a", "c"], Some(Unreadable)),
        (format!("{HEADER}\n{a}\n{torn}{c}\n"), vec!["a", "c"], Some(Unreadable)),
        (format!("{HEADER}\n{a}\n{nuls}{c}\n"), vec!["a", "c"], Some(Unreadable)),
        (format!("{HEADER}\n{a}\n{nuls}"), vec!["a"], Some(Unreadable)),
        (format!("{HEADER}\n{a}\n{deep}\n{b}\n"), vec!["a", "b"], Some(TooDeep)),
        (format!("{a}\n{b}\n"), vec!["a", "b"], Some(MissingHeader)),
        (format!("{}\n{a}\n", &HEADER[..20]), vec!["a"], Some(MissingHeader)),
        (format!("{HEADER}\n{a}\n{c}\n"), vec!["c"], Some(MissingParent)),
        (format!("{HEADER}\n{a}\n{b}\n{a}\n{c}\n"), vec!["a", "b", "c"], Some(DuplicateId)),
        (format!("{HEADER}\n{looped}\n{b}\n"), vec!["a", "b"], Some(Cycle)),
    ]
}

#[test]
fn a_turn_reads_around_damage_reports_it_and_only_adds_to_the_file() {
    for (content, mut expected, fault) in damaged_files() {
        let mut host = Host::new("{}");
        let path = plant(&host, &content);
        assert_eq!(host.history(&sender_key()), expected, "{content:?}");
        assert_eq!(fs::read_to_string(&path).unwrap(), content);

        let (_, report) = host.say("Hello");
        let kinds: Vec<_> = report.damage().iter().map(|damage| damage.kind()).collect();
        assert!(
            fault.map_or(kinds.is_empty(), |kind| kinds.contains(&kind)),
            "{content:?} {kinds:?}"
        );
        assert!(fs::read_to_string(&path).unwrap().starts_with(&content));

        host.restart();
        expected.extend(["Hello", "Noted."]);
        assert_eq!(host.history(&sender_key()), expected, "{content:?}");
        let turn = host.begin();
        let resumed: Vec<_> =
            turn.branch().items().iter().map(|item| item.message().text()).collect();
        assert_eq!(resumed, expected, "{content:?}");
    }
}

#[test]
fn a_repair_keeps_the_conversation_and_the_original_and_is_needed_once() {
    for (content, expected, fault) in damaged_files() {
        let host = Host::new("{}");
        let path = plant(&host, &content);
        let is_mendable = matches!(fault, Some(Unreadable | TooDeep | MissingHeader));
        assert_eq!(
            block_on(host.sessions.repair(&sender_key())).unwrap(),
            is_mendable,
            "{content:?}"
        );
        assert!(!block_on(host.sessions.repair(&sender_key())).unwrap());
        assert_eq!(host.history(&sender_key()), expected, "{content:?}");

        let files = host.files();
        assert_eq!(
            (files.len(), count_files(&host, ".bak.")),
            (1 + usize::from(is_mendable), usize::from(is_mendable))
        );
        assert_eq!(fs::read_to_string(host.folder().join(files.last().unwrap())).unwrap(), content);
        if is_mendable {
            let outline = block_on(block_on(Reader::open(&path)).unwrap().outline()).unwrap();
            assert_eq!(outline.damage(), []);
        }
    }
}

#[test]
fn damage_that_comes_between_two_turns_of_a_running_host_is_seen() {
    let host = Host::new("{}");
    add_to(host.say("Hello").1.transcript(), "{\"type\":\"mess");
    let (prompt, report) = host.say("Again");
    assert_eq!((texts(&prompt).len(), report.damage().len()), (3, 1));

    assert!(block_on(host.sessions.repair(&sender_key())).unwrap());
    let (prompt, report) = host.say("Once more");
    assert_eq!((texts(&prompt).len(), report.damage().len()), (5, 0));
}

#[test]
fn a_transcript_that_is_edited_or_deleted_by_hand_is_read_again() {
    let host = Host::new("{}");
    let path = host.say("My secret").1.transcript().to_owned();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("My secret", "Hello")).unwrap();
    assert_eq!(texts(&host.say("Again").0), ["Hello", "Noted.", "Again"]);

    fs::remove_file(&path).unwrap();
    assert!(!block_on(host.sessions.repair(&sender_key())).unwrap());
    assert_eq!(texts(&host.say("Afresh").0), ["Afresh"]);
}

#[test]
fn a_file_that_is_no_transcript_is_named_and_kept_and_a_reset_gets_past_it() {
    let host = Host::new("{}");
    plant(&host, "Dear diary\n");
    let error = block_on(host.sessions.begin(&sender())).unwrap_err();
    assert!(matches!(error, Error::Transcript { .. }) && error.to_string().contains("s1.jsonl"));

    assert_eq!(texts(&host.say("/new Hello").0), ["Hello"]);
    assert_eq!(count_files(&host, "s1.jsonl.reset."), 1);
}

#[cfg(unix)]
#[test]
fn every_file_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let host = Host::new("{}");
    add_to(host.say("Hello").1.transcript(), "torn");
    host.say_as(&sender().with_thread("7"), "Hello");
    block_on(host.sessions.repair(&sender_key())).unwrap();
    assert_eq!(host.files().len(), 3);
    for name in host.files().into_iter().chain(["sessions.json".into()]) {
        let mode = fs::metadata(host.folder().join(&name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
}

#[cfg(unix)]
#[test]
fn a_repaired_transcript_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let host = Host::new("{}");
    let path = plant(&host, format!("{HEADER}\ngarbled\n{}\n", line("a", None)));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    assert!(block_on(host.sessions.repair(&sender_key())).unwrap());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_transcript_is_repaired_though_its_rows_id_is_unusable() {
    for content in [format!("{HEADER}\ngarbled\n{}\n", line("a", None)), line("a", None)] {
        let host = Host::new("{}");
        let path = plant(&host, content);
        let row = json!({"sessionId": "my chat", "sessionFile": "s1.jsonl"});
        write_store(&host, json!({sender_key().as_str(): row}));
        assert!(block_on(host.sessions.repair(&sender_key())).unwrap());
        let outline = block_on(block_on(Reader::open(&path)).unwrap().outline()).unwrap();
        assert_eq!(outline.damage(), []);
    }
}
