//! `copy`.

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
