//! Parses a query into terms, and finds them in a text.

use super::words::{Form, for_each_term};

/// Words past this many terms are ignored, which bounds the work for each word of a message.
const MAX_TERMS: usize = 128;
/// A stem says less than the word itself.
const LOOSE_WEIGHT: f64 = 0.3;

/// A parsed query, as numbered terms. The readings of one word's stem are one term.
#[derive(Debug)]
pub(super) struct Query {
    /// By last byte, so that most words of a message are turned away by an empty list.
    spellings: Vec<Vec<Spelling>>,
    pub(super) weights: Vec<f64>,
}

/// One spelling of a query term.
#[derive(Clone, Debug)]
struct Spelling {
    text: String,
    form: Form,
    term: usize,
}

/// The count and first offset of one term in one message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Occurrence {
    pub(super) term: usize,
    pub(super) count: u32,
    pub(super) first_offset: usize,
}

impl Query {
    pub(super) fn new(text: &str) -> Self {
        let mut query = Self { spellings: vec![Vec::new(); 256], weights: Vec::new() };
        let mut latest = None;
        for_each_term(text, |text, form, offset| {
            if query.weights.len() >= MAX_TERMS || query.term(text, form).is_some() {
                return;
            }
            if latest.replace((form, offset)) != Some((form, offset)) {
                query.weights.push(if form == Form::Exact { 1.0 } else { LOOSE_WEIGHT });
            }
            let spelling = Spelling { text: text.to_owned(), form, term: query.weights.len() - 1 };
            query.spellings[bucket(text)].push(spelling);
        });
        query
    }

    fn term(&self, text: &str, form: Form) -> Option<usize> {
        let is_it = |spelling: &&Spelling| spelling.form == form && spelling.text == text;
        self.spellings[bucket(text)].iter().find(is_it).map(|spelling| spelling.term)
    }

    pub(super) fn occurrences(&self, text: &str) -> Vec<Occurrence> {
        let mut found: Vec<Occurrence> = Vec::new();
        for_each_term(text, |text, form, first_offset| {
            let Some(term) = self.term(text, form) else { return };
            match found.iter_mut().find(|seen| seen.term == term) {
                Some(seen) => seen.count = seen.count.saturating_add(1),
                None => found.push(Occurrence { term, count: 1, first_offset }),
            }
        });
        found
    }
}

fn bucket(text: &str) -> usize {
    text.bytes().next_back().map_or(0, usize::from)
}
