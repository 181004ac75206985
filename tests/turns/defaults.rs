//! What is kept and what is removed when the host has set nothing, and what each setting then reaches.

use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::json;
use turnkeep::session_store::ResetReason::{Daily, Idle, Trigger};
use turnkeep::session_store::{ArchiveReason, Pass, archive_name};
use turnkeep::storage::{Backend, LeaseRequest};
use turnkeep::{AgentId, Clock, Config, Files, Inbound, SessionKey, Start};

use crate::folder::*;
use crate::harness::*;

fn hook(name: impl ToString) -> SessionKey {
    SessionKey::hook(&AgentId::default(), &name.to_string())
}

fn limited(maintenance: &str) -> Host {
    Host::new(&format!("{{session: {{maintenance: {maintenance}}}}}"))
}

fn remembers(host: &Host, text: &str) -> bool {
    texts(&host.say("What was it?").0).iter().any(|said| said == text)
}

/// Adds rows that were last used `age_ms` ago.
fn add_rows(host: &Host, keys: impl Iterator<Item = String>, age_ms: u128) {
    let time = host.clock.now().duration_since(UNIX_EPOCH).unwrap().as_millis() - age_ms;
    edit_store(host, |store| keys.for_each(|key| store[key] = json!({"updatedAt": time})));
}

#[test]
fn people_keep_their_chats_and_archives_while_automated_sessions_expire() {
    let host = Host::new("{}");
    host.say("first secret");
    host.say("/new second secret");
    let odd_names = [("hook", "1"), ("cron", "a:run:b"), ("irc", "heartbeat"), ("subagent", "2")];
    let people = odd_names.map(|(channel, peer)| Inbound::direct(channel, peer));
    people.iter().for_each(|person| drop(host.say_as(person, "Hello")));
    host.say_under(&SessionKey::new("web:42"), "the host's own key");
    host.say_under(&hook(1), "a push");

    host.wait(31 * DAY);
    assert_eq!((stored_keys(&host).len(), count_files(&host, ".deleted.")), (7, 1));
    (0..3).for_each(|_| drop(host.wait(31 * DAY)));
    let mut records = files_with(&host, "lineage/");
    // That one only says when the store was last in use, which a wrong clock is checked against.
    records.retain(|name| !name.contains("/in-use-"));
    assert_eq!((files_with(&host, "a push"), records), (vec![], vec![]));
    assert_eq!((stored_keys(&host).len(), files_with(&host, "first secret").len()), (7, 1));
    assert!(remembers(&host, "second secret"));
}

#[test]
fn prune_after_archives_a_chat_and_only_a_retention_deletes_that() {
    for (maintenance, archives) in
        [("{pruneAfter: '30d'}", 1), ("{pruneAfter: '30d', resetArchiveRetention: '1d'}", 0)]
    {
        let host = limited(maintenance);
        host.say("secret");
        host.wait(31 * DAY);
        host.wait(29 * DAY);
        assert_eq!((stored_keys(&host).len(), count_files(&host, ".deleted.")), (1, 1));
        host.wait(2 * DAY);
        assert_eq!(files_with(&host, "secret").len(), archives, "{maintenance}");
    }
}

#[test]
fn prune_after_false_keeps_automated_sessions_too() {
    let host = limited("{pruneAfter: false, maxDiskBytes: false}");
    host.say_under(&hook(1), "a push");
    host.wait(200 * DAY);
    assert!(stored_keys(&host).contains(&"hook:1".to_owned()));
}

#[test]
fn openclaws_defaults_share_reset_and_remove() {
    let mut host = Host::new("{}");
    host.reconfigure(Config::openclaw());
    host.say("secret");
    assert!(host.say_as(&Inbound::direct("irc", "bob"), "Hello").1.is_second_sender());
    host.clock.advance(DAY);
    assert_eq!(host.say("Morning").1.started(), Start::RolledOver(Daily));
    (0..2).for_each(|_| drop(host.wait(31 * DAY)));
    assert_eq!((files_with(&host, "secret"), files_with(&host, "Morning")), (vec![], vec![]));
}

