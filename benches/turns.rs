//! Whole turns a second through `Sessions`, with every finished turn durable.
//!
//! `cargo bench --bench turns` runs on files, and this adds Postgres:
//! `tests/postgres.sh cargo bench --features postgres --bench turns`

use std::env;
use std::time::{Duration, Instant, SystemTime};

use futures_lite::future::block_on;
use futures_util::future::try_join_all;
use turnkeep::storage::{Backend, RowChange, SwapRows};
use turnkeep::{
    AgentId, Api, Config, Draft, Extractive, Files, Inbound, Message, Model, Request, Row,
    SessionKey, Sessions, Step, Usage,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RUN: Duration = Duration::from_secs(5);
const CONFIG: &str = "{session: {dmScope: 'per-peer', reset: {mode: 'idle', idleMinutes: 600},
                                 maintenance: {maxEntries: 1000000}}}";

/// What a store holds, and how many of its sessions take turns at once.
struct Scene {
    active: usize,
    idle: usize,
    compacted_megabytes: usize,
    at_once: &'static [usize],
}

const USUAL: Scene =
    Scene { active: 1000, idle: 0, compacted_megabytes: 0, at_once: &[1, 100, 1000] };

fn main() -> Result<()> {
    // `cargo test --all-targets` starts this program too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    println!(
        "| Backend | Sessions | History | At once | Turns a second | Median | 99th percentile |"
    );
    let folder = tempfile::tempdir()?;
    block_on(play("Files", Files::open(folder.path())?, &AgentId::default(), &USUAL))?;
    on_postgres()
}

#[cfg(feature = "postgres")]
fn on_postgres() -> Result<()> {
    let url = env::var("TURNKEEP_POSTGRES_URL")
        .map_err(|_| "set TURNKEEP_POSTGRES_URL, or run this under tests/postgres.sh")?;
    let backend = block_on(turnkeep::Postgres::connect(&url))?;
    let crowded = Scene { idle: 49_000, at_once: &[1, 100], ..USUAL };
    let young = Scene { active: 1, idle: 999, compacted_megabytes: 0, at_once: &[1] };
    let old = Scene { compacted_megabytes: 100, ..young };
    for scene in [USUAL, crowded, young, old] {
        let agent = AgentId::new(&format!("bench-{:08x}", fastrand::u32(..)));
        block_on(play("Postgres", backend.clone(), &agent, &scene))?;
    }
    Ok(())
}

#[cfg(not(feature = "postgres"))]
fn on_postgres() -> Result<()> {
    eprintln!("For Postgres: tests/postgres.sh cargo bench --features postgres --bench turns");
    Ok(())
}

async fn play(name: &str, backend: impl Backend, agent: &AgentId, scene: &Scene) -> Result<()> {
    add_idle_rows(&backend, agent, scene.idle).await?;
    let builder = Sessions::builder(backend).config(Config::parse(CONFIG)?).summarizer(Extractive);
    let gateway = Gateway {
        sessions: builder.build()?,
        request: Request::new(Model::new(Api::AnthropicMessages, "claude-opus-4-5", 200_000)),
        senders: (0..scene.active)
            .map(|peer| Inbound::direct("telegram", peer.to_string()).with_agent(agent.clone()))
            .collect(),
    };
    let beginnings = gateway.senders.iter().map(|sender| gateway.introduce(sender, scene));
    try_join_all(beginnings).await?;

    for &at_once in scene.at_once {
        let started = Instant::now();
        let chats = (0..at_once).map(|first| gateway.chat(first, at_once, started + RUN));
        let mut times = try_join_all(chats).await?.concat();
        let rate = times.len() as f64 / started.elapsed().as_secs_f64();
        times.sort_unstable();
        let (median, slow) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        let (stored, history) = (scene.active + scene.idle, scene.compacted_megabytes);
        println!(
            "| {name} | {stored} | {history} MB | {at_once} | {rate:.0} | {median:.1?} | {slow:.1?} |"
        );
    }
    Ok(())
}

async fn add_idle_rows(backend: &impl Backend, agent: &AgentId, count: usize) -> Result<()> {
    let mut row = Row::default();
    row.set("label", "x".repeat(1000))?;
    row.touch(SystemTime::now());
    let key = |number| SessionKey::for_agent(agent, &format!("idle:{number}"));
    let rows: Vec<_> = (0..count).map(|row_number| (key(row_number), row.clone())).collect();
    for batch in rows.chunks(5000) {
        let puts = batch.iter().cloned().map(|(key, row)| RowChange::put(key, None, row));
        backend.swap_rows(SwapRows::new(agent, &puts.collect::<Vec<_>>())).await?;
    }
    Ok(())
}

/// A host on one thread, whose model answers at once.
struct Gateway {
    sessions: Sessions,
    request: Request,
    senders: Vec<Inbound>,
}

impl Gateway {
    async fn introduce(&self, sender: &Inbound, scene: &Scene) -> Result<()> {
        if scene.compacted_megabytes > 0 {
            let mut turn = self.sessions.begin(sender).await?;
            for _ in 0..scene.compacted_megabytes {
                turn.append(Message::user("peas ".repeat(200_000))).await?;
            }
            turn.append_entry(Draft::compaction("They spoke of peas.", None, 0)).await?;
            turn.finish().await?;
        }
        self.turn(sender).await
    }

    /// Goes round a share of the senders without pause, and gives the time of each turn.
    async fn chat(&self, first: usize, stride: usize, until: Instant) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for sender in self.senders.iter().skip(first).step_by(stride).cycle() {
            let started = Instant::now();
            self.turn(sender).await?;
            times.push(started.elapsed());
            if Instant::now() >= until {
                break;
            }
        }
        Ok(times)
    }

    async fn turn(&self, sender: &Inbound) -> Result<()> {
        let mut turn = self.sessions.begin(sender).await?;
        turn.append(Message::user("When should the peas go in, and how deep?")).await?;
        let prompt = loop {
            if let Step::Send(prompt) = turn.prepare(&self.request).await? {
                break prompt;
            }
        };
        let usage = Usage::new(prompt.report().size().context().total(), 60);
        let reply = "Sow them in March, two inches deep and a hand apart. ".repeat(4);
        turn.append(Message::assistant(reply).with_usage(usage)).await?;
        match turn.finish().await?.setbacks() {
            [] => Ok(()),
            [setback, ..] => Err(setback.to_string().into()),
        }
    }
}
