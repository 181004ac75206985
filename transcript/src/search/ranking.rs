//! Ranks messages against a query, by their own words and those of their neighbours.

use std::collections::{HashSet, VecDeque};

use smol_str::SmolStr;

use super::bm25::{Evidence, Statistics};
use super::hit::SearchHit;
use super::query::{Occurrence, Query};
use super::repeats::{Repeats, identity};
use super::text::{is_summary, searchable_text};
use crate::Item;

const DEFAULT_LIMIT: usize = 10;
/// How rare a word is becomes known only as the messages go by, so this many more candidates
/// than were asked for stay in the running.
const SPARE_CANDIDATES: usize = 512;
/// Summaries repeat the words of what they cover, and must not crowd it out.
const SUMMARY_WEIGHT: f64 = 0.5;
/// An answer seldom repeats the words of its question, so a term also counts for this many
/// messages on either side.
const NEIGHBORS: usize = 4;
/// The share of a term's strength that is left after each step to a neighbour.
const NEIGHBOR_SHARE: f64 = 0.7;
const NEARBY_BYTES: usize = 160;

/// A ranked search that is fed a conversation one message at a time.
///
/// It reads text, reasoning, call arguments, results, file names and senders, in any script,
/// whatever their case, accents or Unicode form. A query may be a question: its stop words are
/// dropped, its other words match by their stems, and a month or year matches the messages' dates.
/// Messages that have more of its rarer words, or are near others that do, come first, and the
/// later of two equals. Memory does not grow with the conversation.
///
/// A query has no operators, and about its first 64 words count, stop words aside.
///
/// | Subject | Rule |
/// | --- | --- |
/// | What is read | Text, reasoning, call arguments, tool results, file names and summaries. Summaries count half. |
/// | Spelling | Case, accents, Unicode form, and Arabic and Hebrew vowel marks are ignored. |
/// | Language | Latin script is read as English, unless the query has two stop words or more, and more than of English, in Danish, Dutch, Finnish, French, German, Hungarian, Italian, Norwegian, Portuguese, Romanian, Spanish, Swedish or Turkish. Cyrillic is read as Russian, Devanagari as Hindi, and Greek as Greek. |
/// | Stop words | NLTK's lists for those languages but Hindi are dropped from the query, unless nothing is left. One with a capital inside a sentence (`Will`, `IT`) or beside an underscore stays. |
/// | Stems | A word's Snowball stem has 60% of its weight, its exact form 20%, and its first five letters 20%. Arabic and Hebrew words match, for less, without their clitics. |
/// | Scripts without spaces | Chinese, Japanese, Korean, Thai, Lao, Khmer and Burmese match by pairs of characters. |
/// | Senders | A sender's name or id matches their messages, for more than a mention does. A hit gives its sender, and the tools show it quoted. |
/// | Dates | A year, an English month name or `2024-05` also matches the messages written then, in UTC. Days and phrases such as "last week" do not. |
/// | Ranking | BM25+ with k1 = 1.2, b = 0.75 and δ = 1. A message counts as at least half the mean length. |
/// | Neighbours | A term also counts for the four messages on either side, 0.7 times as much with each step. A hit must match something itself. |
///
/// ```
/// use turnkeep_transcript::Search;
/// use turnkeep_transcript::{Item, Message};
///
/// let mut search = Search::new("Where is the cafe?");
/// search.feed(&Item::new("a1".into(), Message::user("Meet me at the Café Zürich")));
/// search.feed(&Item::new("a2".into(), Message::assistant("That is noted.")));
/// let hits = search.finish();
/// assert_eq!(hits.len(), 1);
/// assert_eq!(hits[0].entry_id().as_str(), "a1");
/// ```
#[derive(Debug)]
pub struct Search {
    query: Query,
    limit: usize,
    statistics: Statistics,
    /// The last few messages, oldest first, which the next one is a neighbour of.
    recent: VecDeque<Recent>,
    candidates: Vec<Candidate>,
    repeats: Repeats,
    earlier_session: Option<SmolStr>,
}

/// A message that still has neighbours to come.
#[derive(Debug)]
struct Recent {
    occurrences: Vec<Occurrence>,
    bytes: usize,
    candidate: Option<Candidate>,
}

/// A matching message, with what is needed to score it again.
#[derive(Debug)]
struct Candidate {
    hit: SearchHit,
    identity: u64,
    position: u64,
    weight: f64,
    /// The strongest evidence for each term.
    evidence: Vec<Option<Evidence>>,
    is_by_date_alone: bool,
    score: f64,
}

impl Search {
    /// Creates a search for the words of `query`, which has no operators. The default limit is ten.
    pub fn new(query: &str) -> Self {
        let query = Query::new(query);
        Self {
            statistics: Statistics::new(query.weights.len()),
            query,
            limit: DEFAULT_LIMIT,
            recent: VecDeque::new(),
            candidates: Vec::new(),
            repeats: Repeats::default(),
            earlier_session: None,
        }
    }

    /// Sets the maximum number of hits.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Starts on the messages of an earlier session, or with `None` on those of the present one.
    /// They are no neighbours of the messages fed before.
    #[doc(hidden)]
    pub fn begin_session(&mut self, earlier: Option<&str>) {
        self.settle(0);
        self.earlier_session = earlier.map(SmolStr::new);
    }

