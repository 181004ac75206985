use std::fs;

use serde_json::json;
use turnkeep::storage::Error::DamagedStore;
use turnkeep::{Error, Message, Start};

use crate::folder::*;
use crate::harness::*;

#[test]
fn a_hand_edit_during_a_turn_survives_its_finish() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    block_on(turn.append(Message::user("Hello"))).unwrap();
    host.prepare(&mut turn);
    edit_store(&host, |store| store[sender_key().as_str()]["label"] = json!("Mine"));
    block_on(turn.finish()).unwrap();

    let row = stored_row(&host, &sender_key());
    assert_eq!((row.label(), row.model()), (Some("Mine"), Some("claude-sonnet-4-6")));
}

#[test]
fn a_row_that_is_deleted_during_a_turn_stays_deleted_and_its_key_starts_afresh() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    write_store(&host, "{}");
    block_on(turn.append(Message::user("Hello"))).unwrap();
    block_on(turn.finish()).unwrap();

    assert_eq!(stored_keys(&host), [""; 0]);
    let (prompt, report) = host.say("Again");
    assert_eq!((texts(&prompt).len(), report.started()), (1, Start::New));
}

#[test]
fn a_store_as_an_editor_saves_it_reads_as_the_clean_one() {
    let host = Host::new("{}");
    host.say("Hello");
    let clean = fs::read_to_string(store_path(&host)).unwrap();
    write_store(&host, format!("\u{feff}{}", clean.replace("\n}", ",\n}").replace('\n', "\r\n")));
    assert_eq!(texts(&host.say("Again").0), ["Hello", "Noted.", "Again"]);
}

#[test]
fn a_store_that_cannot_be_read_is_an_error_and_is_never_overwritten() {
    for damaged in ["", "{\"agent:main:main\": {\"sess", "[]"] {
        let host = Host::new("{}");
        let turn = host.begin();
        write_store(&host, damaged);
        let errors = [
            block_on(turn.finish()).unwrap_err(),
            block_on(host.sessions.begin(&sender())).unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().contains("sessions.json:1:"), "{error}");
            assert!(matches!(error, Error::Storage(DamagedStore { .. })));
        }
        assert_eq!(fs::read_to_string(store_path(&host)).unwrap(), damaged);
    }
}

#[test]
fn a_turn_leaves_the_other_rows_byte_for_byte() {
    let (host, sample) = (Host::new("{}"), include_str!("../samples/sessions.json"));
    write_store(&host, sample);
    host.say("Hello");
    let others = &sample[sample.find("  \"agent:main:whatsapp").unwrap()..];
    assert!(fs::read_to_string(store_path(&host)).unwrap().ends_with(others));
}

#[test]
fn a_long_skills_prompt_is_kept_out_of_the_store_and_can_be_read_back() {
    let host = Host::new("{}");
    host.say("Hello");
    for (prompt, is_in_store) in [("tides".to_owned(), true), ("tides ".repeat(200), false)] {
        let snapshot = json!({"prompt": prompt});
        block_on(
            host.sessions.update_row(&sender_key(), |row| row.set("skillsSnapshot", &snapshot)),
        )
        .unwrap();
        assert_eq!(fs::read_to_string(store_path(&host)).unwrap().contains(&prompt), is_in_store);
        assert_eq!(block_on(host.sessions.skills_prompt(&sender_key())).unwrap(), Some(prompt));
    }
}
