//! Matches words to a query's stems, while running the stemmer on few of them.

use std::collections::HashMap;

use super::language::Language;

/// The cache starts again at this size, which is more than most conversations' vocabulary.
const MAX_CACHED_WORDS: usize = 1 << 14;
const MAX_CACHED_WORD_BYTES: usize = 64;
const OPENINGS: usize = 1 << 12;

/// The stems of a query, each with the number of its term.
#[derive(Debug)]
pub(super) struct Stems {
    language: Language,
    terms: HashMap<String, usize>,
    /// Whether a stem may begin with two given bytes. Stemmers change only the end of a word.
    openings: Vec<bool>,
    cache: HashMap<String, Option<usize>>,
}

impl Stems {
    pub(super) fn new(language: Language) -> Self {
        let openings = vec![false; OPENINGS];
        Self { language, terms: HashMap::new(), openings, cache: HashMap::new() }
    }

    /// Adds a folded word's stem as `term`, unless it has a term already. Returns the stem's term,
    /// or `None` if the word has no stem.
    pub(super) fn add(&mut self, word: &str, term: usize) -> Option<usize> {
        let stem = self.language.stem(word)?;
        self.openings[opening(word)] = true;
        self.openings[opening(&stem)] = true;
        Some(*self.terms.entry(stem).or_insert(term))
    }

    /// Returns the term of a folded word's stem.
    pub(super) fn term(&mut self, word: &str) -> Option<usize> {
        if !self.openings[opening(word)] || word.len() > MAX_CACHED_WORD_BYTES {
            return None;
        }
        if let Some(term) = self.cache.get(word) {
            return *term;
        }
        let term = self.terms.get(&self.language.stem(word)?).copied();
        if self.cache.len() >= MAX_CACHED_WORDS {
            self.cache.clear();
        }
        self.cache.insert(word.to_owned(), term);
        term
    }
}

fn opening(word: &str) -> usize {
    word.bytes().take(2).fold(0, |hash, byte| hash * 64 + usize::from(byte)) % OPENINGS
}
