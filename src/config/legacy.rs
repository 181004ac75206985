//! Finds and removes the obsolete keys that older config files have.

use std::ops::Range;

use super::outline::Node;
use super::syntax;

const LEGACY_KEYS: [&str; 2] = ["session.maintenance.rotateBytes", "session.parentForkMaxTokens"];

/// An obsolete key in a config file, with its position.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct LegacyKey {
    /// The key's path, such as `session.maintenance.rotateBytes`.
    pub key: &'static str,
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1, in characters.
    pub column: usize,
    /// The member, and the comma that parts it from its neighbour.
    cuts: Vec<Range<usize>>,
}

pub(super) fn find(text: &str) -> Vec<LegacyKey> {
    if syntax::check(text.trim_start_matches('\u{feff}')).is_err() {
        return Vec::new();
    }
    let mut found = Vec::new();
    collect(text, &Node::parse(text), &[], &mut found);
    found
}

fn collect(text: &str, object: &Node, path: &[&str], found: &mut Vec<LegacyKey>) {
    for member in &object.children {
        let path = [path, &[member.key.as_deref().unwrap_or_default()]].concat();
        match LEGACY_KEYS.into_iter().find(|key| key.split('.').eq(path.iter().copied())) {
            Some(key) => found.push(describe(key, text, member.offset..member.end)),
            None => collect(text, member, &path, found),
        }
    }
}

fn describe(key: &'static str, text: &str, member: Range<usize>) -> LegacyKey {
    let is_comma = |token: &Range<usize>| &text[token.clone()] == ",";
    let before = syntax::tokens(&text[..member.start]).last().filter(is_comma);
    let after = syntax::tokens(text).find(|token| token.start >= member.end).filter(is_comma);
    // Without a comma after it, the one before goes, so that plain JSON stays plain JSON.
    let cuts = match (before, after) {
        (_, Some(after)) if text[member.end..after.start].trim().is_empty() => {
            vec![with_blanks(text, member.start..after.end)]
        }
        (_, Some(after)) => vec![member.clone(), after],
        (before, None) => before.into_iter().chain([with_blanks(text, member.clone())]).collect(),
    };
    let place = json5::Position::from_offset(member.start, text);
    LegacyKey { key, line: place.line + 1, column: place.column + 1, cuts }
}

/// Widens a cut over the spaces after it, or over its whole line if nothing else is on it.
fn with_blanks(text: &str, cut: Range<usize>) -> Range<usize> {
    let before = text[..cut.start].trim_end_matches([' ', '\t']);
    let after = text[cut.end..].trim_start_matches([' ', '\t']);
    match after.strip_prefix("\r\n").or(after.strip_prefix('\n')) {
        Some(next_line) if before.ends_with('\n') => before.len()..text.len() - next_line.len(),
        _ => cut.start..text.len() - after.len(),
    }
}

pub(super) fn remove(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut done = 0;
    for cut in find(text).into_iter().flat_map(|key| key.cuts) {
        kept.push_str(text.get(done..cut.start).unwrap_or_default());
        done = done.max(cut.end);
    }
    kept + &text[done..]
}
