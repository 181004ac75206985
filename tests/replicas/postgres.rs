//! Replicas on one real database, while processes and the server fail.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{env, thread};

use futures_lite::future::{self, block_on};
use futures_timer::Delay;
use parking_lot::{Mutex, MutexGuard};
use turnkeep::storage::Error::{LeaseLost, Unavailable};
use turnkeep::storage::PostgresSettings;
use turnkeep::{Error, Inbound, Message, Postgres, SessionKey, Sessions, Start};
use turnkeep_testkit::skip;
use uuid::Uuid;

use crate::echo::{Call, echo_but_hold};
use crate::process::{Client, Process, start_gateway};

/// Far beyond what any step needs. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_mins(3);

/// The server, which each test has to itself, since some of them stop it.
struct Server {
    url: String,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    fn take() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let url = skip::unless_set("TURNKEEP_POSTGRES_URL")?;
        Some(Self { url, _turn: TURN.lock() })
    }

    fn control(&self, action: &str) {
        let program = env::var("TURNKEEP_POSTGRES_CONTROL").expect("tests/postgres.sh sets this");
        assert!(Command::new(program).arg(action).status().unwrap().success(), "no {action}");
    }

    fn sessions(&self, settings: PostgresSettings) -> Sessions {
        let backend = block_on(Postgres::connect_with(&self.url, settings)).unwrap();
        Sessions::builder(backend).build().unwrap()
    }
}

#[test]
fn two_gateways_lose_and_repeat_nothing_when_one_is_killed_and_the_database_crashes() {
    const USERS: usize = 200;
    const MESSAGES: usize = 6;
    let Some(server) = Server::take() else { return };
    let start_with = |model_url: &str| {
        start_gateway(&[
            ("GATEWAY_STATE", &server.url),
            ("GATEWAY_LEASE_SECONDS", "4"),
            ("MODEL_URL", model_url),
            ("NO_PROXY", "*"),
        ])
    };
    // Each failure comes while a model call is held, so it meets an open turn on any machine.
    // The other users run on, and it meets them wherever they are.
    let (doomed_model, held_early) = echo_but_hold(USERS * MESSAGES / 8);
    let (surviving_model, held_late) = echo_but_hold(USERS * MESSAGES * 3 / 8);
    let (doomed, first) = start_with(&doomed_model);
    let (_survivor, second) = start_with(&surviving_model);
    let (clients, run) = ([first, second], Uuid::new_v4());
    let acknowledged = Mutex::default();

    // Each user changes replica with every message, and again after every failure.
    let converse = |user: usize| {
        let name = format!("{run}/{user}");
        for number in 0..MESSAGES {
            let replicas = clients.iter().cycle().skip(user + number);
            let text = format!("{user} says {number}");
            let reply = send_until_done(replicas, &name, &number.to_string(), &text, &acknowledged);
            assert_eq!(reply, format!("[echo] {text}"));
        }
    };
    thread::scope(|scope| {
        for user in 0..USERS {
            scope.spawn(move || converse(user));
        }
        let _unanswered = acknowledged_call(&held_early, &acknowledged);
        drop(doomed);
        let call = acknowledged_call(&held_late, &acknowledged);
        server.control("crash");
        call.echo();
        server.control("start");
    });

    // A third process has nothing cached, so it shows what the database holds.
    let (_witness, client) = start_gateway(&[("GATEWAY_STATE", &server.url)]);
    for user in 0..USERS {
        let said = (0..MESSAGES).map(|number| format!("{user} says {number}"));
        let expected: Vec<_> = said.flat_map(|it| [it.clone(), format!("[echo] {it}")]).collect();
        assert_eq!(client.history(&format!("{run}/{user}")), expected);
    }
}

