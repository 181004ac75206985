//! Finds `NO_REPLY` where it is a word of its own, and not part of a name or an address.

/// The token with which a model asks that its reply be kept from the user.
///
/// [`deliverable`](super::deliverable) says where in a reply it counts.
pub const NO_REPLY: &str = "NO_REPLY";

/// Emphasis, quotes and brackets, as they stand before a word and after it.
const OPENERS: &str = "*_`~\"'([{<“‘„«「（【";
const CLOSERS: &str = "*_`~\"')]}>”’“»」）】";
/// Punctuation that ends a sentence.
const STOPS: &str = ".!?…。！？؟।";
/// The commas, colons and dashes that ASCII lacks.
const PAUSES: &str = "—–，、：；،";
/// Characters that join two words into one name, as in `no_reply.txt`.
const JOINERS: &str = ".-@/\\+='";
/// Characters that turn the word beside them into a variable, a handle or a path.
const SIGILS: &str = "$@#/\\";

/// Returns whether a character is whitespace or punctuation.
pub(super) fn is_filler(letter: char) -> bool {
    letter.is_whitespace()
        || letter.is_ascii_punctuation()
        || [OPENERS, CLOSERS, STOPS, PAUSES].iter().any(|marks| marks.contains(letter))
}

/// Returns whether a character separates two words. Other punctuation can be inside a name or a
/// line of code.
pub(super) fn is_word_break(letter: char) -> bool {
    letter.is_whitespace() || letter == '*' || (!letter.is_ascii() && is_filler(letter))
}

/// Returns whether the text is the token, once or more and in any case, with only punctuation
/// around it.
pub(super) fn is_only_tokens(text: &str) -> bool {
    let is_dressing = |letter| is_filler(letter) && !SIGILS.contains(letter);
    let after_token = |text| strip_prefix(str::trim_start_matches(text, is_dressing), NO_REPLY);
    let rest = std::iter::successors(after_token(text), |rest| after_token(rest)).last();
    rest.is_some_and(|rest| rest.chars().all(is_dressing))
}

/// Returns whether the first word is the token, in a spelling that no ordinary name has.
pub(super) fn opens_with_token(text: &str) -> bool {
    let word = text.trim_start_matches(among(OPENERS));
    strip_prefix(word, NO_REPLY).is_some_and(|rest| {
        let rest = rest.trim_start_matches('_');
        let next = rest.strip_prefix(among(JOINERS)).unwrap_or(rest);
        !next.starts_with(char::is_alphanumeric) && !is_spelt_as_a_name(word)
    })
}

/// Returns the text before the last word, if that is the token, less its emphasis and punctuation.
pub(super) fn before_final_token(text: &str) -> Option<&str> {
    let to_token_end =
        text.trim_end_matches(|letter| CLOSERS.contains(letter) || STOPS.contains(letter));
    let to_token = strip_suffix(to_token_end, NO_REPLY)?;
    let before = to_token.trim_end_matches(among(OPENERS));
    let (openers, closers) = (&to_token[before.len()..], &text[to_token_end.len()..]);

    let is_a_word = before.ends_with(is_word_break) || openers.starts_with(is_word_break);
    // A bracket that opened earlier makes the token a value, as in `{"status": "NO_REPLY"}`.
    let is_a_value =
        closers.matches([')', ']', '}']).count() > openers.matches(['(', '[', '{']).count();
    let is_a_name = is_spelt_as_a_name(&text[to_token.len()..]) && !ends_a_sentence(before);
    (is_a_word && !is_a_value && !is_a_name).then(|| before.trim_end())
}

/// Returns whether the token that `text` starts with is in lower case, but for its two initials.
fn is_spelt_as_a_name(text: &str) -> bool {
    matches!(text.as_bytes(), [_, b'o', b'_', _, b'e', b'p', b'l', b'y', ..])
}

fn ends_a_sentence(text: &str) -> bool {
    let is_space = |letter: char| letter.is_whitespace() && letter != '\n';
    let text = text.trim_end_matches(is_space).trim_end_matches(among(CLOSERS));
    text.ends_with('\n') || text.ends_with(among(STOPS))
}

fn among(letters: &str) -> impl Fn(char) -> bool {
    |letter| letters.contains(letter)
}

/// Strips a prefix, ignoring ASCII case.
pub(super) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Strips a suffix, ignoring ASCII case.
pub(super) fn strip_suffix<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (rest, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(rest)
}
