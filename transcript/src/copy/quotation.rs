//! Judges whether one text repeats another by more than chance.

/// A text shorter than this turns up in others by chance, unless it is a code.
const MIN_QUOTE_BYTES: usize = 12;
/// The shortest code that is a whole message, such as a PIN.
const MIN_LONE_CODE_BYTES: usize = 4;
/// The shortest code among other words, where a year or a price is none.
const MIN_CODE_BYTES: usize = 6;

pub(super) fn is_long_quote(text: &str, words: &str) -> bool {
    words.len() >= MIN_QUOTE_BYTES && text.contains(words)
}

/// Returns whether a short note, such as a pin or a title, has a message's words or one of its codes.
pub(super) fn may_come_from(note: &str, message: &str) -> bool {
    let note = note.trim().trim_end_matches(['…', '.']);
    let is_code = |word: &&str| {
        let shortest = if *word == message { MIN_LONE_CODE_BYTES } else { MIN_CODE_BYTES };
        word.len() >= shortest && word.contains(char::is_numeric)
    };
    !note.is_empty()
        && (note == message.trim_end_matches('.')
            || is_long_quote(note, message)
            || is_long_quote(message, note)
            || words(note).filter(is_code).any(|code| words(message).any(|word| word == code)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|word| word.trim_matches(|end: char| !end.is_alphanumeric()))
}
