//! `copy`.

mod openclaw;

use serde_json::json;

use crate::desk::{Desk, STORE, beside_store, sample};

fn with_one_session() -> Desk {
    let desk = Desk::new();
    desk.write(
        STORE,
        json!({ "agent:main:main": { "sessionId": "one", "label": "Mira" } }).to_string(),
    );
    desk.write(beside_store("one.jsonl"), sample("transcript.jsonl"));
    desk
}

#[test]
fn a_folder_is_copied_once_and_nothing_is_overwritten() {
    let (desk, copied) = (with_one_session(), "new/agents/main/sessions/one.jsonl");
    let source = desk.files(".openclaw");
    desk.run("copy .openclaw new").shows("Copied 1 session and 1 file");
    assert_eq!(desk.read(copied), sample("transcript.jsonl"));
    desk.run("status main --store new/agents/main/sessions").shows("Name Mira");
    desk.run("copy .openclaw new").shows("Copied 0 sessions").shows("Already there: 1 session");
    assert_eq!(desk.files(".openclaw"), source);

    desk.write(copied, "something else\n");
    desk.run("copy .openclaw new").fails_with("one.jsonl");
    assert_eq!(desk.read(copied), "something else\n");
}

#[test]
fn a_sqlite_file_can_be_either_end() {
    let desk = with_one_session();
    desk.run("copy .openclaw a.sqlite").shows("Copied 1 session and 1 file");
    assert!(desk.path("a.sqlite").is_file());
    std::fs::rename(desk.path("a.sqlite"), desk.path("no-ending")).unwrap();
    desk.run("copy no-ending new/b.db").shows("Copied 1 session and 1 file");
    desk.run("copy new/b.db back.db/").shows("Copied 1 session and 1 file");
    assert_eq!(desk.read("back.db/agents/main/sessions/one.jsonl"), sample("transcript.jsonl"));
    desk.run("status main --store back.db/agents/main/sessions").shows("Name Mira");
}

#[test]
fn a_file_that_is_no_database_is_left_as_it_is() {
    let desk = with_one_session();
    desk.write("notes.db", "These are notes, and long enough to pass for a header. ".repeat(20));
    desk.write("empty.db", "");
    let before = desk.files("");
    desk.run("copy missing.sqlite new").fails_with("missing.sqlite: no such file");
    desk.run("copy notes.db new").fails_with("notes.db: it is not a SQLite file");
    desk.run("copy empty.db new").fails_with("empty.db: it is not a SQLite file");
    desk.run("copy .openclaw ./.openclaw").fails_with("the same place");
    assert_eq!(desk.files(""), before);
    desk.run("copy .openclaw notes.db").fails_with("notes.db");
    assert_eq!(desk.files("")["notes.db"], before["notes.db"]);
}

#[test]
fn a_source_with_no_sessions_is_a_slip() {
    let desk = with_one_session();
    desk.run("copy nowhere new").fails_with("nowhere: no such folder");
    desk.run("copy .openclaw/agents new").fails_with("there are no sessions in it");
    assert!(!desk.path("new").exists());
}

#[test]
fn no_password_is_printed_wherever_the_url_is_put() {
    let desk = with_one_session();
    let before = desk.files("");
    for (line, cause) in [
        ("copy .openclaw postgre://ann:hunter2@127.0.0.1/db", "TO is neither"),
        ("copy .openclaw ann:hunter2@127.0.0.1/db", "TO is neither"),
        ("copy .openclaw postgres//ann:hunter2@127.0.0.1/db", "TO is neither"),
        ("copy .openclaw password=hunter2", "TO is neither"),
        ("copy a b postgres://ann:hunter2@127.0.0.1/db", "unexpected argument"),
        ("tail postgres://127.0.0.1/db?password=hunter2", "password=***"),
        ("sessions --store=postgres://ann:hunter2@127.0.0.1/db", "no such store"),
    ] {
        assert!(!desk.run(line).fails_with(cause).stderr.contains("hunter2"), "{line}");
    }
    assert_eq!(desk.files(""), before);
}

#[cfg(not(feature = "postgres"))]
#[test]
fn a_build_without_postgres_says_how_to_get_one() {
    let run = with_one_session().run("copy .openclaw postgres://ann:hunter2@127.0.0.1/db");
    assert!(!run.fails_with("--features cli,postgres").stderr.contains("hunter2"));
}

#[cfg(feature = "postgres")]
#[test]
fn a_url_that_the_driver_refuses_is_one_line_without_the_password() {
    let run = with_one_session()
        .run("copy .openclaw postgres://ann:hunter2@127.0.0.1/db?sslmode=verify-ca");
    assert!(!run.fails_with("needs sslrootcert").stderr.contains("hunter2"));
}
