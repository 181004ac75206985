//! The stop words and Snowball stemmers of a query's language.

use std::borrow::Cow;
use std::collections::HashSet;

use frostem::{Algorithm, Stemmer};

/// The languages of the Latin script, by the code of their stop words. The first of equals wins.
const LATIN: &[(&str, Algorithm)] = &[
    ("es", Algorithm::Spanish),
    ("fr", Algorithm::French),
    ("de", Algorithm::German),
    ("pt", Algorithm::Portuguese),
    ("it", Algorithm::Italian),
    ("nl", Algorithm::Dutch),
    ("sv", Algorithm::Swedish),
    ("da", Algorithm::Danish),
    ("no", Algorithm::Norwegian),
    ("fi", Algorithm::Finnish),
    ("hu", Algorithm::Hungarian),
    ("ro", Algorithm::Romanian),
    ("tr", Algorithm::Turkish),
];
/// The stop words of other scripts, which no Latin word can be mistaken for.
const OTHER_STOP_WORDS: [&str; 2] = ["ru", "el"];
/// One stop word shows no language: `door`, `son` and `war` are all in some language's list.
const MIN_STOP_WORDS: usize = 2;
/// A longer word is a hash or an encoding, and has no stem.
const MAX_WORD_BYTES: usize = 64;

/// The language in which words of the Latin script are read. Other scripts imply their own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Language {
    code: &'static str,
    algorithm: Algorithm,
}

impl Language {
    const ENGLISH: Self = Self { code: "en", algorithm: Algorithm::English };

    /// Returns the language with the most stop words among these lowercase words, or else English.
    pub(super) fn of<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let words: HashSet<_> = words.collect();
        // Related languages share their short words, so the longer ones decide between equals.
        let found = |code| {
            let found = stop_words(code).iter().filter(|word| words.contains(*word));
            found.fold((0, 0), |(count, bytes), word| (count + 1, bytes + word.len()))
        };
        let needed = MIN_STOP_WORDS.max(found(Self::ENGLISH.code).0 + 1);
        let others =
            LATIN.iter().rev().map(|&(code, algorithm)| (found(code), Self { code, algorithm }));
        let best =
            others.filter(|((count, _), _)| *count >= needed).max_by_key(|(found, _)| *found);
        best.map_or(Self::ENGLISH, |(_, language)| language)
    }

    pub(super) fn is_stop_word(self, lowercase: &str) -> bool {
        let mut codes = OTHER_STOP_WORDS.into_iter().chain([self.code]);
        codes.any(|code| stop_words(code).contains(&lowercase))
    }

    /// Returns the stem of a folded word, or `None` if no stemmer applies to it.
    pub(super) fn stem(self, word: &str) -> Option<String> {
        if word.len() > MAX_WORD_BYTES || word.bytes().any(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let (algorithm, word) = match word.chars().next()? {
            'a'..='\u{24F}' => (self.algorithm, Cow::from(word)),
            '\u{370}'..='\u{3FF}' => (Algorithm::Greek, word.into()),
            '\u{400}'..='\u{4FF}' => (Algorithm::Russian, with_short_i(word).into()),
            '\u{900}'..='\u{97F}' => (Algorithm::Hindi, word.into()),
            _ => return None,
        };
        Some(Stemmer::new(algorithm).stem(&word).into_owned())
    }
}

fn stop_words(code: &str) -> &'static [&'static str] {
    stop_words::lookup(code).unwrap_or_default()
}

/// Restores the `й` that folding made an `и`, since the stemmer looks for it in endings.
fn with_short_i(word: &str) -> String {
    let mut is_after_vowel = false;
    let restore = |letter| {
        let letter = if letter == 'и' && is_after_vowel { 'й' } else { letter };
        is_after_vowel = "аеиоуыэюя".contains(letter);
        letter
    };
    word.chars().map(restore).collect()
}
