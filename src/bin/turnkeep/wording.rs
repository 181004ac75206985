//! Formats numbers, times and long texts for people.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthChar;

const BAR_CELLS: usize = 20;

/// The placeholder for an unknown value in a table.
pub(crate) const UNKNOWN: &str = "-";

pub(crate) fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

/// Formats a number with thousands separators, as in `1,234,567`.
pub(crate) fn number(value: impl TryInto<u64>) -> String {
    let mut digits = value.try_into().unwrap_or(u64::MAX).to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// Formats a number with its noun, as in `1 file`, `2 files` or `3 entries`.
pub(crate) fn count(value: impl TryInto<u64>, noun: &str) -> String {
    match (number(value), noun.strip_suffix("ry")) {
        (one, _) if one == "1" => format!("1 {noun}"),
        (many, Some(stem)) => format!("{many} {stem}ries"),
        (many, None) => format!("{many} {noun}s"),
    }
}

pub(crate) fn bytes(value: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|(_, size)| value >= *size) {
        Some((unit, size)) => format!("{:.1} {unit}", value as f64 / size as f64),
        None => format!("{value} B"),
    }
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * share(part, whole))
}

pub(crate) fn bar(part: u64, whole: u64) -> String {
    let filled = (share(part, whole).min(1.0) * BAR_CELLS as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(BAR_CELLS - filled)
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// Formats a duration in the largest unit of which there are at least two.
pub(crate) fn span(span: Duration) -> String {
    let (seconds, units) = (span.as_secs(), [("d", 86_400), ("h", 3_600), ("m", 60)]);
    let (unit, size) = units.into_iter().find(|(_, size)| seconds >= 2 * size).unwrap_or(("s", 1));
    format!("{}{unit}", seconds / size)
}

/// Formats a time relative to `now`, as in `3h ago` or `in 20m`.
pub(crate) fn relative(time: SystemTime, now: SystemTime) -> String {
    match now.duration_since(time) {
        Ok(age) => format!("{} ago", span(age)),
        Err(ahead) => format!("in {}", span(ahead.duration())),
    }
}

/// Formats a date and time in the system's time zone.
pub(crate) fn time(time: Option<SystemTime>) -> String {
    let instant = time.and_then(|time| Timestamp::try_from(time).ok());
    or_unknown(
        instant.map(|at| at.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M")),
    )
}

/// Truncates a text to one line of about `width` terminal cells.
pub(crate) fn opening(text: &str, width: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    let (mut shown, mut used) = (String::new(), 0);
    for character in words.skip(1) {
        used += character.width().unwrap_or_default().max(1);
        if used > width {
            return shown + "…";
        }
        shown.push(character);
    }
    shown
}
