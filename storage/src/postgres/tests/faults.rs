//! Lost answers, stalled holders and a server that goes away.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, thread};

use futures_lite::future::block_on;
use turnkeep_session_store::SessionKey;

use super::relay::{Mishap, Relay};
use super::server::{Server, connect};
use super::{AGENT, KEY, LOG, lease, put, request, text};
use crate::{
    Append, Backend, Error, Postgres, PostgresSettings, ReadLog, ReadRows, Remove, Rename, SwapRows,
};

/// One connection and no renewals, so that the next answer is that of the next call.
fn quiet() -> PostgresSettings {
    PostgresSettings::default().with_pool_size(1).with_lease_ttl(Duration::from_hours(1))
}

#[test]
fn a_write_whose_answer_is_lost_takes_effect_once() {
    let Some(server) = Server::shared() else { return };
    let relay = Relay::before(&server);
    let backend = connect(&relay.url, quiet());
    let lose_answer = || relay.state.lock().mishap = Some(Mishap::Cut(Box::new(|| {})));

    lose_answer();
    let lease = block_on(backend.lease(request(&KEY).without_waiting())).unwrap();

    let end = block_on(backend.append(Append::new(&lease, "1", None, b"one\n"))).unwrap();
    lose_answer();
    let end = block_on(backend.append(Append::new(&lease, "1", Some(end), b"two\n"))).unwrap();

    let rename = |from, to| {
        block_on(backend.rename(Rename::new(&AGENT, from, to).with_lease(&lease))).unwrap()
    };
    rename("1", "2");
    lose_answer();
    assert_eq!(rename("2", LOG), end);
    assert_eq!(text(&backend, LOG), "one\ntwo\n");

    let remove =
        |log| block_on(backend.remove(Remove::new(&AGENT, log).with_lease(&lease))).unwrap();
    assert!(!remove("2"));
    lose_answer();
    assert!(remove(LOG));
    assert!(relay.state.lock().mishap.is_none());
}

#[test]
fn a_swap_whose_answer_is_lost_succeeds_even_if_the_row_has_moved_on() {
    let Some(server) = Server::shared() else { return };
    let relay = Relay::before(&server);
    let (backend, rival) = (connect(&relay.url, quiet()), server.connect());
    let swap = |backend: &Postgres, version, label| {
        block_on(backend.swap_rows(SwapRows::new(&AGENT, &put(&KEY, version, label)))).unwrap()[0]
    };
    let read = |backend: &Postgres| {
        block_on(backend.read_rows(ReadRows::one(&AGENT, &KEY))).unwrap().remove(0)
    };

    let first = swap(&backend, None, "one");
    relay.state.lock().mishap = Some(Mishap::Cut(Box::new(move || {
        let seen = read(&rival);
        let label = if seen.row().text("label") == Some("two") { "three" } else { "too early" };
        swap(&rival, Some(seen.version()), label);
    })));
    swap(&backend, first, "two");
    assert_eq!(read(&backend).row().text("label"), Some("three"));
}

#[test]
fn a_connection_that_falls_silent_costs_one_call() {
    let Some(server) = Server::shared() else { return };
    server.connect();
    let relay = Relay::before(&server);
    let backend = connect(&relay.url, quiet().with_timeout(Duration::from_secs(2)));
    relay.state.lock().mishap = Some(Mishap::Silence);
    assert!(matches!(block_on(backend.agents()), Err(Error::Unavailable { .. })));
    assert_eq!(block_on(backend.agents()).unwrap(), []);
}

