//! Replaces messages without changing a stored byte, by appending a copy of the branch's end.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use serde_json::json;

use super::Branch;
use super::append::check_line;
use crate::error::{Error, Result};
use crate::format::{Entry, EntryKind, ORIGIN, Patch, format_time};
use crate::message::{EntryId, Message};
use crate::read::{Loader, Log, Scan};

/// The lines to append in order to replace messages on a branch.
///
/// The copies are side entries, and the last line is a `leaf` entry that moves the conversation to
/// them. So a write that is cut short anywhere leaves the conversation as it was.
#[derive(Clone, Debug, Default)]
#[must_use = "append its bytes, then resume the branch"]
pub struct Rewrite {
    bytes: Vec<u8>,
    copies_len: usize,
    new_ids: Vec<(EntryId, EntryId)>,
    rewritten_entries: usize,
    bytes_freed: u64,
}

impl Rewrite {
    /// Returns the bytes to append at [`Branch::log_len`], which are empty if nothing changes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the bytes without their last line, for a writer that syncs them before it moves the
    /// leaf to the last of [`new_ids`](Self::new_ids) itself.
    #[doc(hidden)]
    pub fn copies(&self) -> &[u8] {
        &self.bytes[..self.copies_len]
    }

    /// Returns each copied entry's id with the id of its copy. Oldest first.
    pub fn new_ids(&self) -> &[(EntryId, EntryId)] {
        &self.new_ids
    }

    /// Returns how many messages were replaced.
    pub fn rewritten_entries(&self) -> usize {
        self.rewritten_entries
    }

    /// Returns the bytes saved by the messages that got shorter.
    pub fn bytes_freed(&self) -> u64 {
        self.bytes_freed
    }
}

/// The new message for each entry to replace.
type Replacements = HashMap<EntryId, Message>;

/// The entries of a branch from the earliest replaced message on.
#[derive(Default)]
struct Suffix {
    parent: Option<EntryId>,
    entries: Vec<Entry>,
}

impl Branch {
    /// Replaces messages by copying the branch from the earliest replaced one on.
    ///
    /// Replacements for anything but a message entry on the branch are ignored. Nothing changes if
    /// `allowed_suffix` is given and lacks an entry that would be copied.
    ///
    /// # Errors
    ///
    /// The scan fails as [`stage`](Self::stage) does: if the branch is stale or needs migration, or
    /// if a copied entry is too long or too deep.
    pub fn rewrite(
        &self,
        replacements: Vec<(EntryId, Message)>,
        allowed_suffix: Option<Vec<EntryId>>,
        now: SystemTime,
    ) -> Scan<Rewrite> {
        let branch = self.clone();
        let replacements = Replacements::from_iter(replacements);
        let allowed = allowed_suffix.map(HashSet::<EntryId>::from_iter);
        Scan::new(|mut log| async move {
            branch.check_writable()?;
            let suffix = match branch.live_suffix(&replacements) {
                Some(suffix) => suffix,
                None => stored_suffix(&mut log, branch.log_len, &replacements).await?,
            };
            let is_barred =
                |entry: &Entry| allowed.as_ref().is_some_and(|ids| !ids.contains(entry.id()));
            if suffix.entries.is_empty() || suffix.entries.iter().any(is_barred) {
                return Ok(Rewrite::default());
            }
            branch.copy_suffix(&mut log, suffix, &replacements, now).await
        })
    }

    /// Returns the suffix from memory, if every replaced entry and the earliest's parent are held.
    fn live_suffix(&self, replacements: &Replacements) -> Option<Suffix> {
        let held = self.entries.iter().filter(|entry| replacements.contains_key(entry.id()));
        if held.count() < replacements.len() {
            return None;
        }
        let is_replaced =
            |entry: &Entry| entry.message().is_some() && replacements.contains_key(entry.id());
        let Some(start) = self.entries.iter().position(is_replaced) else {
            return Some(Suffix::default());
        };
        let parent = self.entries[start.checked_sub(1)?].id().clone();
        Some(Suffix { parent: Some(parent), entries: self.entries[start..].to_vec() })
    }

