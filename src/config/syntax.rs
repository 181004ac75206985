//! A JSON5 tokenizer, for the positions that the parser does not report.

use std::ops::Range;

use json5::char::{is_json5_line_terminator, is_json5_whitespace};
use serde::de::IgnoredAny;

use super::error::ConfigError;

const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ':', ','];
const MAX_DEPTH: usize = 128;

/// Returns the byte ranges of the strings, punctuation and bare words. Comments are skipped.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = skip_comments(&text[end..]);
        let len = match rest.chars().next()? {
            quote @ ('"' | '\'') => string_len(rest, quote),
            first if ends_a_word(first) => first.len_utf8(),
            _ => rest.find(ends_a_word).unwrap_or(rest.len()),
        };
        let start = text.len() - rest.len();
        end = start + len;
        Some(start..end)
    })
}

/// Rejects text that is not JSON5, or is nested too deeply.
pub(super) fn check(text: &str) -> Result<(), ConfigError> {
    check_depth(text)?;
    // An error with no position is at the end of the text, where the parser ran out.
    let end = json5::Position::from_offset(text.len(), text);
    let parsed = json5::from_str::<IgnoredAny>(text);
    parsed.map(drop).map_err(|error| ConfigError::invalid(None, &error.with_position(end)))
}

/// Rejects text that is nested too deeply, which would overflow the recursive parser's stack.
fn check_depth(text: &str) -> Result<(), ConfigError> {
    let mut depth = 0_usize;
    for token in tokens(text) {
        match &text[token.clone()] {
            "{" | "[" if depth == MAX_DEPTH => {
                let reason = format!("nested more than {MAX_DEPTH} levels deep");
                return Err(ConfigError::at(text, token.start, None, &reason));
            }
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn ends_a_word(letter: char) -> bool {
    is_json5_whitespace(letter) || PUNCTUATION.contains(&letter) || letter == '/'
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(is_json5_whitespace);
        let comment = match (text.strip_prefix("//"), text.strip_prefix("/*")) {
            (Some(line), _) => line.split_once(is_json5_line_terminator),
            (_, Some(block)) => block.split_once("*/"),
            (None, None) => return text,
        };
        text = comment.map_or("", |(_, after)| after);
    }
}

fn string_len(from_quote: &str, quote: char) -> usize {
    let mut letters = from_quote.char_indices().skip(1);
    while let Some((index, letter)) = letters.next() {
        if letter == quote {
            return index + 1;
        } else if letter == '\\' {
            letters.next();
        }
    }
    from_quote.len()
}
