//! Splits text into normalised search terms, in the same way for queries and messages.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Cutting words to this many letters joins most inflections, where the stemmer is missing or is
/// another language's.
const PREFIX_LETTERS: usize = 5;
/// Semitic roots have three letters. Stripping further would join unrelated words.
const ROOT_LETTERS: usize = 3;

const ARABIC_PREFIXES: &[&str] = &[
    "", "و", "ف", "ب", "ل", "ك", "ال", "لل", "وب", "ول", "وال", "بال", "كال", "فال", "ولل", "وبال",
];
const ARABIC_SUFFIXES: &[&str] = &[
    "", "ه", "ي", "ك", "ا", "ها", "هم", "هن", "كم", "نا", "ات", "ان", "ون", "ين", "ته", "تي", "تك",
    "تها", "تهم", "تكم", "تنا",
];
const HEBREW_PREFIXES: &[&str] = &["", "ו", "ה", "ב", "ל", "מ", "ש", "כ", "וה", "וב", "ול", "מה"];

/// The form of a search term: exact, or a guess at its stem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// A whole word, or two neighbouring characters of a script without spaces.
    Exact,
    /// A word's first letters, a word without its clitics, or one such character.
    Loose,
}

/// Whether a writing system separates its words with spaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Script {
    Spaced,
    Unspaced,
}

/// Calls `found` with each folded word of `text`, and its place there. A run of characters without
/// spaces is one word.
pub(super) fn for_each_word(text: &str, mut found: impl FnMut(&str, Script, Range<usize>)) {
    let mut folded = String::new();
    let mut finish_run = |script, start: usize, end: usize| {
        fold(&text[start..end], &mut folded);
        found(&folded, script, start..end);
    };
    let mut run: Option<(Script, usize)> = None;
    for (offset, character) in text.char_indices() {
        let current = run.map(|(script, _)| script);
        let script = script_of(character, current);
        if script != current {
            if let Some((script, start)) = run {
                finish_run(script, start, offset);
            }
            run = script.map(|script| (script, offset));
        }
    }
    if let Some((script, start)) = run {
        finish_run(script, start, text.len());
    }
}

/// Calls `found` with each form of a folded word that needs no stemmer, and its offset in the word.
pub(super) fn for_each_form(word: &str, script: Script, mut found: impl FnMut(&str, Form, usize)) {
    match script {
        Script::Spaced => word_terms(word, |term, form| found(term, form, 0)),
        Script::Unspaced => character_terms(word, found),
    }
}

/// Returns a character's script, or `None` for a separator. A mark takes its run's script.
fn script_of(character: char, current: Option<Script>) -> Option<Script> {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric().then_some(Script::Spaced);
    }
    if is_combining_mark(character) || is_ornament(character) {
        return current;
    }
    match u32::from(character) {
        // Pictographs.
        0x2600..=0x27BF | 0x1F300..=0x1FAFF => Some(Script::Unspaced),
        _ if !character.is_alphanumeric() => None,
        // Thai to Hangul jamo; Khmer; kana and Han; Hangul, which glues its particles on; the
        // compatibility, half-width and rare forms of those.
        0x0E00..=0x109F
        | 0x1100..=0x11FF
        | 0x1780..=0x17FF
        | 0x2E80..=0x9FFF
        | 0xAC00..=0xD7FF
        | 0xF900..=0xFAFF
        | 0xFF66..=0xFFDC
        | 0x20000..=0x3FFFF => Some(Script::Unspaced),
        _ => Some(Script::Spaced),
    }
}

/// Returns whether a character is optional in writing: accents, Hebrew and Arabic vowel marks, the
/// tatweel, soft hyphens, joiners and variation selectors. The vowel signs of Indic scripts are
/// letters, and stay.
fn is_ornament(character: char) -> bool {
    match u32::from(character) {
        0x0300..=0x06FF => character == 'ـ' || is_combining_mark(character),
        code => matches!(code, 0xAD | 0x200C | 0x200D | 0xFE00..=0xFE0F),
    }
}

fn fold(run: &str, folded: &mut String) {
    folded.clear();
    if run.is_ascii() {
        folded.push_str(run);
        folded.make_ascii_lowercase();
        return;
    }
    // Going through upper case joins `ß` with `ss`, `ς` with `σ` and `ı` with `i`.
    let letters = run.nfkd().filter(|letter| !is_ornament(*letter));
    let lowered = letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    folded.extend(lowered.map(common_spelling).nfc());
}

fn common_spelling(letter: char) -> char {
    let digit_from = |zero: char| char::from_digit(u32::from(letter) - u32::from(zero), 10);
    match letter {
        'ٱ' => 'ا',
        'ى' | 'ی' => 'ي',
        'ة' => 'ه',
        'ک' => 'ك',
        '٠'..='٩' => digit_from('٠').unwrap_or(letter),
        '۰'..='۹' => digit_from('۰').unwrap_or(letter),
        _ => letter,
    }
}

fn word_terms(word: &str, mut found: impl FnMut(&str, Form)) {
    let Some(first) = word.chars().next() else { return };
    found(word, Form::Exact);
    let (prefixes, suffixes) = match first {
        '\u{600}'..='\u{6FF}' => (ARABIC_PREFIXES, ARABIC_SUFFIXES),
        '\u{590}'..='\u{5FF}' => (HEBREW_PREFIXES, &[""][..]),
        _ => return found(prefix(word), Form::Loose),
    };
    // Whether a first letter is a clitic cannot be known without a dictionary, so give each reading.
    for rest in prefixes.iter().filter_map(|prefix| word.strip_prefix(prefix)) {
        let is_after_article = word[..word.len() - rest.len()].ends_with("ال");
        for root in suffixes.iter().filter_map(|suffix| rest.strip_suffix(suffix)) {
            let shortest = ROOT_LETTERS - usize::from(is_after_article && root == rest);
            if root == word || root.chars().count() >= shortest {
                found(root, Form::Loose);
            }
        }
    }
}

fn prefix(word: &str) -> &str {
    let word = word.strip_suffix('s').filter(|rest| rest.len() >= ROOT_LETTERS).unwrap_or(word);
    match word.char_indices().nth(PREFIX_LETTERS) {
        Some((end, _)) if !word.bytes().any(|byte| byte.is_ascii_digit()) => &word[..end],
        _ => word,
    }
}

fn character_terms(run: &str, mut found: impl FnMut(&str, Form, usize)) {
    let mut previous = None;
    for (start, character) in run.char_indices() {
        let end = start + character.len_utf8();
        found(&run[start..end], Form::Loose, start);
        if let Some(previous) = previous.replace(start) {
            found(&run[previous..end], Form::Exact, previous);
        }
    }
}
