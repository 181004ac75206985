//! turnkeep's side of the comparison that `benches/peers/run` makes, at the default settings.
//!
//! `peers files|sqlite CASE FOLDER ARGUMENT...` runs one case. `compare.py` describes them.

mod meter;

use std::hint::black_box;
use std::path::Path;
use std::time::SystemTime;
use std::{env, fs, thread};

use futures_lite::future::block_on;
use futures_util::future::try_join_all;
use serde_json::json;
use turnkeep::storage::{Append, Backend, LeaseRequest, LockSettings, RowChange, SwapRows};
use turnkeep::transcript::{MessageView, Part};
use turnkeep::{
    AgentId, Api, Block, Extractive, Files, Inbound, Message, Model, Request, Row, Sessions,
    Sqlite, Step, Turn, Usage,
};

use crate::meter::{CROWD, EXCHANGES, QUESTION, Result, answer, measure, user_of};

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["files", case, folder, rest @ ..] => run(Files::open(folder)?, case, rest),
        ["sqlite", case, folder, rest @ ..] => {
            run(Sqlite::open(Path::new(folder).join("sessions.db"))?, case, rest)
        }
        // `cargo bench` and `cargo test --all-targets` start this program too.
        _ => {
            eprintln!("For the comparison with other libraries: benches/peers/run");
            Ok(())
        }
    }
}

fn run(backend: impl Backend + Clone, case: &str, arguments: &[&str]) -> Result<()> {
    let host = Host::new(backend.clone())?;
    match (case, arguments) {
        ("import", [file]) => block_on(import(&backend, &host, &fs::read(file)?)),
        ("seed", [stored]) => {
            Vec::from_iter(0..stored.parse()?).chunks(CROWD).try_for_each(|users| {
                block_on(try_join_all(users.iter().map(|user| host.turn(*user, EXCHANGES - 1))))
                    .map(drop)
            })
        }
        ("resume", [count, _]) => {
            measure(count.parse()?, 1, |_| block_on(Host::new(backend.clone())?.resume()))
        }
        ("turn", [count, stored]) => {
            let stored = stored.parse()?;
            measure(count.parse()?, 1, |number| block_on(host.turn(user_of(number, stored), 0)))
        }
        ("crowd", [count, stored]) => {
            let stored = stored.parse()?;
            measure(count.parse()?, stored, |_| host.serve_everyone(stored))
        }
        ("step", [count, live]) => {
            let mut turn = block_on(host.sessions.begin(&sender(0)))?;
            block_on(turn.append(Message::user(QUESTION)))?;
            block_on(turn.append_all((0..live.parse::<usize>()? / 2).flat_map(tool_use)))?;
            measure(count.parse()?, 1, |number| block_on(host.step(&mut turn, usize::MAX - number)))
        }
        _ => Err(format!("there is no case `{case}` with these arguments").into()),
    }
}

/// A host whose model answers at once.
struct Host {
    sessions: Sessions,
    request: Request,
}

impl Host {
    fn new(backend: impl Backend) -> Result<Self> {
        Ok(Self {
            sessions: Sessions::builder(backend).summarizer(Extractive).build()?,
            request: Request::new(Model::new(Api::AnthropicMessages, "claude-opus-4-5", 1_000_000)),
        })
    }

    async fn turn(&self, user: usize, earlier_exchanges: usize) -> Result<usize> {
        let mut turn = self.sessions.begin(&sender(user)).await?;
        if earlier_exchanges > 0 {
            let exchange = |_| [Message::user(QUESTION), Message::assistant(answer())];
            turn.append_all((0..earlier_exchanges).flat_map(exchange)).await?;
        }
        turn.append(Message::user(QUESTION)).await?;
        let (messages, tokens) = self.prepare(&mut turn).await?;
        turn.append(Message::assistant(answer()).with_usage(Usage::new(tokens, 60))).await?;
        match turn.finish().await?.setbacks() {
            [] => Ok(messages),
            [setback, ..] => Err(setback.to_string().into()),
        }
    }

    /// Gives every user one turn, with a thread for each core and a crowd of turns among them.
    fn serve_everyone(&self, stored: usize) -> Result<usize> {
        let cores = thread::available_parallelism()?.get();
        let lane = async |first: usize| {
            let mut messages = 0;
            for user in (first..stored).step_by(CROWD) {
                messages = self.turn(user, 0).await?;
            }
            Result::Ok(messages)
        };
        let share = |core| block_on(try_join_all((core..CROWD).step_by(cores).map(&lane)));
        thread::scope(|scope| {
            let threads = Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
            threads.into_iter().try_fold(0, |most, thread| {
                let seen = thread.join().map_err(|_| "a thread panicked")??;
                Ok(seen.into_iter().fold(most, usize::max))
            })
        })
    }

    async fn step(&self, turn: &mut Turn, number: usize) -> Result<usize> {
        for message in tool_use(number) {
            turn.append(message).await?;
        }
        Ok(self.prepare(turn).await?.0)
    }

    /// Returns the number of messages in the next prompt, and of its tokens.
    async fn prepare(&self, turn: &mut Turn) -> Result<(usize, u64)> {
        loop {
            if let Step::Send(prompt) = turn.prepare(&self.request).await? {
                return Ok((prompt.messages().len(), prompt.report().size().context().total()));
            }
        }
    }

    /// Reads the live messages and goes through their text, so that no decoding is put off.
    async fn resume(&self) -> Result<usize> {
        let key = self.sessions.route(&sender(0)).await?;
        let branch = self.sessions.reader(&key).await?.ok_or("no session")?.context().await?;
        let length = |part| match part {
            Part::Text(text) | Part::Thinking { text, .. } => text.len(),
            Part::ToolCall { arguments, .. } => arguments.len(),
            _ => 0,
        };
        black_box(branch.items().iter().flat_map(MessageView::parts).map(length).sum::<usize>());
        Ok(branch.items().len())
    }
}

fn sender(user: usize) -> Inbound {
    Inbound::direct("telegram", user.to_string())
}

fn tool_use(number: usize) -> [Message; 2] {
    let id = format!("call_{number}");
    let call = Block::tool_call(id.as_str(), "timetable", json!({ "page": number }));
    [Message::assistant_blocks([call]), Message::tool_result(id.as_str(), "timetable", answer())]
}

/// Stores a transcript as the first user's session.
async fn import(backend: &impl Backend, host: &Host, transcript: &[u8]) -> Result<()> {
    let (agent, key) = (AgentId::default(), host.sessions.route(&sender(0)).await?);
    let lease = backend.lease(LeaseRequest::new(&agent, &key, LockSettings::default())).await?;
    backend.append(Append::new(&lease, "long.jsonl", None, transcript)).await?;
    let mut row = Row::parse(r#"{"sessionId": "long"}"#)?;
    row.touch(SystemTime::now());
    backend.swap_rows(SwapRows::new(&agent, &[RowChange::put(key, None, row)])).await?;
    Ok(backend.release(lease).await?)
}
