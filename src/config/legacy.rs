//! Finds and removes the obsolete keys that older config files have.

use std::ops::Range;

use super::syntax;

const LEGACY_KEYS: [&str; 2] = ["session.maintenance.rotateBytes", "session.parentForkMaxTokens"];

/// An obsolete key in a config file, with its position.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct LegacyKey {
    key: &'static str,
    line: usize,
    column: usize,
    /// The member, and the comma that parts it from its neighbour.
    cuts: Vec<Range<usize>>,
}

impl LegacyKey {
    /// Returns the key's path, such as `session.maintenance.rotateBytes`.
    pub fn key(&self) -> &str {
        self.key
    }

    /// Returns the key's line, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Returns the key's column, counted from 1, in characters.
    pub fn column(&self) -> usize {
        self.column
    }
}

pub(super) fn find(text: &str) -> Vec<LegacyKey> {
    let tokens: Vec<_> = syntax::tokens(text).collect();
    let mut found = Vec::new();
    syntax::for_each_key(text, &tokens, |path, index| {
        let legacy = LEGACY_KEYS.into_iter().find(|key| key.split('.').eq(path.iter().copied()));
        found.extend(legacy.and_then(|key| describe(key, text, &tokens, index)));
    });
    found
}

fn describe(
    key: &'static str,
    text: &str,
    tokens: &[Range<usize>],
    name: usize,
) -> Option<LegacyKey> {
    let mut depth = 0_i64;
    let last = (name + 2..tokens.len()).find(|index| {
        match &text[tokens[*index].clone()] {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        depth <= 0
    })?;
    let member = tokens[name].start..tokens[last].end;
    let comma = |index: usize| tokens.get(index).filter(|at| &text[(*at).clone()] == ",").cloned();
    // Without a comma after it, the one before goes, so that plain JSON stays plain JSON.
    let cuts = match (comma(name - 1), comma(last + 1)) {
        (_, Some(after)) if text[member.end..after.start].trim().is_empty() => {
            vec![with_blanks(text, member.start..after.end)]
        }
        (_, Some(after)) => vec![member.clone(), after],
        (before, None) => before.into_iter().chain([with_blanks(text, member.clone())]).collect(),
    };
    let place = json5::Position::from_offset(member.start, text);
    Some(LegacyKey { key, line: place.line + 1, column: place.column + 1, cuts })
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
