//! Truncates a text, keeping its end too if that seems to report an outcome.
//!
//! The work is done in UTF-16 units, so that the figures in a note are those that other readers of
//! the format compute. Half a surrogate pair is dropped at the very end.

use turnkeep_transcript::MessageView;
use turnkeep_transcript::internal::is_space;

use crate::measure::{length, text_length, texts};

const MIDDLE_MARKER: &str = "\n\n⚠️ [... middle content omitted — showing head and tail ...]\n\n";
const NOTE_START: &str = "[... ";
const NOTE_END: &str = " more characters truncated; rerun with narrower args if needed]";
pub(crate) const SHORTEST_NOTE: usize = NOTE_START.len() + 1 + NOTE_END.len();
const LONGEST_TAIL: usize = 4000;
const LINE_FEED: u16 = b'\n' as u16;

/// How much of a text's end is searched for signs of an outcome.
const ENDING_LENGTH: usize = 2000;
const OUTCOME_WORDS: [&str; 15] = [
    "error",
    "exception",
    "failed",
    "fatal",
    "traceback",
    "panic",
    "stack trace",
    "errno",
    "exit code",
    "total",
    "summary",
    "result",
    "complete",
    "finished",
    "done",
];

/// Shares `max` among a message's text parts by their length, and returns those that had to be cut.
pub(crate) fn cut_parts(message: &impl MessageView, max: u64, keep: u64) -> Vec<(usize, String)> {
    let total = text_length(message);
    if total <= max {
        return Vec::new();
    }
    let (max, keep) = (max as usize, keep.min(max.saturating_sub(SHORTEST_NOTE as u64)) as usize);
    let cut_part = |(index, text): (usize, &str)| {
        let whole = length(text) as usize;
        let share = (max as f64 * (whole as f64 / total as f64)) as usize;
        let room = share.max(keep + note(whole.saturating_sub(share)).len()).min(max);
        (whole > room).then(|| (index, cut_text(text, room, keep)))
    };
    texts(message).filter_map(cut_part).collect()
}

/// Truncates a text that is longer than `max`, and appends a note of how much is missing.
fn cut_text(text: &str, max: usize, keep: usize) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let keep = keep.min(max.saturating_sub(SHORTEST_NOTE));
    let room = keep.max(max.saturating_sub(note(units.len() - max).len()));
    let mut kept = head_and_tail(&units, room, keep).unwrap_or_else(|| head(&units, room).to_vec());
    loop {
        let mut note = note(units.len().saturating_sub(kept.len()));
        if kept.is_empty() {
            note.truncate(max);
        }
        match (kept.len() + note.len()).saturating_sub(max) {
            0 => return decoded(&kept) + &note,
            excess => kept.truncate(kept.len().saturating_sub(excess)),
        }
    }
}

fn head_and_tail(units: &[u16], room: usize, keep: usize) -> Option<Vec<u16>> {
    let marker: Vec<u16> = MIDDLE_MARKER.encode_utf16().collect();
    let tail_room = ((room as f64 * 0.3) as usize).min(LONGEST_TAIL);
    let head_room = room.checked_sub(tail_room + marker.len())?;
    (room > 2 * keep && head_room > keep && ends_with_outcome(units))
        .then(|| [head(units, head_room), &marker, tail(units, tail_room)].concat())
}

/// Returns the start of the text, cut at a line break if that loses under a fifth of the room.
fn head(units: &[u16], room: usize) -> &[u16] {
    match units[..=room].iter().rposition(|&unit| unit == LINE_FEED) {
        Some(line_end) if line_end as f64 > room as f64 * 0.8 => &units[..line_end],
        _ => &units[..room],
    }
}

/// Returns the end of the text, cut at a line break if that loses under a fifth of the room.
fn tail(units: &[u16], room: usize) -> &[u16] {
    let tail = &units[units.len() - room..];
    match tail.iter().position(|&unit| unit == LINE_FEED) {
        Some(line_end) if (line_end as f64) < room as f64 * 0.2 => &tail[line_end + 1..],
        _ => tail,
    }
}

fn ends_with_outcome(units: &[u16]) -> bool {
    let ending = decoded(&units[units.len().saturating_sub(ENDING_LENGTH)..]).to_ascii_lowercase();
    let in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let holds = |word: &&str| {
        ending.match_indices(*word).any(|(start, _)| {
            !ending[..start].ends_with(in_word)
                && !ending[start + word.len()..].starts_with(in_word)
        })
    };
    ending.trim_end_matches(is_space).ends_with('}') || OUTCOME_WORDS.iter().any(holds)
}

fn note(missing: usize) -> String {
    format!("{NOTE_START}{}{NOTE_END}", missing.max(1))
}

fn decoded(units: &[u16]) -> String {
    char::decode_utf16(units.iter().copied()).filter_map(Result::ok).collect()
}