#[test]
fn neither_threads_nor_hooks_push_a_chat_out_of_the_store() {
    for (maintenance, hooks_left) in [("{}", 500), ("{maxEntries: 500}", 499)] {
        let host = limited(maintenance);
        host.say("secret");
        host.clock.advance(HOUR);
        add_rows(&host, (0..600).map(|id| format!("agent:main:slack:channel:c1:thread:{id}")), 0);
        add_rows(&host, (0..600).map(|id| hook(id).to_string()), 0);
        host.wait(MINUTE);

        let count = |part| stored_keys(&host).iter().filter(|key| key.contains(part)).count();
        assert_eq!((count("thread:"), count("hook:")), (600, hooks_left), "{maintenance}");
        assert!(remembers(&host, "secret"));
    }
}

#[test]
fn sessions_in_use_take_no_place_under_the_cap() {
    let host = limited("{maxEntries: 2}");
    host.say("secret");
    let others = ["a", "b", "c"].map(|peer| Inbound::direct("irc", peer));
    let _turns = others.each_ref().map(|other| block_on(host.sessions.begin(other)).unwrap());
    assert!(host.wait(MINUTE).maintenance().is_empty());
}

#[test]
fn a_turn_leaves_maintenance_to_the_pass_under_way_and_a_later_turn_makes_up_for_it() {
    let host = Host::new("{}");
    host.say_under(&hook(1), "a push");
    let (files, agent) = (Files::open(host.state.path()).unwrap(), AgentId::default());
    let gate = SessionKey::new("turnkeep:maintenance");
    let pass = block_on(files.lease(LeaseRequest::new(&agent, &gate, Default::default()))).unwrap();

    let report = host.wait(31 * DAY);
    assert!(report.maintenance().is_empty() && report.setbacks().is_empty());
    block_on(files.release(pass)).unwrap();
    assert_eq!(host.say("Hello").1.maintenance().len(), 1);
}

#[test]
fn a_time_that_cannot_be_right_evicts_nothing_and_one_stored_as_text_is_read() {
    let host = limited("{pruneAfter: '30d', maxEntries: 1}");
    write_store(
        &host,
        json!({
            "agent:main:seconds": {"updatedAt": 1_781_524_000},
            "agent:main:zero": {"updatedAt": 0},
            "agent:main:micros": {"updatedAt": 1_781_524_000_000_000_u64},
            "agent:main:recent": {"updatedAt": "1781524000000", "totalTokens": " 1200"},
            "agent:main:old": {"updatedAt": "1771524000000"},
        }),
    );
    host.wait(MINUTE);
    assert_eq!(stored_keys(&host), ["micros", "recent", "seconds", "zero", "irc:group:lobby"]);
    let [seconds, recent] =
        ["seconds", "recent"].map(|key| stored_row(&host, &SessionKey::new(key)));
    assert_eq!((seconds.updated_at(), recent.total_tokens()), (recent.updated_at(), Some(1200)));
}

#[test]
fn after_the_clock_jumps_a_year_ahead_ages_count_from_the_jump() {
    let host = limited("{pruneAfter: '30d', resetArchiveRetention: '30d'}");
    host.say("archived secret");
    host.say("/new live secret");
    host.wait(MINUTE);
    for (step, files_left) in
        [(365 * DAY, 2), (MINUTE, 2), (15 * DAY, 2), (14 * DAY, 2), (2 * DAY, 1)]
    {
        host.wait(step);
        assert_eq!(files_with(&host, "secret").len(), files_left, "{step:?}");
    }
    assert_eq!(stored_keys(&host), ["irc:group:lobby"]);
}

#[test]
fn steady_use_is_not_taken_for_a_jump_of_the_clock() {
    let host = limited("{pruneAfter: '365d'}");
    host.say("Hello");
    (0..12).for_each(|_| drop(host.wait(31 * DAY)));
    assert_eq!(stored_keys(&host), ["irc:group:lobby"]);
}

#[test]
fn the_disk_budget_spares_the_transcripts_of_a_store_that_has_just_been_lost() {
    let host = limited("{maxDiskBytes: '10kb'}");
    host.say_as(&Inbound::group("irc", "crew"), &prose(0, 5000));
    fs::remove_file(store_path(&host)).unwrap();
    host.wait(MINUTE);
    assert_eq!(files_with(&host, "topic0").len(), 1);
}

