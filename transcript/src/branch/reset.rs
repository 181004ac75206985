//! Finds the live entries that a branch's resets have cleared.
//!
//! turnkeep resets a session by starting a new file. OpenClaw 2026.9 appends a `reset` entry
//! instead. If one comes after the last compaction on the active branch, the context starts there,
//! with no summary.
//!
//! | from before the reset | afterwards |
//! | --- | --- |
//! | user and assistant messages from its `firstKeptEntryId` on, and the results of their tool calls | stay in context, even if marked `excludeFromContext`; their token counts and reasoning signatures are void |
//! | all other messages, summaries and standing rules | are gone from prompts and later summaries, in forks and successors too |
//! | pins | outlive a `daily` or `idle` reset, and end at any other |
//! | the model and the thinking level | stay in force |
//! | history pages and search | still show it all |

use std::collections::HashSet;

use crate::format::{Entry, EntryKind};
use crate::mend::answered_call;
use crate::message::Role;

/// Returns, for each entry, whether a later reset removed it from the context.
///
/// Every reset among the entries counts, so that a later compaction or reset which keeps entries
/// from before one does not bring back what it cleared.
pub(super) fn cleared(entries: &[Entry]) -> Vec<bool> {
    let mut is_cleared = vec![false; entries.len()];
    let resets = entries.iter().enumerate().filter(|(_, entry)| entry.kind() == EntryKind::Reset);
    for (end, reset) in resets {
        // A first kept entry that is not live lies further back than all that are.
        let first_kept = reset.first_kept_entry_id().map_or(end, |named| {
            entries[..=end].iter().position(|entry| *entry.id() == named).unwrap_or(0)
        });
        is_cleared[..first_kept].fill(true);
        let mut calls = HashSet::new();
        for (entry, is_cleared) in entries[..end].iter().zip(&mut is_cleared) {
            *is_cleared = *is_cleared || !is_dialogue(entry, &mut calls);
        }
    }
    is_cleared
}

/// Returns whether the entry is a user message, a reply, or the result of one of the open `calls`.
fn is_dialogue<'a>(entry: &'a Entry, calls: &mut HashSet<&'a str>) -> bool {
    let Some(message) = entry.message() else { return false };
    match message.role() {
        Role::User => true,
        Role::Assistant => {
            calls.extend(message.tool_calls().map(|call| call.id()));
            true
        }
        _ => answered_call(message).is_some_and(|call| calls.remove(call)),
    }
}