#[test]
fn two_hundred_turns_at_once_succeed_behind_transaction_pooling() {
    let Some(mut server) = Server::take() else { return };
    let Some(pooled) = skip::unless_set("TURNKEEP_PGBOUNCER_URL") else { return };
    server.url = pooled;
    let settings = PostgresSettings::default().with_timeout(PATIENCE);
    let (replicas, run) = ([(); 2].map(|()| server.sessions(settings.clone())), Uuid::new_v4());
    let inbound = |user: usize| Inbound::direct("web", format!("{run}/{user}"));
    let say = async |sessions: &Sessions, user: usize| {
        let mut turn = sessions.begin(&inbound(user)).await?;
        turn.append(Message::user("Hello.")).await?;
        turn.append(Message::assistant("Noted.")).await?;
        turn.finish().await.map(drop)
    };
    thread::scope(|scope| {
        for (user, sessions) in (0..100).flat_map(|user| replicas.iter().map(move |it| (user, it)))
        {
            scope.spawn(move || block_on(say(sessions, user)).unwrap());
        }
    });
    for user in 0..100 {
        let key = block_on(replicas[0].route(&inbound(user))).unwrap();
        let reader = block_on(replicas[0].reader(&key)).unwrap().unwrap();
        assert_eq!(block_on(reader.tail(9)).unwrap().items().len(), 4);
    }
}

#[test]
fn a_purged_message_and_an_erased_session_are_in_no_table() {
    let Some(server) = Server::take() else { return };
    let sessions = server.sessions(PostgresSettings::default());
    let [user, purged, kept] = [(); 3].map(|()| Uuid::new_v4().to_string());
    let is_stored = |text: &str| {
        let dump = Command::new("pg_dump").args(["--data-only", &server.url]).output().unwrap();
        assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        let dump = String::from_utf8_lossy(&dump.stdout);
        dump.contains(text) || dump.contains(&hex)
    };
    let mut turn = block_on(sessions.begin(&Inbound::direct("web", user))).unwrap();
    let key = turn.key().clone();
    let id = block_on(turn.append(Message::user(purged.as_str()))).unwrap();
    block_on(turn.append(Message::assistant(kept.as_str()))).unwrap();
    block_on(turn.finish()).unwrap();
    assert!(is_stored(&purged));

    block_on(sessions.purge(&key, &id)).unwrap();
    assert_eq!((is_stored(&purged), is_stored(&kept)), (false, true));
    block_on(sessions.erase(&key)).unwrap();
    assert!(!is_stored(&kept));
}

/// Waits for the held call, and until its user has been told that the message is stored.
fn acknowledged_call(held: &Receiver<Call>, acknowledged: &Mutex<HashSet<String>>) -> Call {
    let call = held.recv_timeout(PATIENCE).expect("no turn reached the model");
    let deadline = Instant::now() + PATIENCE;
    while !acknowledged.lock().contains(call.last_message()) {
        assert!(Instant::now() < deadline, "the held message was never acknowledged");
        thread::sleep(Duration::from_millis(5));
    }
    call
}

/// Once a message is acknowledged its repeats carry another text, which would show if the first
/// had been lost.
fn send_until_done<'a>(
    replicas: impl Iterator<Item = &'a Client>,
    user: &str,
    id: &str,
    mut text: &str,
    acknowledged: &Mutex<HashSet<String>>,
) -> String {
    let deadline = Instant::now() + PATIENCE;
    for client in replicas.take_while(|_| Instant::now() < deadline) {
        let events = client.post(user, id, text);
        if events.is_ok() {
            acknowledged.lock().insert(text.to_owned());
        }
        match events.map(|events| events.reply()) {
            Ok(Ok(reply)) => return reply,
            Ok(Err(_)) => text = "an acknowledged message was lost",
            Err(ureq::Error::StatusCode(status)) => assert_eq!(status, 503),
            Err(_) => thread::sleep(Duration::from_millis(20)),
        }
    }
    panic!("message {id} of {user} was never answered");
}

