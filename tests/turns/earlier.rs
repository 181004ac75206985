//! The host's search of a key's earlier sessions.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use turnkeep::context::SearchHit;
use turnkeep::{Inbound, Memory, Reader, SessionKey};

use crate::harness::*;

/// More sessions than a row has room for.
const MANY: usize = 20;

fn reader(host: &Host, key: &SessionKey) -> Reader {
    let reader = block_on(host.sessions.reader(key)).unwrap().unwrap();
    block_on(reader.with_earlier_sessions()).unwrap()
}

fn herons(reader: &Reader) -> Vec<SearchHit> {
    block_on(reader.search("heron", 100)).unwrap()
}

fn excerpts(reader: &Reader) -> Vec<String> {
    let mut found: Vec<_> = herons(reader).iter().map(|hit| hit.excerpt().to_owned()).collect();
    found.sort();
    found
}

/// Says one thing in each of `count` sessions, resets the last too, and returns the key and the
/// things.
fn talk(host: &Host, inbound: &Inbound, name: &str, count: usize) -> (SessionKey, Vec<String>) {
    let key = block_on(host.sessions.route(inbound)).unwrap();
    let said: Vec<_> = (0..count).map(|number| format!("{name} saw heron {number:02}")).collect();
    for text in &said {
        host.say_as(inbound, text);
        block_on(host.sessions.reset(&key)).unwrap();
    }
    (key, said)
}

fn edit_store(host: &Host, edit: impl FnOnce(&mut Value)) {
    let path = host.folder().join("sessions.json");
    let mut store = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut store);
    fs::write(path, store.to_string()).unwrap();
}

#[test]
fn every_earlier_session_is_searched_and_read_but_only_on_request() {
    for is_in_memory in [false, true] {
        let mut host = Host::new("{}");
        if is_in_memory {
            host.restart_on(Memory::new());
        }
        host.say("An old heron");
        let first = host.begin().session_id().clone();
        let (key, said) = talk(&host, &sender(), "Bob", 2 * MANY);
        host.wait(Duration::from_secs(90 * 86_400));
        host.say("A new heron");

        let present = block_on(host.sessions.reader(&key)).unwrap().unwrap();
        assert_eq!(excerpts(&present), ["A new heron"]);
        let all = reader(&host, &key);
        assert_eq!(excerpts(&all)[2..], said);
        let [old, new] =
            ["old", "new"].map(|word| block_on(all.search(word, 1)).unwrap().remove(0));
        assert_eq!((old.earlier_session(), new.earlier_session()), (Some(first.as_str()), None));
        let entry = block_on(all.entry(old.entry_id())).unwrap().unwrap();
        assert_eq!(entry.message().unwrap().text(), "An old heron");
        assert!(block_on(present.entry(old.entry_id())).unwrap().is_none());
    }
}

#[test]
fn what_successors_replaced_or_copied_before_a_reset_is_found_once() {
    let config = "{ agents: { defaults: { compaction: { truncateAfterCompaction: true } } } }";
    let host = Host::new(config).window(8_192);
    let mut successors = 0;
    for number in 0..12 {
        successors += host.say(&format!("heron {}", prose(number, 1_000))).1.compactions().len();
    }
    assert!(successors > 0);
    let before = herons(&block_on(host.sessions.reader(&sender_key())).unwrap().unwrap());
    block_on(host.sessions.reset(&sender_key())).unwrap();

    let after = herons(&reader(&host, &sender_key()));
    assert_eq!(after.len(), before.len());
    assert_eq!(after.iter().filter(|hit| hit.role_name() == "user").count(), 12);
}

#[test]
fn senders_whose_ids_fold_to_one_key_and_threads_find_only_their_own() {
    let host = Host::new("{}");
    let inbounds = [
        Inbound::direct("irc", "Bob"),
        Inbound::direct("irc", "bob"),
        Inbound::direct("irc", "eve").with_thread("1"),
        Inbound::direct("irc", "eve"),
    ];
    let talks = inbounds.iter().zip(["Bob", "bob", "thread", "eve"]);
    let talks: Vec<_> = talks.map(|(inbound, name)| talk(&host, inbound, name, MANY)).collect();
    for (key, said) in talks {
        assert_eq!(excerpts(&reader(&host, &key)), said);
    }
}

#[test]
fn whoever_takes_over_a_key_finds_nothing_of_its_last_holder() {
    for config in ["{}", "{ session: { dmScope: 'main' } }"] {
        let host = Host::new(config);
        let (key, _) = talk(&host, &Inbound::direct("irc", "Bob"), "Bob", MANY);
        edit_store(&host, |store| *store = json!({}));
        let (same_key, said) = talk(&host, &Inbound::direct("irc", "bob"), "bob", MANY);
        assert_eq!(same_key, key);
        assert_eq!(excerpts(&reader(&host, &key)), said);
    }
}

#[test]
fn erased_sessions_are_not_found_even_by_a_reader_from_before() {
    let host = Host::new("{}");
    let (key, said) = talk(&host, &sender(), "Bob", MANY);
    let before = reader(&host, &key);
    assert_eq!(excerpts(&before), said);
    block_on(host.sessions.erase(&key)).unwrap();
    host.say("Hello again");
    assert_eq!((herons(&before), herons(&reader(&host, &key))), (vec![], vec![]));
}

#[test]
fn a_file_counts_by_its_header_and_a_reset_entry_is_passed() {
    let host = Host::new("{}");
    host.say("Hello");
    let write = |name: &str, id: &str| {
        let said = |entry: &str, parent: Option<&str>| {
            let message = json!({ "role": "user", "content": format!("heron {entry}") });
            json!({ "type": "message", "id": entry, "parentId": parent, "message": message })
        };
        let lines = [
            json!({ "type": "session", "version": 3, "id": id }),
            said(&format!("{id}-a"), None),
            json!({ "type": "reset", "id": "r", "parentId": format!("{id}-a") }),
            said(&format!("{id}-b"), Some("r")),
        ];
        let path = host.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, lines.map(|line| format!("{line}\n")).concat()).unwrap();
    };
    let archive = |name| format!("{name}.jsonl.reset.2026-01-01T00-00-00.000Z");
    write("live.jsonl", "live");
    write(&archive("old"), "old");
    write(&archive("sub/named"), "nested");
    write(&archive("old-topic-7"), "old-topic-7");
    write(&archive("displaced"), "displaced");
    fs::write(host.folder().join(archive("junk")), "heron\n").unwrap();
    edit_store(&host, |store| {
        store[sender_key().as_str()] = json!({
            "sessionId": "live",
            "usageFamilySessionIds": ["junk", "old", "nested", "live"],
            "turnkeepEarlierFiles": ["sub/named.jsonl", "displaced.jsonl"],
        });
    });
    let expected = ["live-a", "live-b", "nested-a", "nested-b", "old-a", "old-b"];
    let expected = expected.map(|entry| format!("heron {entry}"));
    assert_eq!(excerpts(&reader(&host, &sender_key())), expected);
}
