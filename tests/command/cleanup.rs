//! `sessions cleanup`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::desk::{CONFIG, DAY, Desk, STORE, ago, beside_store, column, fields, said, transcript};

/// Sessions of these ages in days, each with a transcript, and one old file that none refers to.
fn aged(sessions: &[(&str, u64)]) -> Desk {
    let desk = Desk::new();
    let rows = sessions.iter().map(|(name, days)| {
        let id = name.replace(':', "-");
        desk.write(beside_store(&format!("{id}.jsonl")), transcript(None, [said("a", "Hello.")]));
        (format!("agent:main:{name}"), json!({ "sessionId": id, "updatedAt": ago(days * DAY) }))
    });
    desk.write(CONFIG, "{ session: { maintenance: { pruneAfter: '30d' } } }");
    desk.write(STORE, Value::from_iter(rows).to_string());
    desk.write(beside_store("stray.jsonl"), "{}\n");
    let stray = File::options().write(true).open(desk.path(beside_store("stray.jsonl"))).unwrap();
    stray.set_modified(SystemTime::now() - Duration::from_millis(90 * DAY)).unwrap();
    desk
}

fn left(desk: &Desk) -> String {
    fields(&serde_json::from_str(&desk.read(STORE)).unwrap()).replace("agent:main:", "")
}

#[test]
fn a_dry_run_lists_what_the_real_run_removes() {
    let desk = aged(&[("new", 0), ("older", 2), ("old", 40), ("irc:group:boats", 40)]);
    desk.write(CONFIG, "{ session: { maintenance: { pruneAfter: 30, maxEntries: 1 } } }");
    let before = desk.files("");
    let plan = desk.run("sessions cleanup --dry-run");
    let expected = json!({
        "agentId": "main", "storePath": desk.path(STORE), "mode": "enforce", "dryRun": true,
        "beforeCount": 4, "afterCount": 2, "missing": 0, "dmScopeRetired": 0, "pruned": 1, "capped": 1,
        "unreferencedArtifacts": 1, "diskBudget": null, "wouldMutate": true,
        "limits": {
            "configPath": desk.path(CONFIG), "pruneAutomatedAfterMs": 30 * DAY, "pruneChatsAfterMs": 30 * DAY,
            "maxEntries": 1, "capsChats": true, "resetArchiveRetentionMs": null,
            "deletedArchiveRetentionMs": null, "maxDiskBytes": null,
        },
    });
    assert_eq!(desk.run("sessions cleanup --dry-run --json").json(), expected);
    assert_eq!(desk.files(""), before);

    let real = desk.run("sessions cleanup");
    real.shows("Removed 2 of 4 sessions and 3 files.");
    assert_eq!(real.lines().split_last().unwrap().1, plan.lines().split_last().unwrap().1);
    plan.shows("age agent:main:old").shows("cap agent:main:older");
    assert_eq!(left(&desk), "irc:group:boats new");

    let after = desk.files("");
    let gone: Vec<_> = before.into_keys().filter(|name| !after.contains_key(name)).collect();
    let file_in = |line: &String| {
        line.ends_with(".jsonl").then(|| beside_store(line.rsplit(' ').next().unwrap()))
    };
    let mut listed: Vec<_> = plan.lines().iter().filter_map(file_in).collect();
    listed.sort();
    assert_eq!(gone, listed);
    assert_eq!(after.keys().filter(|name| name.contains(".jsonl.deleted.")).count(), 3);
}

#[test]
fn warn_mode_changes_nothing_until_it_is_enforced_and_an_active_key_is_spared() {
    let desk = aged(&[("main", 40), ("old", 40)]);
    desk.write(CONFIG, "{ session: { maintenance: { mode: 'warn', pruneAfter: 30 } } }");
    let before = desk.files("");
    desk.run("sessions cleanup").shows("nothing was changed. --enforce would remove 2 of 2");
    assert_eq!(desk.files(""), before);
    assert_eq!(
        desk.run("sessions cleanup --enforce --active-key MAIN --json").json()["mode"],
        "enforce"
    );
    assert_eq!(left(&desk), "main");
}