#[test]
fn a_transcript_that_could_not_be_archived_is_archived_by_the_next_pass() {
    let host = limited("{pruneAfter: '30d'}");
    let (_, report) = host.say("secret");
    host.clock.advance(31 * DAY);
    let in_the_way = archive_name(report.transcript(), ArchiveReason::Deleted, host.clock.now());
    fs::create_dir_all(format!("{in_the_way}/folder")).unwrap();
    let cleanup = block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    assert_eq!((cleanup.setbacks().len(), count_files(&host, ".deleted.")), (1, 0));

    host.wait(MINUTE);
    assert_eq!((files_with(&host, "secret").len(), count_files(&host, ".deleted.")), (1, 1));
}

#[test]
fn a_cleanup_refuses_a_folder_whose_store_is_missing() {
    let host = Host::new("{}");
    host.say("secret");
    fs::remove_file(store_path(&host)).unwrap();
    let error =
        block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap_err();
    assert!(error.to_string().contains("sessions.json is missing"), "{error}");
}

#[test]
fn only_a_rule_that_is_given_ends_a_session_by_time() {
    for (session, start) in [
        ("{}", Start::Continued),
        ("{reset: {mode: 'none', idleMinutes: 5}}", Start::Continued),
        ("{resetByType: {group: {mode: 'daily'}}}", Start::Continued),
        ("{reset: {idleMinutes: 5}, resetByType: {direct: {mode: 'none'}}}", Start::Continued),
        (
            "{reset: {mode: 'none'}, resetByType: {direct: {idleMinutes: 5}}}",
            Start::RolledOver(Idle),
        ),
        ("{reset: {atHour: 5}}", Start::RolledOver(Daily)),
    ] {
        let host = Host::new(&format!("{{session: {session}}}"));
        host.say("Hello");
        host.clock.advance(2 * DAY);
        assert_eq!(host.say("Again").1.started(), start, "{session}");
    }
}

#[test]
fn pins_outlive_timed_resets_and_stay_in_view_but_end_with_a_command() {
    let mut host = Host::new("{session: {reset: {mode: 'daily'}}}");
    let mut turn = host.begin();
    block_on(turn.pin("Allergic to penicillin.", &host.request)).unwrap();
    block_on(turn.finish()).unwrap();
    for _ in 0..2 {
        host.restart();
        host.clock.advance(DAY);
        let (prompt, report) = host.say("Morning");
        assert_eq!(report.started(), Start::RolledOver(Daily));
        assert_eq!(texts(&prompt).concat().matches("penicillin").count(), 1);
        assert_eq!(host.begin().pins(), ["Allergic to penicillin."]);
    }
    host.say("/new Afresh");
    assert_eq!(host.begin().pins(), [""; 0]);
}

#[test]
fn a_trigger_may_name_a_bot_or_end_its_line() {
    let host = Host::new("{}");
    host.say("Hello");
    for text in
        ["/new@garden_bot Peas", "/new\nPeas", "/RESET@Garden_Bot\r\n Peas", "/new\u{a0}Peas"]
    {
        let (prompt, report) = host.say(text);
        assert_eq!(
            (texts(&prompt), report.started()),
            (vec!["Peas".into()], Start::RolledOver(Trigger))
        );
    }
    for text in ["/new@", "/reset@garden_bot soft", "/reset\nsoft"] {
        assert_eq!(host.say(text).1.started(), Start::Continued, "{text}");
    }
    assert_eq!(texts(&host.say_as(&sender().with_thread("7"), "/new Beans").0), ["Beans"]);
}

#[test]
fn a_row_stops_growing_and_all_that_it_forgets_can_still_be_found_and_erased() {
    let host = Host::new("{agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}");
    (0..20).for_each(|number| drop(host.say(&format!("/new secret {number}"))));
    let grow = |rounds: std::ops::Range<usize>| {
        for number in rounds {
            host.say(&prose(number, 400));
            block_on(host.sessions.compact(&sender_key(), &host.request, None)).unwrap().unwrap();
        }
        stored_row(&host, &sender_key()).to_json().len()
    };
    let (early, late) = (grow(0..27), grow(27..54));
    assert!(late < early + 200, "{early} bytes grew to {late}");

    let cleanup = block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    assert!(cleanup.plan().is_empty());
    let reader = block_on(host.sessions.reader(&sender_key())).unwrap().unwrap();
    assert_eq!(block_on(reader.search("topic0", 1)).unwrap().len(), 1);

    host.say("/new Afresh");
    assert_eq!(count_files(&host, ".reset."), 20 + 54);
    block_on(host.sessions.erase(&sender_key())).unwrap();
    assert_eq!((host.files(), files_with(&host, "lineage/")), (vec![], vec![]));
}
