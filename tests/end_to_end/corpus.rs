//! A real coding session of a thousand messages.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use futures_lite::future::block_on;
use serde_json::{Value, json};
use turnkeep::transcript::{Entry, Item, MessageView, Part, walk};
use turnkeep::{Api, Block, Message, Turn};
use turnkeep_testkit::skip;

use crate::replayed::Replayed;

const QUERIES: usize = 200;
const QUERY_WORDS: usize = 3;
/// A word is rare if no more messages than this have it.
const RARE: usize = 10;

pub(crate) fn recording() -> Option<String> {
    let path = Path::new(&skip::unless_set("TURNKEEP_CORPUS")?).join("before-compaction.jsonl");
    Some(fs::canonicalize(path).unwrap().to_str().unwrap().to_owned())
}

fn replays_at(window: u64) {
    let Some(recording) = recording() else { return };
    let replayed = Replayed::run(Api::AnthropicMessages, window, &[&recording]);
    replayed.assert_every_request_is_valid_and_fits();
    assert_eq!(replayed.totals.requests, 484);
    assert!(window == 200_000 || replayed.totals.compactions > 0);
}

#[test]
fn every_request_is_valid_and_fits_4_096_tokens() {
    replays_at(4_096);
}

#[test]
fn every_request_is_valid_and_fits_16_000_tokens() {
    replays_at(16_000);
}

#[test]
fn every_request_is_valid_and_fits_32_000_tokens() {
    replays_at(32_000);
}

#[test]
fn every_request_is_valid_and_fits_200_000_tokens() {
    replays_at(200_000);
}

#[test]
fn recall_finds_compacted_messages_by_rare_words_and_reads_them_back_exactly() {
    let Some(recording) = recording() else { return };
    let replayed = Replayed::run(Api::AnthropicMessages, 16_000, &[&recording, "--engine=recall"]);
    replayed.assert_every_request_is_valid_and_fits();
    let sessions = replayed.sessions().build().unwrap();
    sessions.engines().select("recall");
    let mut turn = block_on(sessions.begin_key(&replayed.key())).unwrap();

    let messages = stored_messages(&replayed.totals.transcript);
    let in_view: HashSet<_> = turn.branch().items().iter().map(Item::entry_id).collect();
    let mut candidates = with_rare_words(&messages);
    candidates
        .retain(|(item, words)| words.len() >= QUERY_WORDS && !in_view.contains(&item.entry_id()));
    let mut random = fastrand::Rng::with_seed(1);
    let chosen = random.choose_multiple(&candidates, QUERIES);
    assert_eq!(chosen.len(), QUERIES);

    let mut found = 0;
    for (item, rare_words) in chosen {
        let query = random.choose_multiple(rare_words.iter().map(String::as_str), QUERY_WORDS);
        let hits = call(&mut turn, "recall_search", json!({"query": query.join(" "), "limit": 5}));
        let wanted = format!("id={} ", json!(item.entry_id()));
        found += usize::from(hits.lines().take(5).any(|hit| hit.starts_with(&wanted)));

        let expanded = expand(&mut turn, item);
        assert!(texts(item).all(|text| expanded.contains(text)), "{:?}", item.entry_id());
    }
    println!("{found} of {QUERIES} in the first five, from {} candidates", candidates.len());
    assert!(found * 100 >= QUERIES * 99);
}

fn stored_messages(transcript: &str) -> Vec<Item> {
    let mut entries = Vec::new();
    walk().run_with(&fs::read(transcript).unwrap(), |batch| entries.extend(batch)).unwrap();
    entries.iter().filter(|entry| entry.message().is_some()).filter_map(Entry::item).collect()
}

fn texts(item: &Item) -> impl Iterator<Item = &str> {
    item.parts().filter_map(|part| match part {
        Part::Text(text) | Part::Thinking { text, .. } => Some(text),
        Part::ToolCall { arguments, .. } => Some(arguments),
        _ => None,
    })
}

/// Runs of four letters or more, as a reader would see them: not in JSON's escapes.
fn words(item: &Item) -> BTreeSet<String> {
    let text = texts(item).collect::<Vec<_>>().join(" ").replace("\\n", " ").replace("\\t", " ");
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let is_word = |word: &&str| word.len() >= 4 && word.chars().all(char::is_alphabetic);
    words.filter(is_word).map(str::to_lowercase).collect()
}

fn with_rare_words(messages: &[Item]) -> Vec<(&Item, BTreeSet<String>)> {
    let mut all: Vec<_> = messages.iter().map(|item| (item, words(item))).collect();
    let mut counts = HashMap::<String, usize>::new();
    for word in all.iter().flat_map(|(_, words)| words) {
        *counts.entry(word.clone()).or_default() += 1;
    }
    all.iter_mut().for_each(|(_, words)| words.retain(|word| counts[word] <= RARE));
    all
}

fn call(turn: &mut Turn, tool: &str, arguments: Value) -> String {
    let reply = Message::assistant_blocks([Block::tool_call("call", tool, arguments)]);
    let result = block_on(turn.run_engine_tool(reply.tool_calls().next().unwrap()));
    let result = result.unwrap().unwrap();
    assert!(!result.is_error(), "{}", result.text());
    result.text().into_owned()
}

/// Follows each page's last line to the next, as a model would.
fn expand(turn: &mut Turn, item: &Item) -> String {
    let (mut whole, mut offset) = (String::new(), 0_u64);
    loop {
        let page = call(turn, "recall_expand", json!({"id": item.entry_id(), "offset": offset}));
        let (text, footer) = page.rsplit_once('\n').unwrap();
        whole.push_str(text);
        let Some((_, next)) = footer.split_once("offset=") else { return whole };
        offset = next.trim_end_matches(']').parse().unwrap();
    }
}
