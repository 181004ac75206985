//! Which times maintenance can believe.
//!
//! Removing a session by a wrong time cannot be undone, and keeping it a while longer costs little.

use super::inventory::Inventory;
use crate::epoch::DAY;
use crate::file_name::FileClass;

/// Early in 1973. An earlier time is zero, or was written in seconds.
const EARLIEST: i64 = 100_000_000_000;
/// Clocks of replicas may differ, but not by this much.
const MAX_SKEW: i64 = DAY;
/// A store that nobody has used for this long has more likely met a wrong clock than such a silence.
const MAX_SILENCE: i64 = 300 * DAY;

pub(super) fn is_plausible(time: i64, now: i64) -> bool {
    (EARLIEST..=now.saturating_add(MAX_SKEW)).contains(&time)
}

/// Returns when the store was first used after its last long silence, if it has had one.
pub(super) fn last_jump(inventory: &Inventory, now: i64) -> Option<i64> {
    let rows = inventory.rows.iter();
    let in_rows = rows.flat_map(|row| [row.updated, row.row.millis("sessionStartedAt")]);
    let in_files = inventory.files.iter().map(|(_, class)| match class {
        FileClass::Archive(Some((_, at))) => Some(crate::epoch::millis(*at)),
        FileClass::ClockJump(at) => Some(*at),
        _ => None,
    });
    let mut times: Vec<_> = in_rows.chain(in_files).flatten().chain([now]).collect();
    times.retain(|time| (EARLIEST..=now).contains(time));
    times.sort_unstable();
    times.windows(2).rfind(|pair| pair[1] - pair[0] > MAX_SILENCE).map(|pair| pair[1])
}
