//! Parses a query into terms, and finds them in a message.

use jiff::Timestamp;
use jiff::tz::Offset;

use super::keywords::{Keywords, Period};
use super::stems::Stems;
use super::words::{Form, Script, for_each_form, for_each_word};
use crate::Message;

/// Words past this many terms are ignored, which bounds the work for each word of a message.
const MAX_TERMS: usize = 192;
/// The weights of a word's terms add up to 1 when a message has the very word. A real stem says
/// more than its ending does, and a guessed one less.
const STEM_WEIGHT: f64 = 0.6;
const LOOSE_WEIGHT: f64 = 0.2;

/// A parsed query, as numbered terms. The loose readings of one word are one term.
#[derive(Debug)]
pub(super) struct Query {
    /// By last byte, so that most words of a message are turned away by an empty list.
    spellings: Vec<Vec<Spelling>>,
    stems: Stems,
    periods: Vec<(Period, usize)>,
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
        let Keywords { language, words, periods } = Keywords::of(text);
        let mut query = Self {
            spellings: vec![Vec::new(); 256],
            stems: Stems::new(language),
            periods: Vec::new(),
            weights: Vec::new(),
        };
        for period in periods {
            if query.periods.iter().all(|(known, _)| *known != period) && !query.is_full() {
                query.periods.push((period, query.weights.len()));
                query.weights.push(1.0);
            }
        }
        for (word, script) in words {
            query.add_word(&word, script);
        }
        query
    }

    fn is_full(&self) -> bool {
        self.weights.len() >= MAX_TERMS
    }

    fn add_word(&mut self, word: &str, script: Script) {
        let mut exact_weight = 1.0 - LOOSE_WEIGHT;
        if !self.is_full()
            && let Some(term) = self.stems.add(word, self.weights.len())
        {
            exact_weight -= STEM_WEIGHT;
            if term == self.weights.len() {
                self.weights.push(STEM_WEIGHT);
            }
        }
        let mut latest = None;
        for_each_form(word, script, |text, form, offset| {
            if self.is_full() || self.term(text, form).is_some() {
                return;
            }
            if latest.replace((form, offset)) != Some((form, offset)) {
                self.weights.push(if form == Form::Exact { exact_weight } else { LOOSE_WEIGHT });
            }
            let spelling = Spelling { text: text.to_owned(), form, term: self.weights.len() - 1 };
            self.spellings[bucket(text)].push(spelling);
        });
    }

    fn term(&self, text: &str, form: Form) -> Option<usize> {
        let is_it = |spelling: &&Spelling| spelling.form == form && spelling.text == text;
        self.spellings[bucket(text)].iter().find(is_it).map(|spelling| spelling.term)
    }

    /// Returns the terms that a text has, in the order in which they first occur.
    pub(super) fn occurrences(&mut self, text: &str) -> Vec<Occurrence> {
        let mut found: Vec<Occurrence> = Vec::new();
        // Where each term is in `found`. A query has fewer terms than a byte has values.
        let mut places = [None::<u8>; MAX_TERMS];
        let mut note = |term: Option<usize>, first_offset| {
            let Some(term) = term else { return };
            let place = *places[term].get_or_insert_with(|| {
                found.push(Occurrence { term, count: 0, first_offset });
                (found.len() - 1) as u8
            });
            let count = &mut found[usize::from(place)].count;
            *count = count.saturating_add(1);
        };
        for_each_word(text, |word, script, span| {
            note(self.stems.term(word), span.start);
            for_each_form(word, script, |text, form, offset| {
                note(self.term(text, form), span.start + offset);
            });
        });
        found
    }

    /// Returns the terms of the periods in which a message was written, by UTC.
    pub(super) fn periods_of(&self, message: &Message) -> Vec<usize> {
        let time = self.periods.first().and_then(|_| message.timestamp());
        let Some(time) = time.and_then(|time| Timestamp::try_from(time).ok()) else {
            return Vec::new();
        };
        let date = Offset::UTC.to_datetime(time).date();
        let periods = self.periods.iter().filter(|(period, _)| period.contains(date));
        periods.map(|(_, term)| *term).collect()
    }
}

fn bucket(text: &str) -> usize {
    text.bytes().next_back().map_or(0, usize::from)
}
