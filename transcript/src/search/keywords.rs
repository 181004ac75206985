//! Picks out of a question the words and dates that are worth looking for.

use jiff::civil::Date;

use super::language::Language;
use super::words::{Script, for_each_word};

/// Words past this many are ignored, stop words included.
const MAX_WORDS: usize = 512;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The words of a query that are not stop words, and the periods that it names.
pub(super) struct Keywords {
    pub(super) language: Language,
    /// The folded words.
    pub(super) words: Vec<(String, Script)>,
    pub(super) periods: Vec<Period>,
}

/// A month of any year, or a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Period {
    Month(i8),
    Year(i16),
}

impl Period {
    pub(super) fn contains(self, date: Date) -> bool {
        self == Self::Month(date.month()) || self == Self::Year(date.year())
    }
}

/// A word of a query, with what its spelling and punctuation say about it.
struct Token<'a> {
    folded: String,
    lowercase: String,
    script: Script,
    /// The text between the word before and this one.
    gap: &'a str,
    /// It has a capital inside a sentence, as in `Will` or `IT`, or is part of `an_identifier`.
    is_name: bool,
}

impl Keywords {
    pub(super) fn of(query: &str) -> Self {
        let mut tokens = tokens(query);
        let language = Language::of(tokens.iter().map(|token| token.lowercase.as_str()));
        let periods = (0..tokens.len()).filter_map(|index| period(&tokens, index)).collect();
        let is_keyword = |token: &Token| token.is_name || !language.is_stop_word(&token.lowercase);
        if tokens.iter().any(is_keyword) {
            tokens.retain(is_keyword);
        }
        let words = tokens.into_iter().map(|token| (token.folded, token.script)).collect();
        Self { language, words, periods }
    }
}

fn tokens(query: &str) -> Vec<Token<'_>> {
    let has_lowercase = query.contains(char::is_lowercase);
    let (mut tokens, mut previous_end) = (Vec::new(), 0);
    for_each_word(query, |folded, script, span| {
        if tokens.len() >= MAX_WORDS {
            return;
        }
        let (gap, written) = (&query[previous_end..span.start], &query[span.clone()]);
        let opens_sentence = tokens.is_empty() || gap.contains(['.', '?', '!', ':', '\n']);
        let mut letters = written.chars().skip(usize::from(opens_sentence));
        let has_capital = has_lowercase && written != "I" && letters.any(char::is_uppercase);
        let is_name = has_capital || gap.ends_with('_') || query[span.end..].starts_with('_');
        let (folded, lowercase) = (folded.to_owned(), written.to_lowercase());
        tokens.push(Token { folded, lowercase, script, gap, is_name });
        previous_end = span.end;
    });
    tokens
}

/// Returns the period that a word names: a year, a month in English, or the month of `2024-05`.
fn period(tokens: &[Token], index: usize) -> Option<Period> {
    let (token, before) = (&tokens[index], tokens[..index].last());
    if let Some(year) = year(token) {
        return Some(Period::Year(year));
    }
    if token.gap == "-" && token.folded.len() == 2 && before.and_then(year).is_some() {
        return token.folded.parse().ok().map(Period::Month);
    }
    let (month, name) = (1..).zip(MONTHS).find(|(_, name)| *name == token.folded)?;
    let is_number = |token: &Token| token.folded.starts_with(|first: char| first.is_ascii_digit());
    let is_verb = name == "may"
        && tokens.len() > 1
        && !token.is_name
        && !before.is_some_and(|before| ["in", "of", "last"].contains(&before.folded.as_str()))
        && !before.into_iter().chain(tokens.get(index + 1)).any(is_number);
    (!is_verb).then_some(Period::Month(month))
}

fn year(token: &Token) -> Option<i16> {
    token.folded.parse().ok().filter(|year| (1970..2200).contains(year))
}
