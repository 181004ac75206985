//! Finds the way around the tree: a message's alternatives, what precedes it, and where its branch ends.

use std::collections::HashMap;

use super::page::{Page, Start, search_index, shown};
use crate::error::{Error, Result};
use crate::format::{Entry, EntryKind};
use crate::message::{EntryId, Message};
use crate::read::{Loader, Log, Scan};
use crate::tree::{Index, Node, Tree};

/// Lists a message and the others of its role that follow the same message, oldest first.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if no message has this id.
pub fn alternatives(id: EntryId) -> Scan<Vec<EntryId>> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let tree = &index.tree;
        let message = find_message(tree, id)?;
        let is_message = |node| tree.kind(node) == Some(EntryKind::Message);
        // Settings, cuts and summaries may lie between two messages, and differ between branches.
        let mut follows = tree.table(Node::ROOT);
        let nodes = tree.in_file_order(|_| true);
        for &node in &nodes {
            let parent = tree.parent(node);
            let inherited = follows.get(parent.index()).copied().unwrap_or(Node::ROOT);
            follows[node.index()] = if is_message(parent) { parent } else { inherited };
        }
        let is_sibling = |&node: &Node| {
            is_message(node)
                && tree.role(node) == tree.role(message)
                && follows[node.index()] == follows[message.index()]
        };
        let mut loader = Loader::new(&mut log, index.log_len);
        let mut siblings: Vec<Entry> = Vec::new();
        for node in nodes.into_iter().filter(is_sibling) {
            let Some(entry) = loader.entry(&index, node).await? else { continue };
            // A rewrite's copy takes the place of its original, which the host may have meant to hide.
            match siblings.iter().rposition(|earlier| entry.is_copy_of(earlier)) {
                Some(original) => siblings[original] = entry,
                None if entry.is_side() && node != message => {}
                None => siblings.push(entry),
            }
        }
        Ok(siblings.iter().map(Entry::id).cloned().collect())
    })
}

/// Finds the entry before a message, or `None` if the message begins its branch.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if no message has this id.
pub fn entry_before(id: EntryId) -> Scan<Option<EntryId>> {
    Scan::new(|mut log| async move {
        let tree = &log.index().await?.tree;
        let before = tree.ancestry(find_message(tree, id)?).nth(1);
        Ok(before.and_then(|node| tree.id(node)).map(EntryId::new))
    })
}

/// Finds the end of the branch that an entry is on. Of several, it is the one that was last in use.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if no entry has this id.
pub fn branch_end(id: EntryId) -> Scan<Option<EntryId>> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let end = end_below(&mut log, &index, id).await?;
        Ok(index.tree.ancestry(end).next().and_then(|node| index.tree.id(node)).map(EntryId::new))
    })
}

/// Reads the newest `count` messages and compactions of the branch that [`branch_end`] chooses.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if no entry has this id.
pub fn branch_tail(id: EntryId, count: usize) -> Scan<Page> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let start = Start::At(end_below(&mut log, &index, id).await?);
        let found = search_index(&mut log, &index, start, count.saturating_add(1), shown).await?;
        Ok(Page::new(found, count))
    })
}

/// Reads the custom entries that `is_wanted` accepts, from every branch, oldest first. Each comes with
/// whether it is on the branch that ends at `end`.
pub fn custom_entries(
    is_wanted: fn(&Entry) -> bool,
    end: Option<EntryId>,
) -> Scan<Vec<(Entry, bool)>> {
    Scan::new(move |mut log| async move {
        let index = log.index().await?;
        let (mut loader, mut found) = (Loader::new(&mut log, index.log_len), Vec::new());
        let mut is_on_branch = index.tree.table(false);
        let end = end.and_then(|id| index.tree.find(id.as_str())).unwrap_or(Node::ROOT);
        for node in index.tree.branch_to(end) {
            is_on_branch[node.index()] = true;
        }
        for node in index.tree.in_file_order(|kind| kind == EntryKind::Custom) {
            let entry = loader.entry(&index, node).await?.filter(is_wanted);
            found.extend(entry.map(|entry| (entry, is_on_branch[node.index()])));
        }
        Ok(found)
    })
}