#[test]
fn fixing_missing_drops_rows_with_nothing_said_and_keeps_those_it_cannot_read() {
    let desk = aged(&[("kept", 0), ("lost", 0), ("silent", 0), ("garbled", 0)]);
    std::fs::remove_file(desk.path(beside_store("lost.jsonl"))).unwrap();
    desk.write(beside_store("silent.jsonl"), transcript(None, []));
    desk.write(beside_store("garbled.jsonl"), "all that was said\n");
    assert_eq!(desk.run("sessions cleanup --json").json()["missing"], 0);
    assert_eq!(desk.run("sessions cleanup --fix-missing --json").json()["missing"], 2);
    assert_eq!(left(&desk), "garbled kept");
}

#[test]
fn fixing_the_dm_scope_retires_single_peers() {
    let desk = aged(&[("main", 0), ("telegram:direct:5550101", 0)]);
    assert_eq!(desk.run("sessions cleanup --fix-dm-scope --json").json()["dmScopeRetired"], 0);
    desk.write(CONFIG, "{ session: { dmScope: 'main' } }");
    assert_eq!(desk.run("sessions cleanup --fix-dm-scope --json").json()["dmScopeRetired"], 1);
    assert_eq!(left(&desk), "main");
}

#[test]
fn the_disk_budget_is_reported_with_what_it_took() {
    let desk = aged(&[("new", 0), ("large", 1)]);
    desk.write(beside_store("large.jsonl"), transcript(None, [said("a", &"x".repeat(9000))]));
    desk.write(CONFIG, "{ session: { maintenance: { maxDiskBytes: '5kb' } } }");
    let budget = &desk.run("sessions cleanup --json").json()["diskBudget"];
    assert_eq!(json!([budget["maxBytes"], budget["removedEntries"]]), json!([5120, 1]));
    assert_eq!(left(&desk), "new");
}

