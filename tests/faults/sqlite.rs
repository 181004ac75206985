//! The SQLite backend under real kills, real rivals and a real full disk.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use futures_lite::future::block_on;
use turnkeep::storage::Backend;
use turnkeep::{AgentId, Error, Inbound, Message, Sqlite, storage};

use crate::audit::{Claims, Loss, history};
use crate::child::{self, assert_passed};
use crate::host::{Host, MAIN, configure, database, state_folder, trace_file, use_sqlite};
use crate::processes::{
    after_shell_commands, kill, on_a_small_disk, take_turns_in_four_processes, talk_until_killed,
};

fn new_place() -> tempfile::TempDir {
    let place = child::new_place();
    use_sqlite(place.path());
    place
}

#[test]
fn kills_at_random_moments_lose_nothing() {
    if let Some(place) = child::place() {
        return talk_until_killed(&place);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let place = new_place();
        let place = place.path();
        configure(place, "{agents: {defaults: {compaction: {keepRecentTokens: 100}}}}");
        let noted = || fs::metadata(trace_file(place)).map_or(0, |metadata| metadata.len());
        for round in 0..5 {
            // The first may be killed while it creates the database.
            let goal = noted() + random.u64(1..400);
            let is_ready = || noted() >= goal || (round == 0 && database(place).exists());
            let delay = Duration::from_micros(random.u64(..3000));
            assert!(kill(child::command(place).spawn().unwrap(), delay, is_ready));
        }
        Claims::of(place).check(place, Loss::Process).unwrap();
    }
}

#[test]
fn four_processes_on_one_file_take_turns_and_lose_no_update() {
    take_turns_in_four_processes(use_sqlite);
}

#[test]
fn a_lease_ends_with_its_process() {
    if let Some(place) = child::place() {
        let host = Host::at(&place);
        let mut turn = host.begin(MAIN);
        host.append(&mut turn, Message::user("unanswered"));
        return std::thread::sleep(Duration::from_secs(600));
    }
    let place = new_place();
    let (backend, agent) = (Sqlite::open(database(place.path())).unwrap(), AgentId::default());
    let is_in_use = || block_on(backend.list(&agent)).unwrap().iter().any(|log| log.is_locked());
    assert!(kill(child::command(place.path()).spawn().unwrap(), Duration::ZERO, is_in_use));
    assert!(!is_in_use() && block_on(backend.leased(&agent)).unwrap().is_empty());
    let (host, started) = (Host::at(place.path()), Instant::now());
    assert_eq!(host.begin(MAIN).branch().items().len(), 1);
    assert!(started.elapsed() < Duration::from_secs(30), "it waited for the dead holder");
}

#[test]
fn an_erased_conversation_is_in_no_file_while_the_database_is_still_open() {
    let place = new_place();
    let host = Host::at(place.path());
    let erased = host.chat(&Inbound::direct("web", "zanzibar"), "zanzibar");
    block_on(host.sessions.reset(&erased)).unwrap();
    host.chat(&Inbound::direct("web", "zanzibar"), "zanzibar-again");
    host.chat(&Inbound::direct("web", "timbuktu"), "timbuktu");
    block_on(host.sessions.erase(&erased)).unwrap();

    let files = fs::read_dir(state_folder(place.path())).unwrap();
    let bytes: Vec<_> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    let text = String::from_utf8_lossy(&bytes);
    assert!(!text.contains("zanzibar") && text.contains("timbuktu-asked"));
}

/// Needs a limit between 200 kB and 1 MB.
fn outgrow_the_room(place: &Path, cause: io::ErrorKind) {
    let host = Host::at(place);
    assert!(host.turn(MAIN, "first"));
    let mut turn = host.begin(MAIN);
    let refusal = block_on(turn.append(Message::user("x".repeat(1_000_000)))).unwrap_err();
    assert!(
        matches!(&refusal, Error::Storage(storage::Error::Io { path, cause: found })
            if found.kind() == cause && *path == database(place)),
        "{refusal:?}"
    );
    host.exchange(&mut turn, "second");
    assert!(host.finish(turn));
    assert_eq!(history(place, &host.sessions, MAIN).unwrap().len(), 4);
    Claims::of(place).check(place, Loss::Process).unwrap();
}

#[test]
fn an_append_past_the_file_size_limit_changes_nothing_and_the_next_works() {
    if let Some(place) = child::place() {
        return outgrow_the_room(&place, io::ErrorKind::Other);
    }
    let (place, limit) = (new_place(), "trap '' XFSZ; ulimit -f 1024");
    assert_passed(&after_shell_commands(Command::new("sh"), limit, place.path()).output().unwrap());
}

#[test]
fn an_append_to_a_full_disk_changes_nothing_and_the_next_works() {
    match child::place() {
        Some(place) => outgrow_the_room(&place, io::ErrorKind::StorageFull),
        None => on_a_small_disk(new_place().path()),
    }
}
