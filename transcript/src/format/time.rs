//! Formats and parses the timestamps of headers and entries.

use std::time::SystemTime;

use jiff::Timestamp;

use crate::message::epoch;

pub(crate) fn format_time(time: SystemTime) -> String {
    let timestamp = Timestamp::from_millisecond(epoch::to_millis(time)).unwrap_or_default();
    format!("{timestamp:.3}")
}

/// Parses a timestamp as milliseconds, or returns 0 if it is absent or unreadable.
pub(super) fn parse_millis(text: Option<&str>) -> i64 {
    text.and_then(|text| text.parse().ok()).map_or(0, Timestamp::as_millisecond)
}
