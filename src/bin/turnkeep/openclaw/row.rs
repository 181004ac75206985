//! Maps a session's node back to the row that earlier releases stored.

use serde_json::Value;
use serde_json::value::RawValue;
use turnkeep::{Row, SessionKey};

use crate::failure::Result;

/// The columns of [`Node::dates`], and the fields that they stand for.
pub(super) const DATES: [(&str, &str); 3] =
    [("updated_at", "updatedAt"), ("archived_at", "archivedAt"), ("pinned_at", "pinnedAt")];

/// A record of the table `session_nodes`.
pub(super) struct Node {
    pub(super) key: SessionKey,
    pub(super) session: String,
    pub(super) entry: Vec<u8>,
    pub(super) is_invalid: bool,
    pub(super) dates: [Option<i64>; 3],
}

impl Node {
    /// Returns the row, or `None` if the node only anchors the history of a row that has gone.
    pub(super) fn to_row(&self) -> Result<Option<Row>> {
        let row = str::from_utf8(&self.entry).ok().and_then(|entry| Row::parse(entry).ok());
        let mut row = row.ok_or("its row is not a JSON object")?;
        match (self.is_invalid, row.names().next()) {
            (true, None) => return Ok(None),
            (true, Some(_)) => return Err("OpenClaw has marked its row as invalid".into()),
            (false, _) => {}
        }
        row.set("sessionId", &self.session)?;
        for ((_, field), date) in DATES.iter().zip(self.dates) {
            if date.is_some() && !row.contains(field) {
                row.set(field, date)?;
            }
        }
        restore_delivery(&mut row)?;
        restore_flush(&mut row)?;
        Ok(Some(row))
    }
}

/// Spreads `delivery` over the fields that it replaced. One that is not understood stays as it is.
fn restore_delivery(row: &mut Row) -> Result {
    #[derive(serde::Deserialize)]
    struct Delivery {
        kind: String,
        route: Option<Box<RawValue>>,
        context: Option<Box<RawValue>>,
        origin: Option<Box<RawValue>>,
    }

    let Some(Delivery { kind, route, context, origin }) = row.get("delivery") else {
        return Ok(());
    };
    if !["external", "none"].contains(&kind.as_str()) {
        return Ok(());
    }
    row.remove("delivery");
    for (field, value) in [("route", route), ("deliveryContext", context), ("origin", origin)] {
        if let Some(value) = value {
            row.set(field, value)?;
        }
    }
    let [context, route] =
        ["deliveryContext", "route"].map(|field| row.get::<Value>(field).unwrap_or_default());
    for (field, in_context, in_route) in [
        ("lastChannel", "/channel", "/channel"),
        ("lastTo", "/to", "/target/to"),
        ("lastAccountId", "/accountId", "/accountId"),
        ("lastThreadId", "/threadId", "/thread/id"),
    ] {
        let mut values =
            [context.pointer(in_context), route.pointer(in_route)].into_iter().flatten();
        if let Some(value) = values.find(|value| !value.is_null()) {
            row.set(field, value)?;
        }
    }
    let is_shared = matches!(row.text("chatType"), Some("group" | "channel"));
    if let Some(channel) = row.get::<String>("lastChannel").filter(|_| is_shared) {
        row.set("channel", channel)?;
    }
    Ok(())
}

/// Keeps a flush that was made from being made again in the same cycle.
fn restore_flush(row: &mut Row) -> Result {
    let flush = row.get::<Value>("memoryFlush").unwrap_or_default();
    if flush["kind"] == "succeeded" && flush["compactionCount"].is_number() {
        row.remove("memoryFlush");
        row.set("memoryFlushCompactionCount", &flush["compactionCount"])?;
    }
    Ok(())
}