    /// Searches the next message, oldest first. One without an entry id, or fed before, is skipped.
    pub fn feed(&mut self, item: &Item) {
        let Some(entry_id) = item.entry_id().filter(|_| self.repeats.is_new(item)) else { return };
        let (message, text) = (item.message(), searchable_text(item.message()));
        let (bytes, occurrences) = (text.len(), self.query.occurrences(&text));
        let sender = message.sender();
        let in_sender = sender.as_ref().map(|sender| self.query.occurrences(&sender.to_string()));
        let (in_sender, periods) = (in_sender.unwrap_or_default(), self.query.periods_of(message));

        let is_by_date_alone = occurrences.is_empty() && in_sender.is_empty();
        let is_match = !is_by_date_alone || !periods.is_empty();
        let mut evidence = vec![None; if is_match { self.query.weights.len() } else { 0 }];
        for &Occurrence { term, count, .. } in &occurrences {
            evidence[term] = Some(Evidence::Text { count, bytes, share: 1.0 });
        }
        in_sender.iter().for_each(|found| evidence[found.term] = Some(Evidence::Sender));
        periods.iter().for_each(|term| evidence[*term] = Some(Evidence::Date));
        let position = self.statistics.add(bytes, terms(&evidence));

        let candidate = is_match.then(|| {
            let (offset, session) = (self.best_offset(&occurrences), self.earlier_session.clone());
            Candidate {
                hit: SearchHit::new(entry_id.clone(), message, sender, session, &text, offset),
                identity: identity(item),
                position,
                weight: if is_summary(message) { SUMMARY_WEIGHT } else { 1.0 },
                evidence,
                is_by_date_alone,
                score: 0.0,
            }
        });
        // A summary is about what came long before it, and not about its neighbours.
        if is_summary(message) {
            self.candidates.extend(candidate);
        } else {
            self.add_neighbor(Recent { occurrences, bytes, candidate });
        }
        self.settle(NEIGHBORS);
    }

    /// Returns the hits, best first.
    pub fn finish(mut self) -> Vec<SearchHit> {
        self.settle(0);
        // A date that all messages share picks none of them out.
        self.candidates.retain(|candidate| {
            !candidate.is_by_date_alone
                || candidate.evidence.iter().enumerate().any(|(term, evidence)| {
                    matches!(evidence, Some(Evidence::Date))
                        && !self.statistics.is_in_every_message(term)
                })
        });
        self.keep_best(self.limit);
        self.candidates.into_iter().map(|candidate| candidate.hit).collect()
    }

    fn add_neighbor(&mut self, mut newest: Recent) {
        let mut share = 1.0;
        for earlier in self.recent.iter_mut().rev() {
            share *= NEIGHBOR_SHARE;
            earlier.borrow_terms(&newest, share, &self.statistics);
            newest.borrow_terms(earlier, share, &self.statistics);
        }
        self.recent.push_back(newest);
    }

    /// Makes candidates of all but the last `waiting` messages, and bounds the candidates.
    fn settle(&mut self, waiting: usize) {
        let settled = self.recent.drain(..self.recent.len().saturating_sub(waiting));
        self.candidates.extend(settled.filter_map(|message| message.candidate));
        let kept = self.limit.saturating_add(SPARE_CANDIDATES);
        if self.candidates.len() / 2 >= kept {
            self.keep_best(kept);
        }
    }

    /// Returns a term's weight times its rarity so far.
    fn worth(&self, term: usize) -> f64 {
        self.query.weights[term] * self.statistics.rarity(term)
    }

    /// Returns the offset at which an excerpt would show the most.
    fn best_offset(&self, occurrences: &[Occurrence]) -> usize {
        let worths: Vec<_> =
            occurrences.iter().map(|found| (found.first_offset, self.worth(found.term))).collect();
        let best = worths.iter().enumerate().map(|(index, &(start, _))| {
            let near = worths[index..].iter().take_while(|(at, _)| *at < start + NEARBY_BYTES);
            (near.map(|(_, worth)| worth).sum::<f64>(), start)
        });
        best.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, offset)| offset)
    }

    fn keep_best(&mut self, count: usize) {
        let worths: Vec<_> = (0..self.query.weights.len()).map(|term| self.worth(term)).collect();
        for candidate in &mut self.candidates {
            let scores = candidate.evidence.iter().zip(&worths).filter_map(|(evidence, worth)| {
                evidence.map(|evidence| worth * self.statistics.strength(evidence))
            });
            candidate.score = candidate.weight * scores.sum::<f64>();
        }
        self.candidates
            .sort_by(|a, b| b.score.total_cmp(&a.score).then(b.position.cmp(&a.position)));
        let mut listed = HashSet::new();
        self.candidates.retain(|candidate| listed.insert(candidate.identity));
        self.candidates.truncate(count);
    }
}

impl Recent {
    /// Takes a share of each of a neighbour's terms, where that is more than it has. A message that
    /// matches nothing itself takes none, since its excerpt would not show why it was found.
    fn borrow_terms(&mut self, neighbor: &Self, share: f64, statistics: &Statistics) {
        let Some(candidate) = &mut self.candidate else { return };
        for &Occurrence { term, count, .. } in &neighbor.occurrences {
            let borrowed = Evidence::Text { count, bytes: neighbor.bytes, share };
            let held = &mut candidate.evidence[term];
            if held.is_none_or(|held| statistics.strength(held) < statistics.strength(borrowed)) {
                *held = Some(borrowed);
            }
        }
    }
}

fn terms(evidence: &[Option<Evidence>]) -> impl Iterator<Item = usize> {
    evidence.iter().enumerate().filter_map(|(term, evidence)| evidence.map(|_| term))
}
