//! The pieces of work that the sweep strikes. All but the compaction run on `Config::default()`.

use std::fs;
use std::time::Duration;

use futures_lite::future::block_on;
use serde_json::json;
use turnkeep::context::Replacements;
use turnkeep::session_store::Pass;
use turnkeep::{AgentId, Clock, EntryId, Inbound, Message, SessionKey, Turn};

use crate::host::{
    Host, MAIN, WITH_SUCCESSORS, configure, first_word, padded, request, sessions_folder,
};
use crate::sweep::sweep;

const STALE_KEYS: [&str; 2] = ["agent:main:hook:one", "agent:main:hook:two"];

fn two_turns(host: &Host) {
    assert!(host.turn(MAIN, "first") && host.turn(MAIN, "second"));
}

fn id_of(turn: &Turn, word: &str) -> EntryId {
    let item = turn.branch().items().iter().find(|item| first_word(item.message()) == word);
    item.unwrap().entry_id().unwrap().clone()
}

/// A session in version 1 of the format, whose entries have no ids.
pub(crate) fn write_old_format(host: &Host, texts: impl Iterator<Item = String>) {
    let (folder, time) = (sessions_folder(&host.place), "2099-12-31T00:00:00.000Z");
    let mut lines =
        format!("{}\n", json!({"type": "session", "id": "old", "timestamp": time, "cwd": "/"}));
    for (text, role) in texts.zip(["user", "assistant"].into_iter().cycle()) {
        host.note("appended", MAIN, text.split(' ').next().unwrap());
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        lines +=
            &format!("{}\n", json!({"type": "message", "timestamp": time, "message": message}));
    }
    host.note("finished", MAIN, "");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("old.jsonl"), lines).unwrap();
    let store = json!({MAIN: {"sessionId": "old", "updatedAt": 4_102_480_000_000_u64}});
    fs::write(folder.join("sessions.json"), store.to_string()).unwrap();
}

#[test]
fn the_first_turn_in_an_empty_folder() {
    sweep(|_| {}, |host| _ = host.turn(MAIN, "first") || host.turn(MAIN, "again"));
}

#[test]
fn a_turn() {
    sweep(two_turns, |host| {
        host.turn(MAIN, "third");
        // This one shows that the same process can go on, whichever step of the last one failed.
        let mut turn = host.begin(MAIN);
        host.append(&mut turn, Message::user("later"));
        host.finish(turn);
    });
}

#[test]
fn a_reset() {
    sweep(two_turns, |host| {
        host.note("ending", MAIN, "");
        host.insist(async || host.sessions.reset(&SessionKey::new(MAIN)).await);
        host.note("ended", MAIN, "");
        host.turn(MAIN, "fresh");
    });
}

#[test]
fn a_compaction_with_a_successor() {
    let prepare = |host: &Host| {
        configure(&host.place, WITH_SUCCESSORS);
        two_turns(&Host::at(&host.place));
    };
    sweep(prepare, |host| {
        let mut turn = host.begin(MAIN);
        let first_session = turn.session_id().clone();
        host.exchange(&mut turn, "third");
        let report = block_on(turn.compact(&request(), None));
        if report.is_ok_and(|report| report.unwrap().successor().is_some()) {
            assert_ne!(*turn.session_id(), first_session);
        }
        host.append(&mut turn, Message::user("later"));
        host.finish(turn);
    });
}

#[test]
fn a_migration() {
    sweep(
        |host| write_old_format(host, (0..4).map(|index| padded(&format!("old-{index}")))),
        |host| _ = host.turn(MAIN, "new"),
    );
}

#[test]
fn a_rewrite() {
    let prepare = |host: &Host| {
        two_turns(host);
        let mut turn = host.begin(MAIN);
        block_on(turn.exclude(&id_of(&turn, "second-asked"))).unwrap();
        host.note("excluded", MAIN, "second-asked");
        assert!(host.finish(turn));
    };
    sweep(prepare, |host| {
        let mut turn = host.begin(MAIN);
        let shorter =
            (id_of(&turn, "first-answered"), Message::assistant("first-answered briefly"));
        if let Ok(rewrite) = block_on(turn.rewrite(Replacements::new([shorter]))) {
            assert!(rewrite.is_changed());
        }
        host.append(&mut turn, Message::user("later"));
        if !host.finish(turn) {
            host.turn(MAIN, "again");
        }
    });
}

#[test]
fn a_fork() {
    let prepare = |host: &Host| {
        for topic in ["first", "second"] {
            host.chat(&Inbound::direct("slack", "u1"), topic);
        }
    };
    sweep(prepare, |host| {
        let chat = Inbound::direct("slack", "u1");
        let inbound = chat.clone().with_thread("7");
        let [key, parent] =
            [&inbound, &chat].map(|each| block_on(host.sessions.route(each)).unwrap());
        host.note("forking", key.as_str(), parent.as_str());
        let mut turn = host.insist(async || host.sessions.begin(&inbound).await);
        host.exchange(&mut turn, "aside");
        host.finish(turn);
    });
}

#[test]
fn a_cleanup() {
    let prepare = |host: &Host| {
        two_turns(host);
        host.clock.set(host.clock.now() - Duration::from_hours(24 * 40));
        // As old as the hooks, but a person's, so its row and its messages must stay.
        host.chat(&Inbound::direct("slack", "u1"), "idle");
        assert!(STALE_KEYS.iter().all(|key| host.turn(key, &key[16..])));
        fs::write(sessions_folder(&host.place).join("orphan.jsonl"), "{\"stray\":1}\n").unwrap();
        host.note("orphaned", MAIN, "stray");
        STALE_KEYS.iter().for_each(|key| host.note("expiring", key, ""));
    };
    sweep(prepare, |host| {
        let pass = Pass::cleanup().enforcing();
        host.insist(async || match host.sessions.clean_up(&AgentId::default(), &pass).await {
            Ok(report) if report.setbacks().is_empty() => Ok(()),
            unfinished => Err(unfinished),
        });
        host.note("cleaned", MAIN, "");
        assert_eq!(host.row_count(), 2);
        let is_there = |name| sessions_folder(&host.place).join(name).exists();
        assert!(!is_there("orphan.jsonl") || is_there("orphan.jsonl.lock"));
    });
}

#[test]
fn a_repair() {
    let prepare = |host: &Host| {
        two_turns(host);
        let path =
            block_on(host.sessions.reader(&SessionKey::new(MAIN))).unwrap().unwrap().transcript();
        fs::write(&path, fs::read_to_string(&path).unwrap() + "not json\n").unwrap();
    };
    sweep(prepare, |host| {
        _ = host.insist(async || host.sessions.repair(&SessionKey::new(MAIN)).await)
    });
}
