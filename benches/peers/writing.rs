//! Cases that write. OpenClaw reads each of our files back.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use futures_lite::future::block_on;
use turnkeep::storage::{Append, Backend, LeaseRequest, LockSettings, Position, ReadLog};
use turnkeep::transcript::{Branch, CommitStatus, Header};
use turnkeep::{AgentId, Draft, Durability, Files, Message, SessionKey};

use crate::Result;
use crate::host::{Host, LOG, comparable, stored_messages};
use crate::openclaw::OpenClaw;
use crate::report::{Comparison, agree};
use crate::timing::{batched, median};

/// A sample appends this many of the file's first messages.
const BATCH: u32 = 1000;

/// A prime, so that stepping by it visits every row.
const ROW_STRIDE: usize = 7919;

pub(crate) fn append(peer: &OpenClaw) -> Result<Comparison> {
    let file = peer.compacted(2)?;
    let (run, script) = (peer.bench("append", &file)?, Script::of(&file)?);
    let host = Host::with_transcript(&file)?;
    let mut turn = block_on(host.builder()?.build()?.begin_key(&host.key))?;
    let turnkeep = batched(BATCH, 15, |call| Ok(block_on(turn.append(script.message(call)))?))?;
    block_on(turn.finish())?;
    script.check(peer, &host)?;

    let mut log = File::options().append(true).open(host.transcript())?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep,
        floor: Some(batched(BATCH, 15, |call| Ok(log.write_all(script.line(call))?))?),
        through: "Turn::append",
        beside: Vec::new(),
    })
}

/// OpenClaw's call touches no store, and a turn writes its row twice. So the like of that call is
/// one layer down.
pub(crate) fn append_locked(peer: &OpenClaw) -> Result<Comparison> {
    let file = peer.compacted(2)?;
    let (run, script) = (peer.bench("append-locked", &file)?, Script::of(&file)?);
    let host = Host::with_transcript(&file)?;
    let mut writer = block_on(LockingWriter::open(&host))?;
    let turnkeep = batched(BATCH, 5, |call| block_on(writer.append(script.message(call))))?;
    script.check(peer, &host)?;

    let (transcript, lock) = (host.transcript(), host.transcript().with_extension("lock"));
    let floor = batched(BATCH, 5, |call| {
        File::create_new(&lock)?.write_all(b"{}")?;
        File::options().append(true).open(&transcript)?.write_all(script.line(call))?;
        Ok(fs::remove_file(&lock)?)
    })?;

    let host = Host::with_transcript(&file)?;
    let sessions = host.builder()?.build()?;
    let whole_turn = batched(BATCH / 10, 5, |call| {
        let mut turn = block_on(sessions.begin_key(&host.key))?;
        block_on(turn.append(script.message(call)))?;
        Ok(block_on(turn.finish())?)
    })?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep,
        floor: Some(floor),
        through: "Files and Branch",
        beside: vec![("Sessions: begin_key, append and finish, with two row writes", whole_turn)],
    })
}

pub(crate) fn store(peer: &OpenClaw, rows: u32, durability: Durability) -> Result<Comparison> {
    let file = peer.store(rows)?;
    let (run, host) = (peer.bench("store", &file)?, Host::empty()?);
    fs::copy(&file, host.store())?;
    let sessions = host.builder()?.durability(durability).build()?;
    let rows = block_on(sessions.rows(&AgentId::default()))?;
    let mut patches = Vec::new();
    let turnkeep = median(|| {
        let (key, _) = &rows[patches.len() * ROW_STRIDE % rows.len()];
        let tokens = patches.len();
        patches.push(key);
        Ok(block_on(sessions.update_row(key, |row| row.set("totalTokens", tokens)))?)
    })?;

    let (mut expected, found) = (peer.read_store(&file)?, peer.read_store(&host.store())?);
    for (tokens, key) in patches.iter().map(|key| key.as_str()).enumerate() {
        expected[key]["totalTokens"] = tokens.into();
        expected[key]["updatedAt"] = found[key]["updatedAt"].clone();
    }
    agree("the count of rows", found.len(), run.rows)?;
    agree("the rows", found, expected)?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep,
        floor: Some(write_and_rename(&host.store(), durability)?),
        through: "Sessions::update_row",
        beside: Vec::new(),
    })
}

fn write_and_rename(store: &Path, durability: Durability) -> Result<Duration> {
    let (bytes, temporary) = (fs::read(store)?, store.with_extension("tmp"));
    let folder = File::open(store.with_file_name(""))?;
    let sync = |file: &File| if durability == Durability::Power { file.sync_all() } else { Ok(()) };
    median(|| {
        let mut file = File::create(&temporary)?;
        file.write_all(&bytes)?;
        sync(&file)?;
        fs::rename(&temporary, store)?;
        Ok(sync(&folder)?)
    })
}

/// The messages that both sides append, in a cycle.
struct Script {
    messages: Vec<Message>,
    lines: Vec<String>,
}

impl Script {
    fn of(file: &Path) -> Result<Self> {
        let mut messages = stored_messages(file)?;
        messages.truncate(BATCH as usize);
        let lines = comparable(&messages).iter().map(|message| format!("{message}\n")).collect();
        Ok(Self { messages, lines })
    }

    fn message(&self, call: usize) -> Message {
        self.messages[call % BATCH as usize % self.messages.len()].clone()
    }

    fn line(&self, call: usize) -> &[u8] {
        self.lines[call % BATCH as usize % self.lines.len()].as_bytes()
    }

    fn check(&self, peer: &OpenClaw, host: &Host) -> Result<()> {
        let found = peer.context(&host.transcript())?.messages;
        let last_batch = found.last_chunk::<{ BATCH as usize }>().into_iter().flatten();
        let appended = (0..BATCH as usize).map(|call| self.message(call));
        agree("the appended messages", comparable(appended), comparable(last_batch))
    }
}

/// Holds nothing between appends but what it has read.
struct LockingWriter {
    files: Files,
    agent: AgentId,
    key: SessionKey,
    header: Header,
    branch: Branch,
    end: Position,
}

impl LockingWriter {
    async fn open(host: &Host) -> Result<Self> {
        let (files, agent) = (Files::at_store(host.store())?, AgentId::default());
        let whole = files.read(ReadLog::last(&agent, LOG, u64::MAX)).await?.ok_or("no log")?;
        let branch = Branch::resume().run(whole.bytes())?;
        let header = branch.header().ok_or("the log has no header")?.clone();
        Ok(Self { files, agent, key: host.key.clone(), header, branch, end: whole.end() })
    }

    /// Leases, appends and releases. The append takes the transcript's lock, and fails if another
    /// writer has moved the leaf.
    async fn append(&mut self, message: Message) -> Result<()> {
        let Self { files, agent, key, header, branch, end } = self;
        let lease = files.lease(LeaseRequest::new(agent, key, LockSettings::default())).await?;
        let batch = branch.stage([Draft::message(message)], SystemTime::now(), header)?;
        *end = files.append(Append::new(&lease, LOG, Some(*end), batch.bytes())).await?;
        if branch.commit(batch) != CommitStatus::Current {
            return Err("the branch could not follow its own append".into());
        }
        Ok(files.release(lease).await?)
    }
}
