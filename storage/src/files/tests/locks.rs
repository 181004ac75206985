use serde_json::{Value, json};

use super::*;

fn foreign_lock(pid: u32) -> String {
    json!({"pid": pid, "createdAt": jiff::Timestamp::now().to_string()}).to_string()
}

#[cfg(unix)]
#[test]
fn the_lock_names_its_owner_without_a_pid_and_goes_with_the_lease() {
    let host = Host::new();
    let lease = host.lease("main");
    block_on(host.files.lock_log(LockLog::new(&lease, LOG))).unwrap();

    let payload: serde_json::Map<String, Value> = serde_json::from_str(&host.text(LOCK)).unwrap();
    assert_eq!(payload.keys().collect::<Vec<_>>(), ["createdAt", "ownerPid"]);
    assert_eq!(payload["ownerPid"], std::process::id());
    host.release(lease);
    assert!(!host.path(LOCK).exists());
}

#[test]
fn a_living_writers_lock_makes_appends_busy_and_is_left_alone() {
    let host = Host::new().impatient();
    let payload = foreign_lock(std::process::id());
    host.put_file(LOCK, &payload);

    let lease = host.lease("main");
    assert!(matches!(host.append(&lease, None, "a\n"), Err(Error::Busy { .. })));
    host.release(lease);
    assert_eq!(host.text(LOCK), payload);
    assert_eq!(host.end(), None);
}

#[test]
fn two_keys_that_share_a_transcript_take_turns() {
    let host = Host::new().impatient();
    let (first, second) = (host.lease("cron:a"), host.lease("cron:a:run:1"));
    let end = host.append(&first, None, "a\n").unwrap();

    assert!(matches!(host.append(&second, Some(end), "b\n"), Err(Error::Busy { .. })));
    let unleased = block_on(host.files.remove(Remove::new(&host.agent, LOG)));
    assert!(matches!(unleased, Err(Error::Busy { .. })));
    host.release(first);
    host.append(&second, Some(end), "b\n").unwrap();
    assert_eq!(host.text(LOG), "a\nb\n");
}

#[test]
fn a_lock_left_by_an_earlier_process_with_our_pid_is_taken_at_once() {
    let host = Host::new().impatient();
    let created = jiff::Timestamp::now().to_string();
    host.put_file(LOCK, json!({"ownerPid": std::process::id(), "createdAt": created}).to_string());
    assert!(host.append(&host.lease("main"), None, "a\n").is_ok());
}

#[cfg(target_os = "linux")]
#[test]
fn a_foreign_lock_is_taken_from_a_recycled_pid_a_zombie_and_a_process_that_has_gone() {
    let is_taken = |payload: String| {
        let host = Host::new().impatient();
        host.put_file(LOCK, payload);
        host.append(&host.lease("main"), None, "a\n").is_ok()
    };
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let started: u64 = stat.split(' ').nth(21).unwrap().parse().unwrap();
    let started_at = |ticks| json!({"pid": std::process::id(), "starttime": ticks}).to_string();
    assert!(!is_taken(started_at(started)));
    assert!(is_taken(started_at(started + 1)));

    let mut child = std::process::Command::new("true").spawn().unwrap();
    eventually(|| is_taken(foreign_lock(child.id())));
    child.wait().unwrap();
    assert!(is_taken(foreign_lock(child.id())));
}

#[test]
fn a_held_lock_is_touched() {
    let host = Host::new();
    let lease = host.lease("main");
    host.append(&lease, None, "a\n").unwrap();
    host.backdate(LOCK, Duration::from_secs(3600));
    let age = || fs::metadata(host.path(LOCK)).unwrap().modified().unwrap().elapsed();
    eventually(|| age().unwrap_or_default() < Duration::from_secs(600));
}

#[test]
fn a_stalled_writer_gives_up_its_lock_while_one_that_signals_progress_keeps_it() {
    let hold_for = |max_hold| {
        let host = Host::new();
        let host = Host { settings: host.settings.with_max_hold(max_hold), ..host };
        let lease = host.lease("main");
        let end = host.append(&lease, None, "a\n").unwrap();
        (host, lease, end)
    };
    let (working, working_lease, _) = hold_for(Duration::from_secs(5));
    let (stalled, stalled_lease, end) = hold_for(Duration::from_millis(5500));
    let progress = working_lease.progress_handle();
    eventually(|| {
        progress.signal();
        !stalled.path(LOCK).exists()
    });
    assert!(working.path(LOCK).exists());

    stalled.append(&stalled_lease, Some(end), "b\n").unwrap();
    assert!(stalled.path(LOCK).exists());
}

#[test]
fn a_writer_whose_lock_was_taken_writes_nothing_once_the_log_has_moved_on() {
    let host = Host::new().impatient();
    let lease = host.lease("main");
    let end = host.append(&lease, None, "a\n").unwrap();

    let thief = host.rival();
    let thief = Host { settings: thief.settings.with_stale_after(Duration::ZERO), ..thief };
    let thiefs_lease = thief.lease("other");
    thief.append(&thiefs_lease, Some(end), "theirs\n").unwrap();
    assert!(matches!(host.append(&lease, Some(end), "ours\n"), Err(Error::Busy { .. })));

    thief.release(thiefs_lease);
    assert!(matches!(host.append(&lease, Some(end), "ours\n"), Err(Error::Conflict { .. })));
    assert_eq!(host.text(LOG), "a\ntheirs\n");
}

#[cfg(unix)]
#[test]
fn release_leaves_a_lock_that_has_become_anothers() {
    let host = Host::new();
    let lease = host.lease("main");
    host.append(&lease, None, "a\n").unwrap();
    let same_length = host.text(LOCK).replace("ownerPid", "otherPid");
    host.put_file(LOCK, &same_length);
    host.release(lease);
    assert_eq!(host.text(LOCK), same_length);
}

#[test]
fn only_abandoned_transcript_locks_count_as_stale() {
    let host = Host::new();
    let lease = host.lease("main");
    host.append(&lease, None, "a\n").unwrap();
    for name in ["old.jsonl.lock", "Cargo.lock"] {
        host.put_file(name, "");
        host.backdate(name, Duration::from_secs(60));
    }
    let stale = [host.path("old.jsonl.lock")];

    assert_eq!(block_on(host.files.stale_locks(&host.agent, host.settings)).unwrap(), stale);
    assert_eq!(block_on(host.files.remove_stale_locks(&host.agent, host.settings)).unwrap(), stale);
    assert!(!stale[0].exists() && host.path(LOCK).exists());
}
