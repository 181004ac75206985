//! Puts the questions of the corpus's `recall.jsonl` to a search. A benchmark uses this too.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use serde::Deserialize;
use turnkeep::Message;
use turnkeep::context::Search;
use turnkeep::transcript::Item;

#[derive(Deserialize)]
struct Conversation {
    messages: Vec<Said>,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Said {
    role: String,
    text: String,
    timestamp: u64,
}

#[derive(Deserialize)]
struct Question {
    text: String,
    evidence: BTreeSet<usize>,
}

/// For each message that answers a question, its place among the first ten hits.
pub(crate) type Ranks = Vec<Option<usize>>;

/// Returns the ranks for each question of each conversation.
pub(crate) fn ask_all(corpus: &Path) -> io::Result<Vec<Vec<Ranks>>> {
    let ask_each = |line| {
        let Conversation { messages, questions } = serde_json::from_str(line)?;
        let items: Vec<_> = messages.into_iter().enumerate().map(item).collect();
        Ok(questions.iter().map(|question| ask(question, &items)).collect())
    };
    fs::read_to_string(corpus.join("recall.jsonl"))?.lines().map(ask_each).collect()
}

/// Returns the share of a question's evidence that is in the first `hits`, averaged over questions.
pub(crate) fn recall(questions: &[Ranks], hits: usize) -> f64 {
    let share = |ranks: &Ranks| {
        ranks.iter().flatten().filter(|rank| **rank < hits).count() as f64 / ranks.len() as f64
    };
    questions.iter().map(share).sum::<f64>() / questions.len() as f64
}

fn item((index, Said { role, text, timestamp }): (usize, Said)) -> Item {
    let message = if role == "user" { Message::user(text) } else { Message::assistant(text) };
    let time = UNIX_EPOCH + Duration::from_millis(timestamp);
    Item::new(index.to_string().into(), message.with_timestamp(time))
}

fn ask(question: &Question, items: &[Item]) -> Ranks {
    let mut search = Search::new(&question.text).with_limit(10);
    items.iter().for_each(|item| search.feed(item));
    let hits = search.finish();
    let rank = |index: &usize| {
        hits.iter().position(|hit| Some(hit.entry_id()) == items[*index].entry_id())
    };
    question.evidence.iter().map(rank).collect()
}
