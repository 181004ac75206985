//! Forks one branch of a transcript into a session of its own.

use std::collections::{HashMap, HashSet};

use super::writer::{Copied, Survivors, Writer, inherit};
use crate::error::{Error, Result};
use crate::format::{EntryKind, Header, Patch};
use crate::message::{EntryId, Role};
use crate::read::{Loader, Log, Scan, parse_whole};
use crate::tree::{Index, Node, Tree};

/// Forks the active branch, compacted history included, into a new log under `header`.
///
/// A branch that has no reply yet yields the header alone. The source's working directory takes the
/// place of the header's.
pub fn fork(header: Header) -> Scan<Copied, Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        let index = parse_whole(&mut log).await?;
        let tree = &index.tree;
        let has_reply = tree.ancestry(tree.leaf()).any(|node| tree.role(node) == Role::Assistant);
        let end = if has_reply || tree.was_leaf_moved() { tree.leaf() } else { Node::ROOT };
        copy_branch(&mut log, &index, end, header, Writer::new(output)).await
    })
}

/// Forks the branch that ends at `last`, like [`fork`] but with or without a reply.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if no entry has the id `last`.
pub fn fork_through(header: Header, last: EntryId) -> Scan<Copied, Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        let index = parse_whole(&mut log).await?;
        let end = index.tree.find(last.as_str()).ok_or(Error::UnknownEntry(last))?;
        copy_branch(&mut log, &index, end, header, Writer::new(output)).await
    })
}

async fn copy_branch(
    log: &mut Log,
    index: &Index,
    end: Node,
    header: Header,
    mut writer: Writer,
) -> Result<Copied> {
    let tree = &index.tree;
    let mut loader = Loader::new(log, index.log_len);
    let mut chain = with_unknown_entries(tree, tree.branch_to(end));
    chain.extend(outside_labels(&mut loader, index, &chain).await?);
    let live = tree.live(end);
    let first_kept = live.nodes.first().copied();

    let header = inherit(header, index).apart_from_siblings();
    writer.line(header.to_json().as_bytes());
    let mut parent = None;
    for &node in &chain {
        let mut patch = Patch::default();
        patch.set("parentId", parent);
        patch.remove("appendMode");
        // The boundary may name a link or a lost entry, whose place the chain does not keep.
        if let Some(first_kept) = first_kept.filter(|_| Some(node) == live.boundary)
            && (tree.kind(node) == Some(EntryKind::Compaction)
                || tree.first_kept_id(node).is_some())
        {
            patch.set("firstKeptEntryId", tree.id(first_kept));
        }
        writer.line(&patch.apply(&loader.line(index, node).await?));
        writer.flush_if_full().await;
        parent = tree.id(node);
    }
    writer.flush().await;
    let leaf = chain.iter().rfind(|&&node| tree.kind(node) != Some(EntryKind::Unknown));
    Ok(Copied::new(&header, leaf.and_then(|&node| tree.id(node)), chain.len()))
}

/// Puts each entry of unknown type after the entry of the branch that it stands for.
fn with_unknown_entries(tree: &Tree, branch: Vec<Node>) -> Vec<Node> {
    let unknown = tree.in_file_order(|kind| kind == EntryKind::Unknown);
    if unknown.is_empty() || branch.is_empty() {
        return branch;
    }
    let mut known = Survivors::new(tree);
    unknown.iter().for_each(|&node| known.remove(node));
    let mut hanging: HashMap<Node, Vec<Node>> = HashMap::new();
    for node in unknown {
        hanging.entry(known.nearest(node)).or_default().push(node);
    }
    let mut chain = hanging.remove(&Node::ROOT).unwrap_or_default();
    for node in branch {
        chain.push(node);
        chain.extend(hanging.remove(&node).unwrap_or_default());
    }
    chain
}

/// Returns other branches' labels of copied entries, except those that a copied label overrode.
async fn outside_labels(
    loader: &mut Loader<'_>,
    index: &Index,
    chain: &[Node],
) -> Result<Vec<Node>> {
    let tree = &index.tree;
    let mut is_copied = tree.table(false);
    chain.iter().for_each(|node| is_copied[node.index()] = true);
    let (mut outside, mut overridden) = (Vec::new(), HashSet::new());
    for label in tree.in_file_order(|kind| kind == EntryKind::Label).into_iter().rev() {
        let target = loader.entry(index, label).await?.and_then(|entry| entry.target_id());
        let Some(target) = target.and_then(|id| tree.find(id.as_str())) else { continue };
        if is_copied[label.index()] {
            overridden.insert(target);
        } else if is_copied[target.index()] && !overridden.contains(&target) {
            outside.push(label);
        }
    }
    outside.reverse();
    Ok(outside)
}
