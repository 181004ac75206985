//! Ranks messages against a query, with a variant of BM25.

use std::collections::HashSet;

use serde_json::Value;

use super::hit::SearchHit;
use super::query::{Occurrence, Query};
use super::repeats::{Repeats, identity};
use crate::{Item, Message, MessageView, Part, Role};

const DEFAULT_LIMIT: usize = 10;
/// How rare a word is becomes known only as the messages go by, so this many more candidates
/// than were asked for stay in the running.
const SPARE_CANDIDATES: usize = 512;
/// Summaries repeat the words of what they cover, and must not crowd it out.
const SUMMARY_WEIGHT: f64 = 0.5;
/// How much frequency and brevity count beside having a word at all.
const FREQUENCY_WEIGHT: f64 = 0.3;
const NEARBY_BYTES: usize = 160;

/// A ranked search that is fed a conversation one message at a time.
///
/// It reads text, reasoning, call arguments and results, in any script, whatever their case,
/// accents or Unicode form. Messages that have more of the query's rarer words come first, and the
/// later of two equals. Memory does not grow with the conversation.
///
/// ```
/// use turnkeep_transcript::Search;
/// use turnkeep_transcript::{Item, Message};
///
/// let mut search = Search::new("cafe address");
/// search.feed(&Item::new("a1".into(), Message::user("Meet me at the Café Zürich")));
/// search.feed(&Item::new("a2".into(), Message::assistant("Noted.")));
/// let hits = search.finish();
/// assert_eq!(hits.len(), 1);
/// assert_eq!(hits[0].entry_id().as_str(), "a1");
/// ```
#[derive(Debug)]
pub struct Search {
    query: Query,
    limit: usize,
    messages: u64,
    bytes: u64,
    /// For each term, how many messages have it.
    messages_with: Vec<u64>,
    candidates: Vec<Candidate>,
    repeats: Repeats,
}

/// A matching message, with what is needed to score it again.
#[derive(Debug)]
struct Candidate {
    hit: SearchHit,
    identity: u64,
    position: u64,
    bytes: usize,
    weight: f64,
    occurrences: Vec<Occurrence>,
    score: f64,
}

impl Search {
    /// Creates a search for the words of `query`, which has no operators. The default limit is ten.
    pub fn new(query: &str) -> Self {
        let query = Query::new(query);
        Self {
            messages_with: vec![0; query.weights.len()],
            query,
            limit: DEFAULT_LIMIT,
            messages: 0,
            bytes: 0,
            candidates: Vec::new(),
            repeats: Repeats::default(),
        }
    }

    /// Sets the maximum number of hits.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Searches the next message, oldest first. One without an entry id, or fed before, is skipped.
    pub fn feed(&mut self, item: &Item) {
        let Some(entry_id) = item.entry_id().filter(|_| self.repeats.is_new(item)) else { return };
        let text = searchable_text(item.message());
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(text.len() as u64);

        let occurrences = self.query.occurrences(&text);
        for occurrence in &occurrences {
            self.messages_with[occurrence.term] += 1;
        }
        let Some(offset) = self.best_offset(&occurrences) else { return };
        self.candidates.push(Candidate {
            hit: SearchHit::new(entry_id.clone(), item.message(), &text, offset),
            identity: identity(item),
            position: self.messages,
            bytes: text.len(),
            weight: if is_summary(item.message()) { SUMMARY_WEIGHT } else { 1.0 },
            occurrences,
            score: 0.0,
        });
        let kept = self.limit.saturating_add(SPARE_CANDIDATES);
        if self.candidates.len() / 2 >= kept {
            self.keep_best(kept);
        }
    }

    /// Returns the hits, best first.
    pub fn finish(mut self) -> Vec<SearchHit> {
        self.keep_best(self.limit);
        self.candidates.into_iter().map(|candidate| candidate.hit).collect()
    }

    /// Returns a term's weight times its inverse document frequency so far.
    fn worth(&self, term: usize) -> f64 {
        let rarity = (self.messages as f64 + 1.0) / (self.messages_with[term] as f64 + 0.5);
        self.query.weights[term] * rarity.ln()
    }

    /// Returns the offset at which an excerpt would show the most.
    fn best_offset(&self, occurrences: &[Occurrence]) -> Option<usize> {
        let worth_from = |start: usize| -> f64 {
            let is_near =
                |other: &&Occurrence| (start..start + NEARBY_BYTES).contains(&other.first_offset);
            occurrences.iter().filter(is_near).map(|other| self.worth(other.term)).sum()
        };
        let offsets = occurrences.iter().map(|occurrence| occurrence.first_offset);
        let best = offsets.map(|at| (worth_from(at), at)).max_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, offset)| offset)
    }

    /// Scores by BM25 with a floor under each term, so that a long message with every word beats a
    /// short one with some.
    fn score(&self, candidate: &Candidate) -> f64 {
        let relative_length = candidate.bytes as f64 * self.messages as f64 / self.bytes as f64;
        let damping = 0.3 + 0.9 * relative_length;
        let terms = candidate.occurrences.iter().map(|occurrence| {
            let count = f64::from(occurrence.count);
            self.worth(occurrence.term) * (1.0 + FREQUENCY_WEIGHT * count / (count + damping))
        });
        candidate.weight * terms.sum::<f64>()
    }

    fn keep_best(&mut self, count: usize) {
        let mut candidates = std::mem::take(&mut self.candidates);
        for candidate in &mut candidates {
            candidate.score = self.score(candidate);
        }
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.position.cmp(&a.position)));
        let mut listed = HashSet::new();
        candidates.retain(|candidate| listed.insert(candidate.identity));
        candidates.truncate(count);
        self.candidates = candidates;
    }
}

fn is_summary(message: &Message) -> bool {
    matches!(message.role(), Role::CompactionSummary | Role::BranchSummary)
}

fn searchable_text(message: &Message) -> String {
    if is_summary(message) {
        return message.str_field("summary").unwrap_or_default().to_owned();
    }
    let mut found = String::new();
    for part in message.parts() {
        match part {
            Part::Text(text) | Part::Thinking { text, .. } => push_line(&mut found, text),
            Part::ToolCall { name, arguments, .. } => {
                push_line(&mut found, name);
                push_arguments(&mut found, arguments);
            }
            _ => {}
        }
    }
    found
}

/// Appends decoded arguments, since the `n` of an escaped line break would join the next word.
fn push_arguments(found: &mut String, arguments: &str) {
    let Ok(decoded) = serde_json::from_str(arguments) else { return push_line(found, arguments) };
    let mut pending: Vec<Value> = vec![decoded];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => push_line(found, &text),
            Value::Array(values) => pending.extend(values.into_iter().rev()),
            Value::Object(fields) => pending
                .extend(fields.into_iter().rev().flat_map(|(name, value)| [value, name.into()])),
            scalar => push_line(found, &scalar.to_string()),
        }
    }
}

fn push_line(found: &mut String, line: &str) {
    if !found.is_empty() {
        found.push('\n');
    }
    found.push_str(line);
}
