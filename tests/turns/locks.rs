use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;
use turnkeep::storage::Error::{Busy, Conflict, LeaseLost};
use turnkeep::{Error, Message};

use crate::folder::*;
use crate::harness::*;

/// Gives the transcript's path too.
fn impatient_host() -> (Host, String) {
    let host = Host::new("{session: {writeLock: {acquireTimeoutMs: 100}}}");
    let path = host.say("Hello").1.transcript().to_owned();
    (host, path)
}

/// Locks as another program does. This process stands in for it.
fn lock_as_another_program(transcript: &str) -> String {
    let lock = format!("{transcript}.lock");
    let payload =
        json!({"pid": std::process::id(), "createdAt": jiff::Timestamp::now().to_string()});
    fs::write(&lock, payload.to_string()).unwrap();
    lock
}

#[test]
fn a_session_that_another_process_is_using_is_busy_until_that_lets_go() {
    let (host, _) = impatient_host();
    let other = block_on(host.replica().begin(&sender())).unwrap();
    assert!(matches!(block_on(host.sessions.begin(&sender())), Err(Error::Storage(Busy { .. }))));
    block_on(other.finish()).unwrap();
    assert_eq!(texts(&host.say("Again").0).len(), 3);
}

#[test]
fn replicas_that_take_turns_see_each_others_messages() {
    let (mut host, _) = impatient_host();
    let mut other = host.replica();
    for turns in 1..5 {
        assert_eq!(texts(&host.say("Again").0).len(), 2 * turns + 1);
        std::mem::swap(&mut host.sessions, &mut other);
    }
}

#[test]
fn a_living_writers_lock_holds_off_turns_and_resets_but_not_readers() {
    let (host, path) = impatient_host();
    let (session, lock) =
        (stored_row(&host, &sender_key()).session_id(), lock_as_another_program(&path));
    for text in ["Again", "/new"] {
        let begun = block_on(host.sessions.begin(&sender().with_text(text)));
        assert!(matches!(begun, Err(Error::Storage(Busy { .. }))), "{text}");
    }
    assert_eq!(stored_row(&host, &sender_key()).session_id(), session);
    assert_eq!(host.history(&sender_key()), ["Hello", "Noted."]);
    assert!(fs::exists(lock).unwrap());
}

#[test]
fn a_lock_left_by_a_dead_process_with_our_own_id_is_taken_at_once() {
    let (host, path) = impatient_host();
    let (pid, now) = (std::process::id(), jiff::Timestamp::now().to_string());
    let mut payloads = vec![
        json!({"ownerPid": pid, "createdAt": now}),
        json!({"pid": pid, "createdAt": "2020-01-01T00:00:00Z"}),
    ];
    if cfg!(target_os = "linux") {
        payloads.push(json!({"pid": pid, "createdAt": now, "starttime": 1}));
    }
    for payload in payloads {
        fs::write(format!("{path}.lock"), payload.to_string()).unwrap();
        host.say("Again");
        assert_eq!(count_files(&host, ".lock"), 0);
    }
}

#[test]
fn a_turn_whose_lock_was_taken_writes_nothing_until_it_has_read_what_was_added() {
    let (host, path) = impatient_host();
    let mut turn = host.begin();
    fs::remove_file(format!("{path}.lock")).unwrap();
    let lock = lock_as_another_program(&path);
    let theirs = line("theirs", turn.branch().leaf().map(|id| id.as_str()));
    let mut append = || block_on(turn.append(Message::user("Ours")));
    assert!(matches!(append(), Err(Error::Storage(Busy { .. }))));
    add_to(&path, &format!("{theirs}\n"));
    fs::remove_file(lock).unwrap();

    append().unwrap();
    assert_eq!(host.history(&sender_key()), ["Hello", "Noted.", "theirs", "Ours"]);
}

#[test]
fn an_append_after_one_that_the_turn_has_not_seen_is_a_conflict() {
    let (host, path) = impatient_host();
    let mut turn = host.begin();
    add_to(&path, &(line("theirs", turn.branch().leaf().map(|id| id.as_str())) + "\n"));
    let refused = block_on(turn.append(Message::user("Ours")));
    assert!(matches!(refused, Err(Error::Storage(Conflict { .. }))));
    assert_eq!(host.history(&sender_key()), ["Hello", "Noted.", "theirs"]);
}

#[test]
fn a_turn_that_has_been_superseded_cannot_write() {
    let (host, path) = impatient_host();
    let mut stalled = host.begin();
    fs::remove_dir_all(host.folder().join(".sessions.json.locks")).unwrap();
    fs::remove_file(format!("{path}.lock")).unwrap();
    let mut next = block_on(host.replica().begin(&sender())).unwrap();
    block_on(next.append(Message::user("Next"))).unwrap();
    block_on(next.finish()).unwrap();

    let refused = block_on(stalled.append(Message::assistant("Late")));
    assert!(matches!(refused, Err(Error::Storage(LeaseLost { .. }))));
    assert!(matches!(block_on(stalled.finish()), Err(Error::Storage(LeaseLost { .. }))));
    assert_eq!(host.history(&sender_key()), ["Hello", "Noted.", "Next"]);
}

#[test]
fn a_silent_turn_gives_up_its_lock_and_one_that_signals_progress_keeps_it() {
    let host = Host::new("{session: {writeLock: {maxHoldMs: 5000}}}");
    let working = block_on(host.sessions.begin_key(&turnkeep::SessionKey::new("hook:1"))).unwrap();
    let mut silent = host.begin();
    let [kept, given_up] = [&working, &silent].map(|turn| turn.reader().transcript() + ".lock");

    let (progress, give_up_at) = (working.progress_handle(), Instant::now() + MINUTE);
    while fs::exists(&given_up).unwrap() {
        assert!(Instant::now() < give_up_at, "the lock was never given up");
        progress.signal();
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(fs::exists(kept).unwrap());
    block_on(silent.append(Message::user("Still here"))).unwrap();
    assert!(fs::exists(given_up).unwrap());
}
