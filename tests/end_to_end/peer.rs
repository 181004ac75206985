//! OpenClaw and turnkeep on the same transcript.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use futures_lite::future::block_on;
use serde_json::{Value, json};
use turnkeep::transcript::Item;
use turnkeep::{Api, Block, MediaSource, Message, Model, Reader, Turn};
use turnkeep_testkit::skip;

use crate::corpus;
use crate::programs::stdout_of;
use crate::replayed::Replayed;

struct Peer(PathBuf);

impl Peer {
    fn find() -> Option<Self> {
        Some(Self(Path::new(&skip::unless_set("TURNKEEP_PEER")?).join("openclaw")))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.0);
        command.args(arguments);
        command
    }

    /// Gives the context that both agree on.
    #[track_caller]
    fn assert_same_context(&self, transcript: &str) -> Vec<Item> {
        let theirs = stdout_of(&mut self.command(&["context", transcript]));
        let theirs: Value = serde_json::from_str(&theirs).unwrap();
        let ours = block_on(async { Reader::open(transcript).await?.context().await }).unwrap();
        let messages: Vec<&Message> = ours.items().iter().map(Item::message).collect();
        assert_eq!(json!(messages), theirs["messages"]);
        assert_eq!(json!(ours.leaf()), theirs["leafId"]);
        ours.items().to_vec()
    }
}

fn exchange(mut turn: Turn, question: &str) {
    block_on(turn.append(Message::user(question))).unwrap();
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    block_on(turn.finish()).unwrap();
}

fn sample() -> Replayed {
    Replayed::run(Api::AnthropicMessages, 16_000, &[])
}

#[test]
fn it_rebuilds_the_replayed_sample_as_we_do() {
    let Some(peer) = Peer::find() else { return };
    for engine in ["legacy", "recall"] {
        let replayed = Replayed::run(Api::AnthropicMessages, 16_000, &["--engine", engine]);
        let context = peer.assert_same_context(&replayed.totals.transcript);
        assert_eq!(context[0].message().role_name(), "compactionSummary");
    }
}

#[test]
fn it_rebuilds_the_replayed_corpus_as_we_do() {
    let (Some(peer), Some(recording)) = (Peer::find(), corpus::recording()) else { return };
    let replayed = Replayed::run(Api::AnthropicMessages, 32_000, &[&recording]);
    peer.assert_same_context(&replayed.totals.transcript);
}

#[test]
fn after_taking_turns_both_rebuild_every_message() {
    let Some(peer) = Peer::find() else { return };
    let replayed = sample();
    let (sessions, transcript) =
        (replayed.sessions().build().unwrap(), &replayed.totals.transcript);
    let before = peer.assert_same_context(transcript).len();
    for question in ["One?", "Two?"] {
        exchange(block_on(sessions.begin_key(&replayed.key())).unwrap(), question);
        stdout_of(&mut peer.command(&["append", transcript, "2"]));
    }
    exchange(block_on(sessions.begin_key(&replayed.key())).unwrap(), "Three?");
    assert_eq!(peer.assert_same_context(transcript).len(), before + 10);
}

#[test]
fn it_rebuilds_and_continues_a_transcript_with_media_and_a_providers_own_content() {
    let Some(peer) = Peer::find() else { return };
    let replayed = sample();
    let (sessions, transcript) =
        (replayed.sessions().build().unwrap(), &replayed.totals.transcript);
    let media = [
        Block::media("application/pdf", MediaSource::Base64("JVBERi0x")).with_name("lease.pdf"),
        Block::media("image/png", MediaSource::Url("https://example.org/bed.png")),
    ];
    let paused = json!({"stop_reason": "pause_turn", "container": {"id": "box_1"}, "content": [
        {"type": "text", "text": "In "},
        {"type": "text", "text": "May", "citations": [{"type": "page_location", "document_index": 0}]},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    ]});
    let model = Model::new(Api::AnthropicMessages, "claude-sonnet-4-6", 200_000);
    let reply = model.read_reply(paused.to_string().as_bytes(), SystemTime::now()).unwrap();
    let mut turn = block_on(sessions.begin_key(&replayed.key())).unwrap();
    block_on(turn.append_all([Message::user_blocks(media.clone()), reply.clone()])).unwrap();
    block_on(turn.finish()).unwrap();

    stdout_of(&mut peer.command(&["append", transcript, "2"]));
    let context = peer.assert_same_context(transcript);
    let [question, answer, _, _] = context.last_chunk().unwrap();
    assert_eq!(question.message().blocks(), media);
    assert_eq!(answer.message().blocks(), reply.blocks());
    assert_eq!(answer.message().stop_reason(), reply.stop_reason());
}

#[test]
fn our_turn_waits_for_its_lock() {
    let Some(peer) = Peer::find() else { return };
    let replayed = sample();
    let (sessions, transcript) =
        (replayed.sessions().build().unwrap(), &replayed.totals.transcript);
    let mut holder = peer.command(&["hold-lock", transcript, "3"]);
    let mut holder = holder.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();

    let key = replayed.key();
    let mut beginning = Box::pin(sessions.begin_key(&key));
    let too_early =
        block_on(futures_lite::future::or(async { Some((&mut beginning).await) }, async {
            futures_timer::Delay::new(Duration::from_millis(500)).await;
            None
        }));
    assert!(too_early.is_none(), "the turn began under the other's lock");
    exchange(block_on(beginning).unwrap(), "After you.");
    assert!(holder.wait().unwrap().success());
    peer.assert_same_context(transcript);
}

#[test]
fn it_waits_for_our_turn() {
    let Some(peer) = Peer::find() else { return };
    let replayed = sample();
    let (sessions, transcript) =
        (replayed.sessions().build().unwrap(), &replayed.totals.transcript);
    let turn = block_on(sessions.begin_key(&replayed.key())).unwrap();

    let mut patient = peer.command(&["append", transcript, "2"]);
    let mut patient = patient.stdout(Stdio::null()).spawn().unwrap();
    let mut hasty = peer.command(&["append", transcript, "2"]);
    let refused =
        hasty.env("OPENCLAW_SESSION_WRITE_LOCK_ACQUIRE_TIMEOUT_MS", "1000").output().unwrap();
    let reason = String::from_utf8_lossy(&refused.stdout);
    assert!(!refused.status.success() && reason.contains("lock"), "{reason}");
    assert!(patient.try_wait().unwrap().is_none());

    exchange(turn, "Before you.");
    assert!(patient.wait().unwrap().success());
    let context = peer.assert_same_context(transcript);
    assert_eq!(context[context.len() - 4].message().text(), "Before you.");
}
