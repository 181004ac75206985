//! An erase under the sweep's faults, and the search of every file that follows it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use futures_lite::future::block_on;
use turnkeep::session_store::Pass;
use turnkeep::{AgentId, Clock, Inbound, SessionKey, Sessions, Subagent};

use crate::disk::Image;
use crate::host::{Host, sessions_folder, state_folder};
use crate::sweep::sweep;

/// The sender's id, which is also in every message of the conversation and of its forks.
const SENDER: &str = "ursula";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Progress {
    Asked,
    Returned,
}

#[test]
fn an_erase_can_be_repeated_after_any_fault_and_leaves_nothing_once_it_returns() {
    sweep(a_chat_with_an_archive_and_forks, |host| {
        let key = key_of_sender(host);
        host.insist(async || host.sessions.erase(&key).await);
        host.note("erased", key.as_str(), SENDER);
    });
}

fn key_of_sender(host: &Host) -> SessionKey {
    block_on(host.sessions.route(&Inbound::direct("slack", SENDER))).unwrap()
}

fn a_chat_with_an_archive_and_forks(host: &Host) {
    let inbound = Inbound::direct("slack", SENDER);
    let now = host.clock.now();
    host.clock.set(now - Duration::from_hours(24 * 40));
    host.chat(&Inbound::direct("slack", "victor"), "bystander");
    let key = host.chat(&inbound, &format!("{SENDER}-archived"));
    block_on(host.sessions.reset(&key)).unwrap();
    host.chat(&inbound, &format!("{SENDER}-live"));

    let mut thread = block_on(host.sessions.begin(&inbound.with_thread("7"))).unwrap();
    host.exchange(&mut thread, &format!("{SENDER}-thread"));
    let mut subagent = block_on(thread.spawn(Subagent::forked())).unwrap();
    host.exchange(&mut subagent, &format!("{SENDER}-subagent"));
    for fork in [subagent, thread] {
        let key = fork.key().to_string();
        assert!(host.finish(fork));
        host.note("forgone", &key, "");
    }

    // The subagent's row expires, so only a record leads to its archive.
    host.clock.set(now);
    block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    assert_eq!(host.row_count(), 3);

    let store = sessions_folder(&host.place).join("sessions.json");
    fs::copy(&store, store.with_extension("json.bak.4102488000000")).unwrap();
    host.note("erasing", key.as_str(), SENDER);
}

/// Repeats an erase that did not return. Then no file may hold `word`, not even a lock or a draft.
pub(crate) fn check(
    place: &Path,
    sessions: &Sessions,
    key: &str,
    progress: Progress,
    word: &str,
) -> Result<(), String> {
    if progress == Progress::Asked {
        let repeated = block_on(sessions.erase(&SessionKey::new(key)));
        repeated.map_err(|error| format!("the erase cannot be repeated: {error}"))?;
    }
    match Image::of(&state_folder(place)).file_with(word) {
        Some(file) => Err(format!("an erase ({progress:?}) left {word} in {}", file.display())),
        None => Ok(()),
    }
}
