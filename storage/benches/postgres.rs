//! How many turns one database takes. Run it beside an empty one:
//!
//! `tests/postgres.sh cargo bench -p turnkeep-storage --features postgres --bench postgres`

use std::time::{Duration, Instant};
use std::{env, thread};

use futures_lite::future::block_on;
use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{
    Append, Backend, Error, LeaseRequest, LockSettings, Postgres, ReadLog, ReadRows, RowChange,
    SwapRows,
};

const RUN: Duration = Duration::from_secs(5);
const MESSAGE_BYTES: usize = 1024;

fn main() -> Result<(), Error> {
    let Some(url) =
        env::var("TURNKEEP_POSTGRES_URL").ok().filter(|_| env::args().any(|arg| arg == "--bench"))
    else {
        eprintln!("skipped: run `cargo bench` under tests/postgres.sh");
        return Ok(());
    };
    let backend = block_on(Postgres::connect(&url))?;
    println!(
        "| Sessions | History of each active one | Users at once | Turns a second | Median | 99th percentile |"
    );
    for (number, (sessions, history_mib, users)) in
        [(200, 0, 1), (50_000, 0, 1), (200, 100, 1), (200, 0, 16), (200, 0, 200), (50_000, 0, 200)]
            .into_iter()
            .enumerate()
    {
        let agent = AgentId::new(&format!("bench-{number}"));
        block_on(fill(&backend, &agent, sessions, history_mib, users))?;
        let started = Instant::now();
        let mut times = measure(&backend, &agent, users)?;
        let rate = times.len() as f64 / started.elapsed().as_secs_f64();
        times.sort_unstable();
        let (median, slow) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        println!(
            "| {sessions} | {history_mib} MiB | {users} | {rate:.0} | {median:.1?} | {slow:.1?} |"
        );
    }
    Ok(())
}

fn key(user: usize) -> SessionKey {
    SessionKey::new(&format!("user-{user}"))
}

async fn fill(
    backend: &Postgres,
    agent: &AgentId,
    sessions: usize,
    history_mib: usize,
    users: usize,
) -> Result<(), Error> {
    let mut row = Row::default();
    row.set_session_file(&"x".repeat(MESSAGE_BYTES));
    let rows: Vec<_> =
        (0..sessions).map(|user| RowChange::put(key(user), None, row.clone())).collect();
    for batch in rows.chunks(5000) {
        backend.swap_rows(SwapRows::new(agent, batch)).await?;
    }
    for key in (0..users).map(key) {
        let lease = backend.lease(LeaseRequest::new(agent, &key, LockSettings::default())).await?;
        let (mut end, block) = (None, message().repeat((1 << 20) / MESSAGE_BYTES));
        for _ in 0..history_mib {
            end = Some(backend.append(Append::new(&lease, key.as_str(), end, &block)).await?);
        }
        backend.release(lease).await?;
    }
    Ok(())
}

/// The time of every turn that the users take, each as fast as it can.
fn measure(backend: &Postgres, agent: &AgentId, users: usize) -> Result<Vec<Duration>, Error> {
    let until = Instant::now() + RUN;
    let chat = |key: SessionKey| {
        let (mut times, message) = (Vec::new(), message());
        while Instant::now() < until {
            let started = Instant::now();
            block_on(turn(backend, agent, &key, &message))?;
            times.push(started.elapsed());
        }
        Ok(times)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..users).map(|user| scope.spawn(move || chat(key(user)))).collect();
        let times = threads.into_iter().map(|thread| thread.join().expect("a user panicked"));
        times.collect::<Result<Vec<_>, Error>>().map(|times| times.concat())
    })
}

/// Lease, row, tail, question, answer, row, release: seven round trips, five of them commits.
async fn turn(
    backend: &Postgres,
    agent: &AgentId,
    key: &SessionKey,
    message: &[u8],
) -> Result<(), Error> {
    let lease = backend.lease(LeaseRequest::new(agent, key, LockSettings::default())).await?;
    let stored = backend.read_rows(ReadRows::one(agent, key)).await?.remove(0);
    let mut end =
        backend.read(ReadLog::last(agent, key.as_str(), 4096)).await?.map(|chunk| chunk.end());
    for _ in 0..2 {
        end = Some(backend.append(Append::new(&lease, key.as_str(), end, message)).await?);
    }
    let change = [RowChange::put(key.clone(), Some(stored.version()), stored.into_row())];
    backend.swap_rows(SwapRows::new(agent, &change).with_lease(&lease)).await?;
    backend.release(lease).await
}

fn message() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (1..MESSAGE_BYTES).map(|_| random.lowercase() as u8).chain([b'\n']).collect()
}
