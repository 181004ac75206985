//! Finds the rows that survive in a damaged store.
//!
//! Damage can unbalance quotes and braces, so the text is not read from the top. Every place where
//! a row could start is found first, and each row is read only as far as the next such place. That
//! keeps the work linear, and stops a row that lost its end from swallowing its neighbours.

use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::Document;
use crate::id::is_uuid;
use crate::json;
use crate::key::SessionKey;
use crate::row::Row;

/// A possible start of a row: a `"name": {` in the text.
struct RowStart {
    name: SmolStr,
    start: usize,
    brace: usize,
    /// `None` unless the name is the first thing on its line.
    indent: Option<usize>,
}

impl RowStart {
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

/// Returns each place where a row starts, with the text from its brace to the next such place.
fn row_texts(text: &str) -> Vec<(RowStart, &str)> {
    let mut openings: Vec<_> =
        text.match_indices('{').filter_map(|(brace, _)| RowStart::ending_at(text, brace)).collect();
    let sessions = openings.iter().filter(|opening| opening.names_a_session());
    let row_indent = sessions.filter_map(|opening| opening.indent).min().unwrap_or(2);
    openings.retain(|opening| match opening.indent {
        Some(indent) if indent == row_indent => true,
        // A row may hold an object of its own that is keyed by session.
        Some(indent) if indent > row_indent => false,
        _ => opening.names_a_session(),
    });

    let ends = Vec::from_iter(openings.iter().skip(1).map(|next| next.start).chain([text.len()]));
    let with_text = |(opening, end): (RowStart, usize)| {
        let rest = text.get(opening.brace..end).unwrap_or_default();
        (opening, rest)
    };
    openings.into_iter().zip(ends).map(with_text).collect()
}

/// Returns the row at the start of `text`, and its length.
fn leading_row(text: &str) -> Option<(Box<RawValue>, usize)> {
    let mended = json::blank_trailing_commas(text);
    let mut values = serde_json::Deserializer::from_str(&mended).into_iter();
    Some((values.next()?.ok()?, values.byte_offset()))
}

pub(super) fn whole_rows(text: &str) -> Vec<(SmolStr, Box<RawValue>)> {
    let rows = row_texts(text).into_iter();
    rows.filter_map(|(opening, rest)| Some((opening.name, leading_row(rest)?.0))).collect()
}

pub(super) fn named_keys(text: &str) -> Vec<SessionKey> {
    row_texts(text).iter().map(|(opening, _)| SessionKey::new(&opening.name)).collect()
}

/// Returns each key in a store, whole or damaged, with the UUIDs in the text of its row.
pub(crate) fn session_ids(bytes: &[u8]) -> Vec<(SessionKey, Vec<String>)> {
    let ids_in = |text: &str| {
        let words = text.split(|letter: char| !letter.is_ascii_hexdigit() && letter != '-');
        words
            .filter_map(|word| word.get(..36))
            .filter(|word| is_uuid(word))
            .map(String::from)
            .collect()
    };
    let text = String::from_utf8_lossy(bytes);
    row_texts(&text)
        .into_iter()
        .map(|(opening, rest)| (SessionKey::new(&opening.name), ids_in(rest)))
        .collect()
}

/// Returns a store, whole or damaged, without the rows that `is_erased`, or `None` if it has none.
///
/// Damage can part a row from its key, so any text that is no whole row goes too if it holds one of
/// `words`. The rest stays as it is, for whoever wants to mend it.
pub(crate) fn redact(
    bytes: &[u8],
    is_erased: impl Fn(&SessionKey, &Row) -> bool,
    words: &[&str],
) -> Option<Vec<u8>> {
    if let Ok(mut document) = Document::parse(bytes) {
        let erased = document.iter().filter(|(key, row)| is_erased(key, row));
        let erased: Vec<_> = erased.map(|(key, _)| key.clone()).collect();
        erased.iter().for_each(|key| document.remove(key));
        return (!erased.is_empty()).then(|| document.to_string().into_bytes());
    }
    let text = String::from_utf8_lossy(bytes);
    let unless_telling = |fragment| {
        Some(fragment).filter(|text: &&str| !words.iter().any(|word| text.contains(word)))
    };
    let rows = row_texts(&text);
    let first = rows.first().map_or(text.len(), |(opening, _)| opening.start);
    let mut kept = String::from_iter(unless_telling(&text[..first]));
    for (opening, rest) in rows {
        let (row, len) =
            leading_row(rest).map_or((None, 0), |(row, len)| (Row::parse(row.get()).ok(), len));
        if !is_erased(&SessionKey::new(&opening.name), &row.unwrap_or_default()) {
            kept.push_str(&text[opening.start..opening.brace + len]);
            kept.extend(unless_telling(&rest[len..]));
        } else if len > 0 {
            kept.extend(unless_telling(&rest[len..]));
        }
    }
    (kept != text).then(|| kept.into_bytes())
}
