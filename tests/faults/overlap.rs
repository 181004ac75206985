//! Processes that maintain one folder at the same time.

use std::collections::BTreeSet;
use std::path::Path;
use std::pin::pin;
use std::process::Child;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{fs, thread};

use futures_lite::future::{block_on, poll_once};
use serde_json::{Map, json};
use turnkeep::session_store::Pass;
use turnkeep::storage::Backend;
use turnkeep::{AgentId, Clock, Files, SessionKey};

use crate::audit::{Claims, Loss, history};
use crate::child::{self, assert_passed};
use crate::host::{Host, configure, sessions_folder, state_folder, trace_file};

const RIVALS: usize = 2;
/// Only ends a test that hangs. It is shorter than the wait for a lease, after which a turn that did
/// wait for a pass would give that up and end.
const PATIENCE: Duration = Duration::from_secs(45);

#[test]
fn processes_that_clean_up_at_once_under_the_default_settings_remove_what_one_would() {
    overlap(None, 540);
}

#[test]
fn processes_that_clean_up_at_once_under_a_disk_budget_remove_what_one_would() {
    overlap(Some(r#"{ session: { maintenance: { maxDiskBytes: "100kb" } } }"#), 60);
}

/// Stalls a pass while it holds the rows that it is about to remove. Other processes then take a turn,
/// which has a pass due, and begin a cleanup.
fn overlap(settings: Option<&str>, hooks: usize) {
    let (agent, pass) = (AgentId::default(), Pass::cleanup());
    if let Some(place) = child::place() {
        let (host, me) = (Host::at(&place), std::process::id());
        assert!(host.turn(&format!("agent:main:desk:{me}"), "meanwhile"));
        block_on(host.sessions.clean_up(&agent, &pass)).unwrap();
        return;
    }
    let place = child::new_place();
    let place = place.path();
    settings.into_iter().for_each(|settings| configure(place, settings));
    let (host, files) = (Host::at(place), Files::open(state_folder(place)).unwrap());
    let mut owed = write_hooks(&host, hooks);
    let alone = block_on(host.sessions.plan_clean_up(&agent, &pass)).unwrap();
    let doomed: BTreeSet<_> = alone.plan().rows().iter().map(|row| row.key().clone()).collect();
    owed.retain(|key| !doomed.contains(key));
    assert!(doomed.len() > 10 && owed.len() > 10, "the limits do not divide the store");

    // A pass makes no further call on the backend while nobody polls it.
    let mut stalled = pin!(host.sessions.clean_up(&agent, &pass));
    while block_on(files.leased(&agent)).unwrap().len() < doomed.len() / 2 {
        assert!(block_on(poll_once(&mut stalled)).is_none(), "the pass was never seen at work");
    }
    let mut rivals = [(); RIVALS].map(|()| child::command(place).spawn().unwrap());
    let have_talked = wait_for_turns(place, &mut rivals);
    block_on(stalled).unwrap();
    rivals.map(|rival| rival.wait_with_output().unwrap()).iter().for_each(assert_passed);
    assert!(have_talked, "a turn waited for another process's pass");

    let rows = block_on(host.sessions.rows(&agent)).unwrap().into_iter();
    let left = rows.map(|(key, _)| key).filter(|key| key.rest().starts_with("hook:"));
    let left: BTreeSet<_> = left.collect();
    let counts = format!("{} rows are left, and one pass leaves {}", left.len(), owed.len());
    assert!(left == owed, "passes together did not remove what one would: {counts}");
    for key in owed {
        assert_eq!(history(place, &host.sessions, key.as_str()).unwrap(), ["fired"], "{key}");
    }
    Claims::of(place).check(place, Loss::Process).unwrap();
}

/// Writes sessions of one message, each older than the last, and returns their keys.
fn write_hooks(host: &Host, count: usize) -> BTreeSet<SessionKey> {
    let (folder, time) = (sessions_folder(&host.place), "2099-12-31T00:00:00.000Z");
    let now = host.clock.now().duration_since(UNIX_EPOCH).unwrap().as_millis() as usize;
    fs::create_dir_all(&folder).unwrap();
    let mut store = Map::new();
    for index in 1..=count {
        let id = format!("s{index}");
        let header = json!({"type": "session", "version": 3, "id": id, "timestamp": time});
        let message = json!({"role": "user", "content": format!("fired {}", "x".repeat(2000))});
        let entry = json!({
            "type": "message", "id": "m", "parentId": null, "timestamp": time, "message": message,
        });
        fs::write(folder.join(format!("{id}.jsonl")), format!("{header}\n{entry}\n")).unwrap();
        let row = json!({"sessionId": id, "updatedAt": now - 1000 * index});
        store.insert(format!("agent:main:hook:{index}"), row);
    }
    fs::write(folder.join("sessions.json"), json!(store).to_string()).unwrap();
    store.keys().map(|key| SessionKey::new(key)).collect()
}

/// Returns whether every rival has finished its turn. One that has failed is not waited for.
fn wait_for_turns(place: &Path, rivals: &mut [Child]) -> bool {
    let finished = || fs::read_to_string(trace_file(place)).unwrap().matches("finished\t").count();
    let mut has_failed = || {
        rivals.iter_mut().any(|rival| rival.try_wait().unwrap().is_some_and(|end| !end.success()))
    };
    let start = Instant::now();
    while finished() < RIVALS && !has_failed() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(5));
    }
    finished() == RIVALS
}
