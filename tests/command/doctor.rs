//! `doctor`.

use serde_json::json;

use crate::desk::{CONFIG, Desk, STORE, beside_store, column, said, sample, transcript};

const MAIN_TRANSCRIPT: &str = "2ba08377-77dd-4455-969e-77e7ea6351fa.jsonl";

fn backup_of(desk: &Desk, name: &str) -> String {
    let prefix = format!("{name}.bak.");
    let backups: Vec<_> =
        desk.files("").into_keys().filter(|file| file.starts_with(&prefix)).collect();
    assert_eq!(backups.len(), 1, "{backups:?}");
    desk.read(&backups[0])
}

#[test]
fn a_cut_store_and_a_damaged_transcript_are_mended_and_the_originals_kept() {
    let (desk, store, log) = (Desk::new(), sample("sessions.json"), beside_store(MAIN_TRANSCRIPT));
    let cut = &store[..store.find("\"groupActivation\"").unwrap()];
    let damaged =
        sample("transcript.jsonl").replacen('\n', "\n\0\0garbled\n", 1) + "{\"type\":\"mess";
    desk.write(STORE, cut);
    desk.write(&log, &damaged);
    let before = desk.files("");
    desk.run("doctor")
        .fails_with("doctor --fix")
        .shows(&format!("sessions.json:{}:", cut.lines().count()));
    assert_eq!(desk.files(""), before);

    desk.run("doctor --fix").shows("saved 2 sessions").shows("line 2: skipped").text();
    assert_eq!(backup_of(&desk, STORE), cut);
    assert_eq!(backup_of(&desk, &log), damaged);
    assert_eq!(desk.read(&log), sample("transcript.jsonl"));
    assert_eq!(desk.run("sessions --json").json()["count"], 2);

    let mended = desk.files("");
    assert_eq!(
        column(&desk.run("doctor --fix --json").json(), "status"),
        json!(["ok", "ok", "ok", "note"])
    );
    assert_eq!(desk.files(""), mended);
}

#[test]
fn a_lost_header_is_restored_and_a_foreign_file_is_left_to_a_person() {
    let desk = Desk::new();
    let rows =
        json!({ "agent:main:a": { "sessionId": "a" }, "agent:main:b": { "sessionId": "b" } });
    desk.write(STORE, rows.to_string());
    desk.write(beside_store("a.jsonl"), "a shopping list\n");
    desk.write(
        beside_store("b.jsonl"),
        transcript(None, [said("one", "Hello.")]).split_once('\n').unwrap().1,
    );
    desk.run("doctor --fix")
        .fails_with("by hand")
        .shows("a.jsonl: not a transcript")
        .shows("header is missing");
    assert_eq!(desk.read(&beside_store("a.jsonl")), "a shopping list\n");
    desk.run(&format!("tree {}", beside_store("b.jsonl"))).shows("Session b").shows("Hello.");
}

#[test]
fn a_row_under_an_old_or_foreign_key_has_its_transcript_mended_too() {
    let desk = Desk::new();
    let rows = json!({ "Telegram:5550101": { "sessionId": "a" }, "agent:work:main": { "sessionId": "b" } });
    desk.write(STORE, rows.to_string());
    let clean = transcript(None, [said("one", "Hello.")]);
    let logs = ["a.jsonl", "b.jsonl"].map(beside_store);
    logs.iter().for_each(|log| desk.write(log, format!("{clean}garbled\n")));
    desk.run("doctor --fix").text();
    assert_eq!(logs.map(|log| desk.read(&log)), [clean.clone(), clean]);
}

#[test]
fn a_legacy_key_is_named_with_its_place_and_removed_with_the_comments_kept() {
    let desk = Desk::with_samples();
    desk.run("doctor")
        .fails_with("1 problem")
        .shows("openclaw.json:43:7: session.maintenance.rotateBytes");
    desk.run("doctor --fix").text();
    assert_eq!(backup_of(&desk, CONFIG), sample("openclaw.json"));
    assert_eq!(desk.read(CONFIG), sample("openclaw.json").replace("rotateBytes: \"10mb\", ", ""));
}

#[cfg(unix)]
#[test]
fn a_config_that_is_a_link_stays_one_and_keeps_its_mode() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let desk = Desk::new();
    desk.write("real.json", r#"{"session":{"parentForkMaxTokens":5}}"#);
    fs::set_permissions(desk.path("real.json"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.json", desk.path("link.json")).unwrap();
    desk.run("doctor --fix --config link.json").text();
    assert!(desk.path("link.json").is_symlink());
    assert_eq!(desk.read("link.json"), r#"{"session":{}}"#);
    assert_eq!(desk.path("real.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_stale_lock_is_removed() {
    let (desk, lock) = (Desk::new(), beside_store("one.jsonl.lock"));
    desk.write(
        &lock,
        json!({ "pid": 2_000_000_000, "createdAt": "2020-01-01T00:00:00.000Z" }).to_string(),
    );
    desk.run("doctor").fails_with("1 problem").shows("one.jsonl.lock: the lock is stale");
    desk.run("doctor --fix").shows("removed the stale lock").text();
    assert!(!desk.path(lock).exists());
}

#[test]
fn the_active_engine_is_named() {
    let desk = Desk::new();
    desk.run("doctor").shows("ok engine: `legacy` is active");
    desk.write(CONFIG, "{ plugins: { slots: { contextEngine: 'recall' } } }");
    desk.run("doctor").shows("ok engine: `recall` is active");
    desk.write(CONFIG, "{ plugins: { slots: { contextEngine: 'mine' } } }");
    desk.run("doctor").shows("note engine: `mine` is selected, but here `legacy` is active").text();
}

#[test]
fn a_store_that_has_outgrown_files_is_pointed_to_copy() {
    let desk = Desk::new();
    for (sessions, is_outgrown) in [(1000, false), (1001, true)] {
        let rows = (0..sessions).map(|number| (format!("agent:main:{number}"), json!({})));
        desk.write(STORE, serde_json::Value::from_iter(rows).to_string());
        assert_eq!(desk.run("doctor").text().contains("turnkeep copy"), is_outgrown);
    }
}
