//! Outlines the structure of a whole transcript, without its messages.

use std::collections::BTreeMap;
use std::iter;
use std::time::SystemTime;

use crate::format::{Damage, Entry, EntryKind, Header};
use crate::message::EntryId;
use crate::read::{Loader, Scan};
use crate::tree::{Node, Tree};

/// The branches, labels and compactions of a transcript.
#[derive(Clone, Debug)]
pub struct Outline {
    header: Option<Header>,
    name: Option<String>,
    entry_count: usize,
    branches: Vec<OutlineBranch>,
    labels: BTreeMap<EntryId, String>,
    compactions: Vec<OutlineCompaction>,
    damage: Vec<Damage>,
}

/// A branch in an [`Outline`]: a run of entries that ends in a tip of the tree, or in the leaf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutlineBranch {
    tip: EntryId,
    forks_from: Option<EntryId>,
    entry_count: usize,
    message_count: usize,
    is_active: bool,
}

/// A compaction in an [`Outline`], without its summary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutlineCompaction {
    id: EntryId,
    timestamp: SystemTime,
    first_kept_entry_id: Option<EntryId>,
    tokens_before: Option<u64>,
    is_active: bool,
}

/// Reads the outline of a transcript.
pub fn outline() -> Scan<Outline> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let tree = &index.tree;
        let mut is_active = tree.table(false);
        let mut active = tree.ancestry(tree.leaf());
        active.by_ref().for_each(|node| is_active[node.index()] = true);
        let mut damage = index.damage.clone();
        active.end().report(tree, &mut damage);

        let mut outline = Outline {
            header: index.header.clone(),
            name: None,
            entry_count: index.entry_count(),
            branches: branches(tree),
            labels: BTreeMap::new(),
            compactions: Vec::new(),
            damage: damage.into_vec(),
        };
        let mut loader = Loader::new(&mut log, index.log_len);
        let is_noted = |kind| {
            matches!(kind, EntryKind::Label | EntryKind::SessionInfo | EntryKind::Compaction)
        };
        for node in tree.in_file_order(is_noted) {
            if let Some(entry) = loader.entry(&index, node).await? {
                outline.note(&entry, is_active[node.index()]);
            }
        }
        Ok(outline)
    })
}

/// Lists the branches, counting each entry once: in the active one, or the newest to reach it.
fn branches(tree: &Tree) -> Vec<OutlineBranch> {
    let id = |node| tree.id(node).map(EntryId::new);
    let mut is_counted = tree.table(false);
    let mut branches = Vec::new();
    let tips = tree.in_file_order(|kind| kind == EntryKind::Message).into_iter().rev();
    for (position, start) in iter::once(tree.leaf()).chain(tips).enumerate() {
        let (mut node, mut tip, mut entry_count, mut message_count) = (start, Node::ROOT, 0, 0);
        while let Some(kind) = tree.kind(node)
            && !std::mem::replace(&mut is_counted[node.index()], true)
        {
            if !kind.is_link() {
                tip = if entry_count == 0 { node } else { tip };
                entry_count += 1;
                message_count += usize::from(kind == EntryKind::Message);
            }
            node = tree.parent(node);
        }
        if let Some(tip) = id(tip) {
            let (forks_from, is_active) = (tree.kind(node).and_then(|_| id(node)), position == 0);
            branches.push(OutlineBranch { tip, forks_from, entry_count, message_count, is_active });
        }
    }
    branches
}

impl Outline {
    /// Returns the header, or `None` if the file has lost it.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// Returns the name that the session was given.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns the number of entries on all branches.
    pub fn entry_count(&self) -> usize {
        self.entry_count
    }

    /// Returns the active branch, then each other that holds a message, newest first.
    pub fn branches(&self) -> &[OutlineBranch] {
        &self.branches
    }

    /// Returns the label of each entry that has one.
    pub fn labels(&self) -> &BTreeMap<EntryId, String> {
        &self.labels
    }

    /// Returns the compactions, in file order.
    pub fn compactions(&self) -> &[OutlineCompaction] {
        &self.compactions
    }

    /// Returns the damage that affects the structure of the tree.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    fn note(&mut self, entry: &Entry, is_active: bool) {
        let non_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        match (entry.kind(), entry.target_id()) {
            (EntryKind::SessionInfo, _) => {
                self.name = entry.str_field("name").map(str::trim).and_then(non_empty);
            }
            (EntryKind::Label, Some(target)) => {
                self.labels.remove(&target);
                self.labels.extend(
                    entry.str_field("label").and_then(non_empty).map(|text| (target, text)),
                );
            }
            (EntryKind::Compaction, _) => self.compactions.push(OutlineCompaction {
                id: entry.id().clone(),
                timestamp: entry.timestamp(),
                first_kept_entry_id: entry.first_kept_entry_id(),
                tokens_before: entry.tokens_before(),
                is_active,
            }),
            _ => {}
        }
    }
}

impl OutlineBranch {
    /// Returns the leaf of the active branch, or the last message of another.
    pub fn tip(&self) -> &EntryId {
        &self.tip
    }

    /// Returns the entry at which this branch leaves one listed earlier, or `None` for a new root.
    pub fn forks_from(&self) -> Option<&EntryId> {
        self.forks_from.as_ref()
    }

    /// Returns the number of entries on the branch after its fork.
    pub fn entry_count(&self) -> usize {
        self.entry_count
    }

    /// Returns the number of messages on the branch after its fork.
    pub fn message_count(&self) -> usize {
        self.message_count
    }

    /// Returns whether this is the active branch.
    pub fn is_active(&self) -> bool {
        self.is_active
    }
}

impl OutlineCompaction {
    /// Returns the id of the compaction's entry.
    pub fn id(&self) -> &EntryId {
        &self.id
    }

    /// Returns when the compaction was written.
    pub fn timestamp(&self) -> SystemTime {
        self.timestamp
    }

    /// Returns the oldest entry that the compaction left in context, or its own id if none.
    pub fn first_kept_entry_id(&self) -> Option<&EntryId> {
        self.first_kept_entry_id.as_ref()
    }

    /// Returns the context's size in tokens before the compaction.
    pub fn tokens_before(&self) -> Option<u64> {
        self.tokens_before
    }

    /// Returns whether the compaction is on the active branch.
    pub fn is_active(&self) -> bool {
        self.is_active
    }
}
