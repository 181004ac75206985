//! Faults that need no shim: real kills, real rivals, and folders that really refuse a write.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, io, thread};

use futures_lite::future::block_on;
use turnkeep::{Error, Message, SessionKey, storage};

use crate::audit::{Claims, Loss, history};
use crate::child::{self, assert_passed};
use crate::disk::Image;
use crate::host::{
    Host, MAIN, WITH_SUCCESSORS, age_unfinished_locks, configure, request, sessions_folder,
    state_folder, trace_file,
};
use crate::scenarios::write_old_format;

const NOBODY: u32 = 65_534;

/// Kills the child `delay` after `is_ready` first holds. False if it had passed its test by then.
pub(crate) fn kill(mut child: Child, delay: Duration, is_ready: impl Fn() -> bool) -> bool {
    while !is_ready() && child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_micros(200));
    }
    thread::sleep(delay);
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    let was_killed = output.status.signal().is_some();
    if !was_killed {
        assert_passed(&output);
    }
    was_killed
}

pub(crate) fn talk_until_killed(place: &Path) {
    let host = Host::at(place);
    host.note("dropped", MAIN, "");
    for count in 0..1000 {
        let mut turn = host.begin(MAIN);
        host.exchange(&mut turn, &format!("{}-{count}", std::process::id()));
        if count % 2 == 1 {
            block_on(turn.compact(&request(), None)).unwrap();
        }
        assert!(host.finish(turn));
    }
}

#[test]
fn two_hundred_kills_at_random_moments_lose_nothing() {
    if let Some(place) = child::place() {
        return talk_until_killed(&place);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let place = child::new_place();
        let place = place.path();
        configure(place, WITH_SUCCESSORS);
        let noted = || fs::metadata(trace_file(place)).map_or(0, |metadata| metadata.len());
        // Each process but the first starts on what a killed one left.
        for _ in 0..5 {
            age_unfinished_locks(place);
            let goal = noted() + random.u64(1..400);
            let delay = Duration::from_micros(random.u64(..3000));
            assert!(kill(child::command(place).spawn().unwrap(), delay, || noted() >= goal));
        }
        Claims::of(place).check(place, Loss::Process).unwrap();
    }
}

#[test]
fn a_kill_during_the_migration_of_20_mb_leaves_the_old_file_whole() {
    if let Some(place) = child::place() {
        Host::at(&place).turn(MAIN, "new");
        return;
    }
    // The copy takes milliseconds, so on a busy machine the kill can come too late.
    let was_caught_copying = (0..20).any(|_| kill_a_migration());
    assert!(was_caught_copying, "no kill fell in the middle of the copy");
}

/// Checks the folder wherever the kill fell, and tells whether that was during the copy.
fn kill_a_migration() -> bool {
    let place = child::new_place();
    let (place, folder) = (place.path(), sessions_folder(place.path()));
    let filler = "x".repeat(100_000);
    write_old_format(&Host::at(place), (0..200).map(|index| format!("old-{index} {filler}")));
    let original = fs::read(folder.join("old.jsonl")).unwrap();

    let is_partial_copy = |entry: fs::DirEntry| {
        entry.path().extension().is_some_and(|end| end == "tmp")
            && entry.metadata().is_ok_and(|metadata| metadata.len() > 1_000_000)
    };
    let is_copying = || fs::read_dir(&folder).unwrap().flatten().any(is_partial_copy);
    kill(child::command(place).spawn().unwrap(), Duration::ZERO, is_copying);
    let was_copying = is_copying();
    assert!(!was_copying || fs::read(folder.join("old.jsonl")).unwrap() == original);

    let host = Host::at(place);
    let mut turn = host.begin(MAIN);
    host.append(&mut turn, Message::user("afterwards"));
    assert!(!turn.branch().needs_migration() && turn.branch().items().len() > 200);
    let items = turn.branch().items().iter();
    assert_eq!(items.filter(|item| item.message().text().starts_with("old-")).count(), 200);
    was_copying
}

#[test]
fn four_processes_on_one_folder_take_turns_and_lose_no_update() {
    take_turns_in_four_processes(|_| {});
}

pub(crate) fn take_turns_in_four_processes(prepare: fn(&Path)) {
    const ROUNDS: usize = 15;
    let main = SessionKey::new(MAIN);
    if let Some(place) = child::place() {
        let (host, me) = (Host::at(&place), std::process::id());
        for round in 0..ROUNDS {
            assert!(host.turn(MAIN, &format!("{me}.{round}")));
            assert!(host.turn(&format!("{MAIN}:thread:{me}"), &format!("own.{round}")));
            let count_up =
                |row: &mut turnkeep::Row| row.set("count", row.get("count").unwrap_or(0) + 1);
            block_on(host.sessions.update_row(&main, count_up)).unwrap();
        }
        return;
    }
    let place = child::new_place();
    let place = place.path();
    prepare(place);
    let children = [(); 4].map(|()| child::command(place).spawn().unwrap());
    children.map(|child| child.wait_with_output().unwrap()).iter().for_each(assert_passed);

    let host = Host::at(place);
    assert_eq!(block_on(host.sessions.row(&main)).unwrap().unwrap().get("count"), Some(4 * ROUNDS));
    let shared = history(place, &host.sessions, MAIN).unwrap();
    assert_eq!((host.row_count(), shared.len()), (5, 2 * 4 * ROUNDS));
    for turn in shared.chunks(2) {
        assert_eq!(turn[0].replace("asked", "answered"), turn[1], "turns were interleaved");
    }
    Claims::of(place).check(place, Loss::Process).unwrap();
}

