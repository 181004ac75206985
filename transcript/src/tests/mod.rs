//! Tests that cross the crate's modules, and the small harness that they share.

mod appending;
mod copies;
mod damage;
mod history;
mod properties;
mod random;
mod recordings;
mod reference;
mod resets;
mod vectors;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::{Branch, CommitStatus, Draft, EntryId, Header, Index, Item, Message, Scan, ScanStep};

const HEADER: &str = r#"{"type":"session","version":3,"id":"s1","cwd":"/garden"}"#;

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_767_312_000)
}

fn header(session_id: &str) -> Header {
    Header::new(session_id, "/elsewhere", now())
}

/// A message entry whose text is its id.
fn said(role: &str, id: &str, parent: Option<&str>) -> String {
    let parent = json!(parent);
    format!(
        r#"{{"type":"message","id":"{id}","parentId":{parent},"timestamp":"2026-01-02T00:00:00.000Z","message":{{"role":"{role}","content":"{id}"}}}}"#
    )
}

fn user(id: &str, parent: Option<&str>) -> String {
    said("user", id, parent)
}

fn log_of(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| line.bytes().chain(*b"\n")).collect()
}

fn lines_of(log: &[u8]) -> Vec<Value> {
    let lines = log.split(|&byte| byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

fn resume(log: &[u8]) -> Branch {
    Branch::resume().run(log).unwrap()
}

fn texts(items: &[Item]) -> Vec<String> {
    let text = |message: &Message| {
        message.str_field("summary").map_or(message.text().into(), String::from)
    };
    items.iter().map(Item::message).map(text).collect()
}

fn messages(items: &[Item]) -> Value {
    json!(items.iter().map(Item::message).collect::<Vec<_>>())
}

fn copied<T>(scan: Scan<T, Vec<u8>>, log: &[u8]) -> (T, Vec<u8>) {
    let mut copy = Vec::new();
    (scan.run_with(log, |batch| copy.extend(batch)).unwrap(), copy)
}

/// What a scan asked of its driver.
#[derive(Debug, Default)]
struct Cost {
    reads: usize,
    bytes: usize,
    used_index: bool,
}

fn metered<T>(mut scan: Scan<T>, log: &[u8]) -> (T, Cost) {
    let mut cost = Cost::default();
    loop {
        let bytes = match scan.step().unwrap() {
            ScanStep::Read(range) => &log[range.start as usize..range.end as usize],
            ScanStep::ReadLast(count) => &log[log.len().saturating_sub(count as usize)..],
            ScanStep::Index => {
                cost.used_index = true;
                scan.feed_index(Index::build().run(log).unwrap().into());
                continue;
            }
            ScanStep::Done(value) => return (value, cost),
        };
        cost.reads += 1;
        cost.bytes += bytes.len();
        scan.feed(bytes.to_vec(), log.len() as u64);
    }
}

/// A log with its branch, kept in step as a host would.
struct Session {
    log: Vec<u8>,
    branch: Branch,
}

impl Session {
    fn new() -> Self {
        Self { log: Vec::new(), branch: Branch::empty() }
    }

    fn open(log: Vec<u8>) -> Self {
        Self { branch: resume(&log), log }
    }

    fn append_all(&mut self, drafts: impl IntoIterator<Item = Draft>) -> Vec<EntryId> {
        let batch = self.branch.stage(drafts, now(), &header("s1")).unwrap();
        let ids = batch.ids().to_vec();
        self.log.extend(batch.bytes());
        if self.branch.commit(batch) == CommitStatus::NeedsResume {
            self.branch = resume(&self.log);
        }
        ids
    }

    fn append(&mut self, draft: Draft) -> EntryId {
        self.append_all([draft]).remove(0)
    }

    fn say(&mut self, text: &str) -> EntryId {
        self.append(Draft::message(Message::user(text)))
    }

    fn reply(&mut self, text: &str) -> EntryId {
        self.append(Draft::message(Message::assistant(text)))
    }

    /// About `kilobytes` of conversation.
    fn chatter(&mut self, kilobytes: usize) -> Vec<EntryId> {
        let message = Message::user("peas ".repeat(780));
        self.append_all(vec![Draft::message(message); kilobytes / 4])
    }
}
