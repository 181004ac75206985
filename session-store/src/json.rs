//! Formats JSON text as JavaScript's `JSON.stringify` does, without building a tree of it.

use std::borrow::Cow;

/// Splits JSON text into strings, punctuation and bare words, each with its offset.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    const PUNCTUATION: &[u8] = b"{}[]:,";
    let bytes = text.as_bytes();
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position + bytes[position..].iter().position(|b| !b.is_ascii_whitespace())?;
        let rest = &bytes[start..];
        let len = match rest[0] {
            b'"' => string_len(rest),
            byte if PUNCTUATION.contains(&byte) => 1,
            _ => rest
                .iter()
                .position(|byte| byte.is_ascii_whitespace() || PUNCTUATION.contains(byte))
                .unwrap_or(rest.len()),
        };
        position = start + len;
        Some((start, &text[start..position]))
    })
}

fn string_len(from_quote: &[u8]) -> usize {
    let mut index = 1;
    while let Some(byte) = from_quote.get(index) {
        match byte {
            b'"' => return index + 1,
            b'\\' => index += 2,
            _ => index += 1,
        }
    }
    from_quote.len()
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Returns valid JSON without its whitespace or needless escapes. Numbers keep every digit that
/// counts.
pub(crate) fn compact(json: &str) -> Cow<'_, str> {
    if json.starts_with(['{', '[']) {
        tokens(json).map(|(_, token)| respell(token)).collect::<String>().into()
    } else {
        respell(json)
    }
}

fn respell(token: &str) -> Cow<'_, str> {
    if !token.starts_with('"') {
        return token.strip_suffix(".0").unwrap_or(token).into();
    }
    if !token.contains("\\u") && !token.contains("\\/") {
        return token.into();
    }
    // Half a surrogate pair does not decode, and stays as it was written.
    serde_json::from_str::<String>(token).map_or(token.into(), |text| quote(&text).into())
}

/// Appends valid JSON, indented by two spaces a level, as if it sat `depth` levels down.
pub(crate) fn indent_into(out: &mut String, json: &str, mut depth: usize) {
    // Without a limit, deep nesting would print in quadratic space.
    const MAX_INDENTED_DEPTH: usize = 64;
    let new_line = |out: &mut String, depth: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENTED_DEPTH)));
    };
    let mut previous = "";
    for (_, token) in tokens(json) {
        match (previous, token) {
            ("{" | "[", "}" | "]") => {}
            ("{" | "[", _) => {
                depth += 1;
                new_line(out, depth);
            }
            (_, "}" | "]") => {
                depth = depth.saturating_sub(1);
                new_line(out, depth);
            }
            (",", _) => new_line(out, depth),
            (":", _) => out.push(' '),
            _ => {}
        }
        out.push_str(token);
        previous = token;
    }
}

/// Turns each comma that ends a list into a space, so that positions in errors stay true.
pub(crate) fn blank_trailing_commas(text: &str) -> String {
    let mut mended = String::with_capacity(text.len());
    let mut comma = None;
    for (offset, token) in tokens(text) {
        if let (Some(comma), "}" | "]") = (comma, token) {
            mended.push_str(&text[mended.len()..comma]);
            mended.push(' ');
        }
        comma = (token == ",").then_some(offset);
    }
    mended.push_str(&text[mended.len()..]);
    mended
}