#[test]
fn several_stores_are_cleaned_only_if_all_can_be_read() {
    let (desk, other) = (aged(&[("old", 40)]), STORE.replace("main", "work"));
    desk.write(&other, "{ \"agent:work:main\": {");
    desk.run("sessions cleanup --all-agents").fails_with("the session store is damaged");
    assert_eq!(left(&desk), "old");

    desk.write(&other, r#"{ "agent:work:main": { "sessionId": "one" } }"#);
    let result = desk.run("sessions --all-agents cleanup --json").json();
    assert_eq!(fields(&result), "allAgents dryRun mode stores");
    assert_eq!(column(&result["stores"], "pruned"), json!([1, 0]));
}

#[test]
fn a_store_is_not_cleaned_of_transcripts_that_one_beside_it_uses() {
    let desk = aged(&[("stray", 0)]);
    desk.write(beside_store("older.json"), "{}");
    desk.write(beside_store("sessions.json.bak"), "{}");
    let before = desk.files("");
    for slip in ["session.json", "older.json", "sessions.json.bak"] {
        let run = desk.run(&format!("sessions cleanup --store {}", beside_store(slip)));
        assert_eq!(run.status, Some(1), "{run:?}");
        let cause =
            if slip == "session.json" { "is missing" } else { "would remove stray.jsonl, which" };
        assert!(run.stderr.contains(cause), "{run:?}");
    }
    assert_eq!(desk.files(""), before);
    desk.run(&format!("sessions cleanup --store {STORE}")).shows("Nothing to remove");
}

#[cfg(unix)]
#[test]
fn another_users_store_is_read_but_not_changed() {
    let desk = aged(&[("old", 40)]);
    if std::os::unix::fs::chown(desk.path(STORE), Some(65_533), None).is_err() {
        return turnkeep_testkit::skip::because("only root can give a file away");
    }
    desk.run("sessions cleanup --dry-run").shows("would remove 1 of 1");
    desk.run("sessions cleanup").fails_with("run this as its owner");
    desk.run("doctor --fix").fails_with("run this as its owner");
    assert_eq!(left(&desk), "old");
}

#[test]
fn main_alone_is_the_main_session_whatever_that_is_called() {
    let desk = aged(&[("home", 40), ("old", 40)]);
    desk.write(CONFIG, "{ session: { mainKey: 'Home', maintenance: { pruneAfter: 30 } } }");
    assert_eq!(desk.run("status main --json").json()["key"], "agent:main:home");
    desk.run("sessions cleanup --active-key main").text();
    assert_eq!(left(&desk), "home");
}

#[test]
fn a_file_that_cannot_be_archived_is_named_and_the_rest_is_cleaned_up() {
    let desk = aged(&[]);
    let leaves_no_room_for_a_stamp = format!("{}.jsonl", "m".repeat(230));
    desk.write(beside_store(&leaves_no_room_for_a_stamp), "{}\n");
    let row = json!({"sessionId": "m", "sessionFile": leaves_no_room_for_a_stamp, "updatedAt": ago(40 * DAY)});
    desk.write(STORE, json!({"agent:main:old": row}).to_string());

    let run = desk.run("sessions cleanup");
    assert_eq!(run.status, Some(1));
    assert!(run.stderr.contains(&leaves_no_room_for_a_stamp), "{run:?}");
    assert!(run.stdout.contains("Removed 1 of 1 session and 1 file."), "{run:?}");
    assert!(desk.path(beside_store(&leaves_no_room_for_a_stamp)).exists());
    assert!(!desk.path(beside_store("stray.jsonl")).exists());
}

#[test]
fn with_no_config_a_cleanup_only_plans_until_it_is_enforced() {
    let desk = aged(&[("hook:old", 40), ("telegram:direct:1", 40)]);
    std::fs::remove_file(desk.path(CONFIG)).unwrap();
    let before = desk.files("");
    let run = desk.run("sessions cleanup");
    assert!(run.stdout.contains("automated sessions 30d, direct chats for ever"), "{run:?}");
    assert!(run.stdout.contains("Dry run") && run.stderr.contains("--enforce"), "{run:?}");
    assert_eq!(desk.files(""), before);

    desk.run("sessions cleanup --enforce").shows("Removed 1 of 2 sessions");
    assert_eq!(left(&desk), "telegram:direct:1");
}

#[test]
fn a_store_in_another_state_folder_is_cleaned_by_that_folders_config() {
    let desk = aged(&[("old", 40)]);
    let store = STORE.replace(".openclaw", "other");
    desk.write(&store, desk.read(STORE));
    let cleanup = || desk.run(&format!("sessions cleanup --json --store {store}"));
    let without: Value = serde_json::from_str(&cleanup().stdout).unwrap();
    assert_eq!(json!([without["dryRun"], without["limits"]["configPath"]]), json!([true, null]));

    desk.write("other/openclaw.json", "{ session: { maintenance: { pruneAfter: '90d' } } }");
    let with = cleanup().json();
    assert_eq!(json!([with["dryRun"], with["pruned"]]), json!([false, 0]));
    assert_eq!(with["limits"]["configPath"], json!(desk.path("other/openclaw.json")));
}

#[test]
fn a_salvage_names_the_rows_that_it_lost_and_keeps_a_cleanup_from_their_transcripts() {
    let desk = aged(&[("whole", 0), ("zapped", 0)]);
    let store = desk.read(STORE);
    desk.write(STORE, &store[..store.len() - 8]);
    let run = desk.run("doctor --fix");
    assert!(run.stdout.contains("could not save agent:main:zapped"), "{run:?}");

    let before = desk.files("");
    let run = desk.run("sessions cleanup --enforce");
    assert!(run.status == Some(1) && run.stderr.contains("was salvaged"), "{run:?}");
    assert_eq!(desk.files(""), before);
}
