//! Finds the entries other than messages that a successor log omits.
//!
//! Each successor is made from the last, so whatever one always copies is stored once for every
//! later compaction, and disk use grows with the square of the conversation's length.

use serde_json::Value;

use crate::error::Result;
use crate::format::{Entry, EntryKind, Patch};
use crate::read::Loader;
use crate::tree::{Index, Node};

/// The custom types that turnkeep writes and reads only among the live entries.
const SHORT_LIVED_TYPES: [&str; 4] =
    ["turnkeep.cuts", "turnkeep.flush", "turnkeep.reminder", "openclaw.cache-ttl"];
/// The custom type of a change to the pins. One that has `REINSTATE` lists all pins and rules.
const PIN_TYPE: &str = "turnkeep.pin";
const REINSTATE: &str = "reinstate";
/// The key under which a compaction's details list all pins and rules.
const CARRIED: &str = "turnkeepCarried";

/// The entries that a successor log omits.
pub(super) struct Obsolete {
    pub(super) nodes: Vec<Node>,
    /// A summarised message that is the last to list all pins and rules. It stays, as state.
    pub(super) pin_list: Option<Node>,
}

impl Obsolete {
    /// Finds the obsolete entries. The numbers are positions on `branch`. The successor's context
    /// starts at `live`: the last summarised reply if that stays, or else the first kept entry.
    pub(super) async fn find(
        index: &Index,
        loader: &mut Loader<'_>,
        branch: &[Node],
        live: usize,
        first_kept: usize,
        compaction: usize,
    ) -> Result<Self> {
        let tree = &index.tree;
        let previous = branch[..compaction]
            .iter()
            .rposition(|&node| tree.kind(node).is_some_and(EntryKind::is_boundary));
        let mut obsolete = Self { nodes: Vec::new(), pin_list: None };

        // After another writer's summary, the pins are found by reading on from the last full list.
        let mut is_listed_later = false;
        for (position, &node) in branch[..=compaction].iter().enumerate().rev() {
            if tree.kind(node) == Some(EntryKind::Message) {
                continue;
            }
            let Some(entry) = loader.entry(index, node).await? else { continue };
            let is_last_list = !is_listed_later && settles_pins(&entry);
            let is_obsolete = match entry.kind() {
                EntryKind::CustomMessage if is_last_list && position < first_kept => {
                    obsolete.pin_list = Some(node);
                    false
                }
                _ if is_last_list || position >= live => false,
                EntryKind::Reset => is_listed_later,
                // An engine that writes its own summaries may look back at the one before.
                EntryKind::Compaction => is_listed_later || Some(position) != previous,
                _ if entry.custom_type() == Some(PIN_TYPE) => is_listed_later,
                EntryKind::CustomMessage | EntryKind::BranchSummary => {
                    is_short_lived(&entry) || Some(position) < previous
                }
                _ => is_short_lived(&entry),
            };
            obsolete.nodes.extend(is_obsolete.then_some(node));
            is_listed_later |= is_last_list;
        }

        // A branch that was left since the previous compaction can still be gone back to.
        let offset = |position: usize| tree.span(branch[position]).offset;
        let horizon = previous.map_or(0, offset).min(offset(live));
        let mut is_on_branch = tree.table(false);
        branch.iter().for_each(|node| is_on_branch[node.index()] = true);
        for node in tree.in_file_order(|_| true) {
            let written_at = tree.span(node).offset;
            let is_obsolete = match tree.kind(node) {
                _ if is_on_branch[node.index()] || written_at >= offset(live) => false,
                Some(EntryKind::Custom) => loader.entry(index, node).await?.is_some_and(|entry| {
                    is_short_lived(&entry)
                        || (entry.custom_type() == Some(PIN_TYPE) && written_at < horizon)
                }),
                // These hold for the whole file, whichever branch they are on.
                Some(EntryKind::Label | EntryKind::SessionInfo | EntryKind::Unknown) => false,
                _ => written_at < horizon,
            };
            obsolete.nodes.extend(is_obsolete.then_some(node));
        }
        Ok(obsolete)
    }
}

/// Turns a custom message into a custom entry, which holds the same details out of a model's sight.
pub(super) fn keep_as_state(entry: &Entry, patch: &mut Patch) {
    patch.set("type", EntryKind::Custom.name());
    patch.set("data", entry.details::<Value>());
    ["content", "display", "details"].into_iter().for_each(|name| patch.remove(name));
}

fn is_short_lived(entry: &Entry) -> bool {
    entry.custom_type().is_some_and(|name| SHORT_LIVED_TYPES.contains(&name))
}

/// Returns whether the pins and rules in force after the entry depend on nothing before it.
fn settles_pins(entry: &Entry) -> bool {
    let has = |value: Option<Value>, key| value.is_some_and(|value| value.get(key).is_some());
    match entry.kind() {
        EntryKind::Compaction => has(entry.details(), CARRIED),
        EntryKind::Reset => !entry.is_timed_reset(),
        _ => {
            entry.custom_type() == Some(PIN_TYPE)
                && has(entry.data().or_else(|| entry.details()), REINSTATE)
        }
    }
}
