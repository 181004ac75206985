//! Splits and truncates text. Characters are counted in UTF-16 units, as the file format counts them.

use std::borrow::Cow;
use std::ops::Range;

use turnkeep_pruning::internal::tail;
pub(crate) use turnkeep_pruning::internal::{head, length as char_count};

pub(crate) const GAP: &str = " [… cut …] ";
const TRUNCATED: &str = "\n\n[Compaction summary truncated to fit budget]";

/// Returns at most `chars` characters on one line, so that nothing in it can pass for a heading.
pub(crate) fn excerpt(text: &str, chars: u64) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() as u64 > chars * 4 {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(head(word, chars + 1));
    }
    if head(&line, chars).len() < line.len() {
        line = format!("{}…", head(&line, chars.saturating_sub(1)));
    }
    line
}

/// Returns at most `chars` characters, from both ends. A failed command tends to give its reason
/// last.
pub(crate) fn ends(text: &str, chars: u64) -> Cow<'_, str> {
    if head(text, chars).len() == text.len() {
        return Cow::Borrowed(text);
    }
    let half = chars.saturating_sub(char_count(GAP)) / 2;
    Cow::Owned(format!("{}{GAP}{}", head(text, half), tail(text, half)))
}

/// Returns an [`excerpt`] of both [`ends`].
pub(crate) fn excerpt_ends(text: &str, chars: u64) -> String {
    excerpt(&ends(text, chars), chars)
}

/// Returns where each sentence is, without the white space around it. A line ends one too.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = Range<usize>> {
    const ABBREVIATIONS: [&str; 7] = ["e.g", "i.e", " vs", "Dr", "Mr", "Mrs", "Ms"];
    let ends = text.char_indices().filter_map(|(index, character)| {
        let end = index + character.len_utf8();
        let ends = match character {
            '\n' | '。' | '！' | '？' | '؟' | '।' => true,
            '.' if ABBREVIATIONS.iter().any(|short| text[..index].ends_with(short)) => false,
            '.' | '!' | '?' => text[end..].starts_with(char::is_whitespace),
            _ => false,
        };
        ends.then_some(end)
    });
    let mut next = 0;
    ends.chain([text.len()]).filter_map(move |end| {
        let sentence = text[std::mem::replace(&mut next, end)..end].trim_start();
        let start = end - sentence.len();
        (!sentence.is_empty()).then(|| start..start + sentence.trim_end().len())
    })
}

/// Returns the largest count up to `most` that was seen to fit, or 0.
pub(crate) fn largest_fitting(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    if fits(most) {
        return most;
    }
    let (mut fitting, mut failing) = (0, most);
    while failing - fitting > 1 {
        let middle = fitting.midpoint(failing);
        if fits(middle) {
            fitting = middle;
        } else {
            failing = middle;
        }
    }
    fitting
}

/// Returns the longest beginning that fits.
pub(crate) fn fit_head(text: &str, fits: impl Fn(&str) -> bool) -> &str {
    let first = |bytes| &text[..text.floor_char_boundary(bytes)];
    first(largest_fitting(text.len(), |bytes| fits(first(bytes))))
}

/// Removes as much of the middle as it takes to fit. A long message tends to ask at one end or the
/// other.
pub(crate) fn fit_ends(text: &str, fits: impl Fn(&str) -> bool) -> Cow<'_, str> {
    let ends = |bytes: usize| {
        if bytes == text.len() {
            return Cow::Borrowed(text);
        }
        let start = &text[..text.floor_char_boundary(bytes - bytes / 3)];
        let end = &text[text.ceil_char_boundary(text.len() - bytes / 3)..];
        Cow::Owned(format!("{start}{GAP}{end}"))
    };
    ends(largest_fitting(text.len(), |bytes| fits(&ends(bytes))))
}

/// Truncates a summary to `limit`, with a note. The longest sections are cut first, so that every
/// heading survives.
pub(crate) fn fit_summary(summary: &str, limit: u64, measure: impl Fn(&str) -> u64) -> String {
    if measure(summary) <= limit {
        return summary.to_owned();
    }
    let sections = split_sections(summary);
    let shortened = |bytes: usize| {
        let heads =
            sections.iter().map(|section| section[..section.floor_char_boundary(bytes)].trim_end());
        let kept: Vec<&str> = heads.filter(|head| !head.is_empty()).collect();
        (kept.join("\n\n") + TRUNCATED).trim_start().to_owned()
    };
    let longest = sections.iter().map(|section| section.len()).max().unwrap_or(0);
    match largest_fitting(longest, |bytes| measure(&shortened(bytes)) <= limit) {
        0 => fit_head(summary, |text| measure(text) <= limit).to_owned(),
        bytes => shortened(bytes),
    }
}

/// Splits before each `##` heading and each rule. Sharing among very many would keep only stubs.
fn split_sections(summary: &str) -> Vec<&str> {
    const MOST_SECTIONS: usize = 16;
    let mut starts = vec![0];
    let mut offset = 0;
    for line in summary.split_inclusive('\n') {
        let opens = line.starts_with("## ") || line.trim_end() == "---";
        if opens && offset > 0 && starts.len() < MOST_SECTIONS {
            starts.push(offset);
        }
        offset += line.len();
    }
    starts.push(summary.len());
    starts.windows(2).map(|pair| &summary[pair[0]..pair[1]]).collect()
}

/// Returns the most that any one of `sizes` may keep if together they are to stay within `limit`.
pub(crate) fn fair_cap(sizes: &[u64], limit: u64) -> u64 {
    let mut ascending = sizes.to_vec();
    ascending.sort_unstable();
    let mut left = limit;
    for (index, size) in ascending.iter().enumerate() {
        let even = left / (ascending.len() - index) as u64;
        if *size > even {
            return even;
        }
        left -= size;
    }
    limit
}

pub(crate) fn non_blank(text: String) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