/// Maps the id of each message that a rewrite has copied to the id of its newest copy.
pub fn newest_copies() -> Scan<HashMap<EntryId, EntryId>> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let mut loader = Loader::new(&mut log, index.log_len);
        let (nodes, mut versions) =
            (index.tree.in_file_order(|_| true), HashMap::<_, Vec<_>>::new());
        // A rewrite is a run of entries on the side, which counts once the leaf has moved to its last.
        for run in nodes.split_inclusive(|&node| index.tree.kind(node) == Some(EntryKind::Leaf)) {
            let Some((&leaf, before)) = run.split_last() else { continue };
            let Some(moved) = loader.entry(&index, leaf).await? else { continue };
            let last = before.last().and_then(|&node| index.tree.id(node));
            if moved.kind() != EntryKind::Leaf || moved.reference("targetId").id() != last {
                continue;
            }
            let mut copies = Vec::new();
            for &node in before.iter().rev() {
                match loader.entry(&index, node).await? {
                    Some(entry) if !entry.is_side() => break,
                    Some(entry) if entry.origin() != entry.id().as_str() => {
                        copies.push((EntryId::new(entry.origin()), entry.id().clone()));
                    }
                    _ => {}
                }
            }
            for (origin, copy) in copies.into_iter().rev() {
                versions.entry(origin.clone()).or_insert_with(|| vec![origin]).push(copy);
            }
        }
        let superseded = versions.into_values().filter_map(|mut ids| Some((ids.pop()?, ids)));
        let pairs =
            |(newest, ids): (EntryId, Vec<_>)| ids.into_iter().map(move |id| (id, newest.clone()));
        Ok(superseded.flat_map(pairs).collect())
    })
}

/// Lists the messages of the current branch whose [newest copy](newest_copies) differs, with that copy.
pub fn lost_replacements(newest: HashMap<EntryId, EntryId>) -> Scan<Vec<(EntryId, Message)>> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let (tree, mut loader) = (&index.tree, Loader::new(&mut log, index.log_len));
        let mut lost = Vec::new();
        for node in tree.branch_to(tree.leaf()) {
            let copy = tree.id(node).and_then(|id| tree.find(newest.get(id)?.as_str()));
            if let Some(copy) = copy
                && let Some(old) = loader.entry(&index, node).await?
                && let Some(new) = loader.entry(&index, copy).await?
                && let Some(message) = new.message().filter(|new| old.message() != Some(new))
            {
                lost.push((old.id().clone(), message.clone()));
            }
        }
        Ok(lost)
    })
}

fn find_message(tree: &Tree, id: EntryId) -> Result<Node> {
    let node = tree.find(id.as_str()).filter(|&node| tree.kind(node) == Some(EntryKind::Message));
    node.ok_or(Error::UnknownEntry(id))
}

/// Returns the last line that hangs below an entry. A move of the leaf hangs from its target, so it
/// counts as a use of that branch.
async fn end_below(log: &mut Log, index: &Index, id: EntryId) -> Result<Node> {
    let tree = &index.tree;
    let top = tree.find(id.as_str()).ok_or(Error::UnknownEntry(id))?;
    let (mut is_below, mut below) = (tree.table(false), Vec::new());
    for node in tree.in_file_order(|_| true) {
        if node == top || is_below.get(tree.parent(node).index()) == Some(&true) {
            is_below[node.index()] = true;
            below.push(node);
        }
    }
    let mut loader = Loader::new(log, index.log_len);
    for node in below.into_iter().rev() {
        let entry = loader.entry(index, node).await?;
        if entry.is_some_and(|entry| !entry.is_side() && entry.kind() != EntryKind::Unknown) {
            return Ok(node);
        }
    }
    Ok(top)
}