    async fn copy_suffix(
        &self,
        log: &mut Log,
        Suffix { mut parent, entries }: Suffix,
        replacements: &Replacements,
        now: SystemTime,
    ) -> Result<Rewrite> {
        let mut ids = self.ids.clone();
        let mut fresh_id = || ids.fresh(|id| self.seen.contains(id));
        let mut rewrite = Rewrite::default();
        if self.is_torn {
            rewrite.bytes.push(b'\n');
        }
        let mut copies = HashMap::new();
        let mut loader = Loader::new(log, self.log_len);
        for entry in entries {
            let id = fresh_id();
            copies.insert(entry.id().clone(), id.clone());
            let mut patch = self.references_to_copies(&entry, &copies);
            patch.set("id", &id);
            patch.set("parentId", parent.replace(id.clone()));
            patch.set("appendMode", "side");
            if entry.kind() == EntryKind::Message {
                patch.set(ORIGIN, entry.origin());
            }
            if let (Some(old), Some(new)) = (entry.message(), replacements.get(entry.id())) {
                patch.set("message", new);
                rewrite.rewritten_entries += 1;
                rewrite.bytes_freed += old.json_len().saturating_sub(new.json_len());
            }
            let line = patch.apply(loader.bytes(entry.span()).await?);
            check_line(&line)?;
            rewrite.bytes.extend_from_slice(&line);
            rewrite.bytes.push(b'\n');
            rewrite.new_ids.push((entry.id().clone(), id));
        }
        rewrite.copies_len = rewrite.bytes.len();
        let (id, timestamp) = (fresh_id(), format_time(now));
        let leaf = json!({"type": "leaf", "id": id, "parentId": parent, "timestamp": timestamp, "targetId": parent});
        rewrite.bytes.extend(leaf.to_string().bytes().chain([b'\n']));
        Ok(rewrite)
    }

    fn references_to_copies(&self, entry: &Entry, copies: &HashMap<EntryId, EntryId>) -> Patch {
        let mut patch = Patch::default();
        let name = match entry.kind() {
            EntryKind::Compaction => "firstKeptEntryId",
            EntryKind::Reset if entry.first_kept_entry_id().is_some() => "firstKeptEntryId",
            EntryKind::Label => "targetId",
            EntryKind::BranchSummary => "fromId",
            _ => return patch,
        };
        // The live boundary may name a link or a lost entry, and neither has a copy.
        let named = match (self.boundary(), self.entries.first()) {
            (Some(live), Some(first_kept)) if live.id() == entry.id() => {
                Some(first_kept.id().as_str())
            }
            _ => entry.reference(name).id(),
        };
        if let Some(named) = named {
            patch.set(name, copies.get(named).map_or(named, EntryId::as_str));
        }
        patch
    }
}

async fn stored_suffix(log: &mut Log, log_len: u64, replacements: &Replacements) -> Result<Suffix> {
    let index = log.index().await?;
    if index.log_len != log_len {
        return Err(Error::NeedsResume);
    }
    let tree = &index.tree;
    let branch = tree.branch_to(tree.leaf());
    let is_replaced = |&node: &_| {
        tree.kind(node) == Some(EntryKind::Message)
            && tree.id(node).is_some_and(|id| replacements.contains_key(id))
    };
    let mut suffix = Suffix::default();
    let Some(start) = branch.iter().position(is_replaced) else { return Ok(suffix) };
    let mut loader = Loader::new(log, index.log_len);
    for &node in branch[..start].iter().rev() {
        if let Some(parent) = loader.entry(&index, node).await? {
            suffix.parent = Some(parent.id().clone());
            break;
        }
    }
    for &node in &branch[start..] {
        suffix.entries.extend(loader.entry(&index, node).await?);
    }
    Ok(suffix)
}