/// Runs itself in a child process, which plays the holder.
#[test]
fn a_paused_holder_that_wakes_after_its_lease_expired_cannot_write() {
    const ROLE: &str = "TURNKEEP_TEST_HOLDER_URL";
    if let Ok(url) = env::var(ROLE) {
        return hold_and_then_try_to_write(&url);
    }
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    let mut holder = Command::new(env::current_exe().unwrap())
        .args(["a_paused_holder_that_wakes", "--nocapture"])
        .env(ROLE, &server.url)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let id = holder.id().to_string();
    let signal = |name| {
        assert!(
            Command::new("sh")
                .args(["-c", r#"kill -s "$0" "$1""#, name, &id])
                .status()
                .unwrap()
                .success()
        )
    };
    let mut said = BufReader::new(holder.stdout.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().ends_with("holding")));

    signal("STOP");
    let taken = block_on(backend.lease(request(&KEY)));
    signal("CONT");
    writeln!(holder.stdin.take().unwrap()).unwrap();
    assert!(holder.wait().unwrap().success());

    // Nor did the old holder's release end the new lease.
    let end = block_on(backend.read(ReadLog::last(&AGENT, LOG, 0))).unwrap().unwrap().end();
    block_on(backend.append(Append::new(&taken.unwrap(), LOG, Some(end), b"taken\n"))).unwrap();
    assert_eq!(text(&backend, LOG), "held\ntaken\n");
}

fn hold_and_then_try_to_write(url: &str) {
    let backend = connect(url, PostgresSettings::default().with_lease_ttl(Duration::from_secs(2)));
    let lease = lease(&backend);
    let end = block_on(backend.append(Append::new(&lease, LOG, None, b"held\n"))).unwrap();
    println!("holding");
    io::stdin().read_line(&mut String::new()).unwrap();

    for outcome in [
        block_on(backend.append(Append::new(&lease, LOG, Some(end), b"late\n"))).map(drop),
        block_on(
            backend.swap_rows(SwapRows::new(&AGENT, &put(&KEY, None, "late")).with_lease(&lease)),
        )
        .map(drop),
        block_on(backend.rename(Rename::new(&AGENT, LOG, "late.jsonl").with_lease(&lease)))
            .map(drop),
        block_on(backend.remove(Remove::new(&AGENT, LOG).with_lease(&lease))).map(drop),
    ] {
        assert!(matches!(outcome, Err(Error::LeaseLost { .. })), "{outcome:?}");
    }
    block_on(backend.release(lease)).unwrap();
}

#[test]
fn an_expired_lease_is_lost_even_if_nobody_has_taken_it() {
    let Some(server) = Server::shared() else { return };
    let backend = server.connect();
    let lease = lease(&backend);
    server.sql("UPDATE turnkeep_leases SET expires_at = now()");
    assert!(matches!(
        block_on(backend.append(Append::new(&lease, LOG, None, b"late\n"))),
        Err(Error::LeaseLost { .. })
    ));
    assert_eq!(block_on(backend.leased(&AGENT)).unwrap(), []);

    // The next replica to start clears it away.
    server.connect();
    assert_eq!(server.sql("SELECT count(*) FROM turnkeep_leases"), ["0"]);
}

#[test]
fn a_stopped_database_is_unavailable_and_never_empty() {
    let Some(server) = Server::exclusive() else { return };
    let (writer, reader) =
        (server.connect(), connect(&server.url, quiet().with_timeout(Duration::from_millis(1500))));
    let lease = lease(&writer);
    let end = block_on(writer.append(Append::new(&lease, LOG, None, b"before\n"))).unwrap();

    server.control("stop");
    let outcomes = [
        block_on(reader.read_rows(ReadRows::one(&AGENT, &KEY))).map(drop),
        block_on(reader.read(ReadLog::last(&AGENT, LOG, 10))).map(drop),
        block_on(reader.lease(request(&KEY))).map(drop),
    ];
    server.control("start");
    assert!(
        outcomes.iter().all(|outcome| matches!(outcome, Err(Error::Unavailable { .. }))),
        "{outcomes:?}"
    );

    // The lease came through as well.
    block_on(writer.append(Append::new(&lease, LOG, Some(end), b"after\n"))).unwrap();
    assert_eq!(text(&writer, LOG), "before\nafter\n");
}

#[test]
fn a_release_outlasts_a_crash_of_the_database() {
    let Some(server) = Server::exclusive() else { return };
    let backend = connect(&format!("{}%20-csynchronous_commit%3Doff", server.url), quiet());
    block_on(backend.release(lease(&backend))).unwrap();
    server.control("crash");
    server.control("start");
    assert_eq!(block_on(backend.leased(&AGENT)).unwrap(), []);
}

/// One turn: writes the next number to the user's log and row.
pub(super) async fn count_once(backend: &Postgres, user: &str) -> Result<(), Error> {
    let key = SessionKey::new(user);
    let lease = backend.lease(request(&key)).await?;
    let stored = backend.read_rows(ReadRows::one(&AGENT, &key)).await?.pop();
    let next = stored
        .as_ref()
        .map_or(0, |stored| stored.row().text("label").unwrap().parse::<u32>().unwrap() + 1);
    let end = backend.read(ReadLog::last(&AGENT, user, 64)).await?.map(|chunk| chunk.end());
    backend.append(Append::new(&lease, user, end, format!("{next}\n").as_bytes())).await?;
    let change = put(&key, stored.map(|stored| stored.version()), &next.to_string());
    backend.swap_rows(SwapRows::new(&AGENT, &change).with_lease(&lease)).await?;
    backend.release(lease).await
}

#[test]
fn turns_ride_out_a_crash_and_a_restart_of_the_database() {
    let Some(server) = Server::exclusive() else { return };
    // This setting would forget the last commits in a crash, if turnkeep went along with it.
    let url = format!("{}%20-csynchronous_commit%3Doff", server.url);
    let replicas = [(); 2].map(|()| connect(&url, PostgresSettings::default().with_pool_size(4)));
    let users = ["ann", "bob", "cy", "di"].map(|user| (user, AtomicUsize::new(0)));
    let is_over = AtomicBool::new(false);

    thread::scope(|scope| {
        let mut workers = Vec::new();
        for ((user, turns), backend) in
            users.iter().flat_map(|user| replicas.iter().map(move |backend| (user, backend)))
        {
            let is_over = &is_over;
            workers.push(scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    block_on(count_once(backend, user)).unwrap();
                    turns.fetch_add(1, Relaxed);
                }
            }));
        }
        let total = || users.iter().map(|(_, turns)| turns.load(Relaxed)).sum::<usize>();
        for actions in [&["crash", "start"][..], &["restart"], &[]] {
            let goal = total() + 30;
            while total() < goal && !workers.iter().any(|worker| worker.is_finished()) {
                thread::sleep(Duration::from_millis(5));
            }
            actions.iter().for_each(|action| server.control(action));
        }
        is_over.store(true, Relaxed);
    });

    for (user, turns) in &users {
        let expected: String =
            (0..turns.load(Relaxed)).map(|number| format!("{number}\n")).collect();
        assert_eq!(text(&replicas[0], user), expected);
    }
}
