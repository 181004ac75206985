//! Finds the rows that survive in a damaged store.
//!
//! Damage can unbalance quotes and braces, so the text is not read from the top. Every place where
//! a row could start is found first, and each row is read only as far as the next such place. That
//! keeps the work linear, and stops a row that lost its end from swallowing its neighbours.

use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::json;

/// A `"name": {` in the text.
struct Opening {
    name: SmolStr,
    start: usize,
    brace: usize,
    /// `None` unless the name is the first thing on its line.
    indent: Option<usize>,
}

impl Opening {
    fn ending_at(text: &str, brace: usize) -> Option<Self> {
        let through_name = text[..brace].trim_end().strip_suffix(':')?.trim_end();
        let inside = through_name.strip_suffix('"').filter(|inside| !is_escaped(inside))?;
        let (start, _) = inside.rmatch_indices('"').find(|(at, _)| !is_escaped(&inside[..*at]))?;
        let before = text[..start].trim_end_matches([' ', '\t']);
        Some(Self {
            name: serde_json::from_str(&through_name[start..]).ok()?,
            start,
            brace,
            indent: before.ends_with('\n').then(|| start - before.len()),
        })
    }

    fn names_a_session(&self) -> bool {
        self.name.starts_with("agent:") || matches!(self.name.as_str(), "global" | "unknown")
    }
}

fn is_escaped(before: &str) -> bool {
    (before.len() - before.trim_end_matches('\\').len()) % 2 == 1
}

pub(super) fn whole_rows(text: &str) -> Vec<(SmolStr, Box<RawValue>)> {
    let mut openings: Vec<_> =
        text.match_indices('{').filter_map(|(brace, _)| Opening::ending_at(text, brace)).collect();
    let sessions = openings.iter().filter(|opening| opening.names_a_session());
    let row_indent = sessions.filter_map(|opening| opening.indent).min().unwrap_or(2);
    openings.retain(|opening| match opening.indent {
        Some(indent) if indent == row_indent => true,
        // A row may hold an object of its own that is keyed by session.
        Some(indent) if indent > row_indent => false,
        _ => opening.names_a_session(),
    });

    let ends = openings.iter().skip(1).map(|next| next.start).chain([text.len()]);
    let rows = openings.iter().zip(ends).filter_map(|(opening, end)| {
        let rest = json::blank_trailing_commas(text.get(opening.brace..end)?);
        let row = serde_json::Deserializer::from_str(&rest).into_iter().next()?.ok()?;
        Some((opening.name.clone(), row))
    });
    rows.collect()
}