#[test]
fn a_turn_whose_lease_was_taken_away_writes_nothing_more() {
    let place = child::new_place();
    let (first, second) = (Host::at(place.path()), Host::at(place.path()));
    let mut ousted = first.begin(MAIN);
    first.exchange(&mut ousted, "first");

    // As someone might who takes the first host for dead.
    let folder = sessions_folder(place.path());
    fs::remove_dir_all(folder.join(".sessions.json.locks")).unwrap();
    let transcript = block_on(first.sessions.reader(ousted.key())).unwrap().unwrap().transcript();
    fs::remove_file(transcript + ".lock").unwrap();
    block_on(second.sessions.reset(ousted.key())).unwrap();

    let before = Image::of(&folder);
    let refusals = [
        block_on(ousted.update_row(|row| row.set("label", "stale"))),
        block_on(ousted.append(Message::user("stale"))).map(drop),
    ];
    for refusal in refusals {
        assert!(
            matches!(refusal, Err(Error::Storage(storage::Error::LeaseLost { .. }))),
            "{refusal:?}"
        );
    }
    assert!(Image::of(&folder) == before);
}

/// Needs a limit between 200 kB and 1 MB.
fn outgrow_the_room(place: &Path, cause: io::ErrorKind) {
    let host = Host::at(place);
    let mut turn = host.begin(MAIN);
    (0..252).for_each(|index| _ = host.append(&mut turn, Message::user(format!("word-{index}"))));
    let path = block_on(host.sessions.reader(turn.key())).unwrap().unwrap().transcript();
    let (stored, leaf) = (fs::read(&path).unwrap(), turn.branch().leaf().cloned());

    let refusal = block_on(turn.append(Message::user("x".repeat(1_000_000)))).unwrap_err();
    assert_io_error(&refusal, cause);
    assert!(fs::read(&path).unwrap() == stored);
    assert_eq!((turn.branch().items().len(), turn.branch().leaf()), (252, leaf.as_ref()));

    host.append(&mut turn, Message::user("word-252"));
    assert!(host.finish(turn));
    assert_eq!(history(place, &host.sessions, MAIN).unwrap().len(), 253);
    Claims::of(place).check(place, Loss::Process).unwrap();
}

#[track_caller]
fn assert_io_error(error: &Error, expected: io::ErrorKind) {
    let Error::Storage(storage::Error::Io { cause, .. }) = error else { panic!("{error:?}") };
    assert_eq!(cause.kind(), expected);
    assert!(error.to_string().contains("agents/main/sessions"), "{error}");
}

pub(crate) fn after_shell_commands(mut shell: Command, commands: &str, place: &Path) -> Command {
    shell.args(["-ec", &format!("{commands}\nexec \"$@\""), "sh"]).arg(env::current_exe().unwrap());
    shell.current_dir(place);
    child::with_this_test(shell, place)
}

#[test]
fn an_append_past_the_file_size_limit_changes_nothing_and_the_next_works() {
    if let Some(place) = child::place() {
        return outgrow_the_room(&place, io::ErrorKind::FileTooLarge);
    }
    let place = child::new_place();
    let mut limited =
        after_shell_commands(Command::new("sh"), "trap '' XFSZ; ulimit -f 512", place.path());
    assert_passed(&limited.output().unwrap());
}

#[test]
fn an_append_to_a_full_disk_changes_nothing_and_the_next_works() {
    match child::place() {
        Some(place) => outgrow_the_room(&place, io::ErrorKind::StorageFull),
        None => on_a_small_disk(child::new_place().path()),
    }
}

/// Runs this test's child with its state on a disk of its own.
pub(crate) fn on_a_small_disk(place: &Path) {
    const MOUNT: &str = "mkdir -p state; mount -t tmpfs -o size=512k small state";
    let private_shell = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh"]).current_dir(place);
        unshare
    };
    if !private_shell().args(["-ec", MOUNT]).output().is_ok_and(|output| output.status.success()) {
        return crate::skip(
            "a full disk needs `unshare` and user namespaces, to mount a small one",
        );
    }
    assert_passed(&after_shell_commands(private_shell(), MOUNT, place).output().unwrap());
}

#[test]
fn a_read_only_folder_can_be_read_refuses_a_turn_and_works_again_once_it_is_writable() {
    if let Some(place) = child::place() {
        let (host, folder) = (Host::at(&place), sessions_folder(&place));
        assert!(host.turn(MAIN, "first"));
        let before = Image::of(&folder);
        fs::set_permissions(&folder, Permissions::from_mode(0o500)).unwrap();
        assert_eq!(history(&place, &Host::at(&place).sessions, MAIN).unwrap().len(), 2);
        let main = SessionKey::new(MAIN);
        assert_io_error(
            &block_on(host.sessions.reset(&main)).unwrap_err(),
            io::ErrorKind::PermissionDenied,
        );
        assert_io_error(
            &block_on(host.sessions.begin_key(&main)).unwrap_err(),
            io::ErrorKind::PermissionDenied,
        );
        assert_eq!(Image::of(&folder).without_leftovers(), before.without_leftovers());

        fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
        assert!(host.turn(MAIN, "second"));
        return Claims::of(&place).check(&place, Loss::Process).unwrap();
    }
    let place = child::new_place();
    let place = place.path();
    let mut command = child::command(place);
    // Permissions do not bind root, and another user may not be able to reach the build folder.
    if fs::metadata(place).unwrap().uid() == 0 {
        let program = place.join("program");
        assert!(
            Command::new("cp")
                .arg(env::current_exe().unwrap())
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        chown(place, Some(NOBODY), Some(NOBODY)).unwrap();
        command = child::with_this_test(Command::new(program), place);
        command.uid(NOBODY).gid(NOBODY);
    }
    assert_passed(&command.output().unwrap());
    assert!(state_folder(place).is_dir());
}
