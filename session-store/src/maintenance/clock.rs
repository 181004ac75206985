//! Detects implausible timestamps and clock jumps, so that maintenance does not act on them.
//!
//! Removing a session by a wrong time cannot be undone, and keeping it a while longer costs little.

use super::builder::PlanBuilder;
use super::inventory::Inventory;
use crate::epoch::DAY;
use crate::file_name::FileClass;
use crate::record::Record;

/// Early in 1973. An earlier time is zero, or was written in seconds.
const EARLIEST: i64 = 100_000_000_000;
/// Clocks of replicas may differ, but not by this much.
const MAX_SKEW: i64 = DAY;
/// A store that nobody has used for this long has more likely met a wrong clock than such a silence.
pub(super) const MAX_SILENCE: i64 = 300 * DAY;

pub(super) fn is_plausible(time: i64, now: i64) -> bool {
    (EARLIEST..=now.saturating_add(MAX_SKEW)).contains(&time)
}

/// Returns when the store was first used after its last long silence, if it has had one.
pub(super) fn last_jump(inventory: &Inventory, now: i64) -> Option<i64> {
    // The rows that have yet to be read may fill any silence.
    if inventory.unseen.as_ref().is_some_and(|unseen| !unseen.is_complete) {
        return None;
    }
    let times = times_of_use(inventory, now);
    times.windows(2).rfind(|pair| pair[1] - pair[0] > MAX_SILENCE).map(|pair| pair[1])
}

/// Plans a record of use a few times a year. Rows in use keep moving their times on, so without those
/// records steady use would look like a silence, and the end of a silence would never recede.
pub(super) fn record_use(builder: &mut PlanBuilder<'_>) {
    let recently = builder.now - MAX_SILENCE / 3..=builder.now;
    let is_recent =
        |class: &FileClass| matches!(class, FileClass::InUse(at) if recently.contains(at));
    let is_old = builder.inventory.unseen.is_some()
        || times_of_use(builder.inventory, builder.now).iter().any(|time| !recently.contains(time));
    if is_old && !builder.inventory.files.iter().any(|(_, class)| is_recent(class)) {
        builder.new_records.push(Record::of_use(builder.now));
    }
}

/// Returns every plausible time at which the store is known to have been used, in order.
fn times_of_use(inventory: &Inventory, now: i64) -> Vec<i64> {
    let rows = inventory.rows.iter();
    let in_rows = rows.flat_map(|row| [row.updated, row.row.millis("sessionStartedAt")]);
    let in_files = inventory.files.iter().map(|(_, class)| match class {
        FileClass::Archive(Some((_, at))) => Some(crate::epoch::millis(*at)),
        FileClass::InUse(at) => Some(*at),
        _ => None,
    });
    let unseen = inventory.unseen.iter().flat_map(|unseen| unseen.times.values().flatten());
    let mut times: Vec<_> =
        in_rows.chain(in_files).flatten().chain(unseen.copied()).chain([now]).collect();
    times.retain(|time| (EARLIEST..=now).contains(time));
    times.sort_unstable();
    times
}
