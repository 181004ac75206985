//! Times as JSON has them: milliseconds since 1970.

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) fn millis(time: SystemTime) -> u64 {
    u64::try_from(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis())
        .unwrap_or(u64::MAX)
}