#[test]
fn a_paused_process_that_wakes_after_its_lease_expired_cannot_write() {
    let Some(server) = Server::take() else { return };
    let sessions = server.sessions(PostgresSettings::default());
    let key = fresh_key();
    let mut sleeper = Process::start("postgres::sleeper", &[("SLEEPER_KEY", key.as_str())]);
    sleeper.read_after("holding");
    signal(&sleeper, "-STOP");

    // Nothing is written yet, so that only the lease stands between the sleeper and the log.
    let mut turn = block_on(sessions.begin_key(&key)).unwrap();
    signal(&sleeper, "-CONT");
    writeln!(sleeper.child.stdin.as_mut().unwrap()).unwrap();
    sleeper.read_after("every write was refused");

    block_on(turn.append(Message::user("after"))).unwrap();
    block_on(turn.finish()).unwrap();
    assert_eq!(texts(&sessions, &key), ["before", "after"]);
    assert!(!block_on(sessions.row(&key)).unwrap().unwrap().contains("late"));
}

#[test]
#[ignore = "the body of a child process"]
fn sleeper() {
    let Some(server) = Process::is_child().then(Server::take).flatten() else { return };
    let settings = PostgresSettings::default().with_lease_ttl(Duration::from_secs(2));
    let key = SessionKey::new(&env::var("SLEEPER_KEY").unwrap());
    let mut turn = block_on(server.sessions(settings).begin_key(&key)).unwrap();
    block_on(turn.append(Message::user("before"))).unwrap();
    println!("holding");
    io::stdin().read_line(&mut String::new()).unwrap();

    for error in [
        block_on(turn.append(Message::user("late"))).unwrap_err(),
        block_on(turn.update_row(|row| row.set("late", true))).unwrap_err(),
        block_on(turn.finish()).unwrap_err(),
    ] {
        assert!(matches!(error, Error::Storage(LeaseLost { .. })), "{error:?}");
    }
    println!("every write was refused");
}

#[test]
fn an_unreachable_database_is_a_typed_error_and_never_an_empty_session() {
    let Some(server) = Server::take() else { return };
    let settings = PostgresSettings::default().with_timeout(Duration::from_secs(2));
    let (sessions, key) = (server.sessions(settings.clone()), fresh_key());
    let mut turn = block_on(sessions.begin_key(&key)).unwrap();
    block_on(turn.append(Message::user("before"))).unwrap();
    block_on(turn.finish()).unwrap();
    let reader = block_on(sessions.reader(&key)).unwrap().unwrap();
    let mut open_turn = block_on(sessions.begin_key(&fresh_key())).unwrap();

    server.control("stop");
    let errors = thread::scope(|scope| {
        [
            scope.spawn(|| error_of(sessions.begin_key(&key))),
            scope.spawn(|| error_of(sessions.reader(&key))),
            scope.spawn(|| error_of(sessions.status(&key))),
            scope.spawn(|| error_of(reader.tail(10))),
            scope.spawn(|| error_of(open_turn.append(Message::user("during")))),
            scope.spawn(|| {
                error_of(async { Ok(Postgres::connect_with(&server.url, settings).await?) })
            }),
        ]
        .map(|call| call.join())
    });
    server.control("start");
    for error in errors.map(Result::unwrap) {
        assert!(matches!(error, Some(Error::Storage(Unavailable { .. }))), "{error:?}");
    }

    assert_eq!(block_on(sessions.begin_key(&key)).unwrap().started(), Start::Continued);
    assert_eq!(texts(&sessions, &key), ["before"]);
}

/// `None` if the call succeeds, or has no answer long after its timeout.
fn error_of<T>(call: impl Future<Output = Result<T, Error>>) -> Option<Error> {
    block_on(future::or(async { call.await.err() }, async {
        Delay::new(Duration::from_secs(20)).await;
        None
    }))
}

fn fresh_key() -> SessionKey {
    SessionKey::new(&Uuid::new_v4().to_string())
}

fn texts(sessions: &Sessions, key: &SessionKey) -> Vec<String> {
    let page = block_on(block_on(sessions.reader(key)).unwrap().unwrap().tail(10)).unwrap();
    page.items().iter().map(|item| item.message().text().into_owned()).collect()
}

fn signal(process: &Process, signal: &str) {
    let status = Command::new("kill").args([signal, &process.child.id().to_string()]).status();
    assert!(status.unwrap().success());
}
