//! Walks from an entry towards its root.

use super::{Node, Tree};
use crate::format::{DamageKind, DamageList, EntryKind};

/// The reason that a walk towards the root ended. A variant's node is the last one visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Root,
    MissingParent(Node),
    Cycle(Node),
    Unsettled,
    /// The parent is either in the unread part or lost to the damage above the entry.
    UnsettledAfterDamage,
}

impl End {
    pub(crate) fn is_settled(self) -> bool {
        !matches!(self, Self::Unsettled | Self::UnsettledAfterDamage)
    }

    pub(crate) fn report(self, tree: &Tree, damage: &mut DamageList) {
        let (kind, node) = match self {
            Self::MissingParent(node) => (DamageKind::MissingParent, node),
            Self::Cycle(node) => (DamageKind::Cycle, node),
            _ => return,
        };
        damage.note(kind, tree.span(node).offset, None);
    }
}

/// An iterator over an entry and its ancestors, nearest first, without links.
#[derive(Debug)]
pub(crate) struct Ancestry<'a> {
    tree: &'a Tree,
    last: Node,
    next: Node,
    visited: Vec<bool>,
}

impl Ancestry<'_> {
    /// Returns why there is no next entry, once the iterator has said so.
    pub(crate) fn end(&self) -> End {
        match self.tree.kind(self.next) {
            Some(_) => End::Cycle(self.last),
            None if self.next == Node::ROOT => End::Root,
            None if self.tree.is_whole => End::MissingParent(self.last),
            None if self.tree.foster_parent(self.last).is_some() => End::UnsettledAfterDamage,
            None => End::Unsettled,
        }
    }
}

impl Iterator for Ancestry<'_> {
    type Item = Node;

    fn next(&mut self) -> Option<Node> {
        loop {
            let node = self.next;
            let kind = self.tree.kind(node)?;
            if std::mem::replace(&mut self.visited[node.index()], true) {
                return None;
            }
            (self.last, self.next) = (node, self.tree.parent(node));
            if !kind.is_link() {
                return Some(node);
            }
        }
    }
}

/// The part of the active branch that is in context.
#[derive(Debug)]
pub(crate) struct LiveRange {
    /// Oldest first, from the boundary's first kept entry on.
    pub(crate) nodes: Vec<Node>,
    /// The last compaction or reset.
    pub(crate) boundary: Option<Node>,
    /// How the branch ends, if finding the nodes took a walk to its end.
    pub(crate) end: Option<End>,
}

impl LiveRange {
    pub(crate) fn is_settled(&self) -> bool {
        self.end.is_none_or(End::is_settled)
    }
}

impl Tree {
    pub(crate) fn ancestry(&self, start: Node) -> Ancestry<'_> {
        Ancestry { tree: self, last: start, next: start, visited: self.table(false) }
    }

    /// Returns the entries from the root to `end`.
    pub(crate) fn branch_to(&self, end: Node) -> Vec<Node> {
        let mut branch: Vec<Node> = self.ancestry(end).collect();
        branch.reverse();
        branch
    }

    /// Returns the live part of the branch that ends at `end`. If that is unsettled, the nodes are
    /// those that may yet prove live.
    pub(crate) fn live(&self, end: Node) -> LiveRange {
        let mut walk = self.ancestry(end);
        let mut live = LiveRange { nodes: Vec::new(), boundary: None, end: None };
        for node in &mut walk {
            live.nodes.push(node);
            if self.kind(node).is_some_and(EntryKind::is_boundary) {
                live.boundary = Some(node);
                break;
            }
        }
        match live.boundary.map(|boundary| self.first_kept.get(&boundary)) {
            None => live.end = Some(walk.end()),
            Some(None) => {}
            Some(Some(&named)) => self.add_kept(named, walk, &mut live),
        }
        live.nodes.reverse();
        live
    }

    /// Extends `live` past a boundary, as far as the first kept entry that it names.
    fn add_kept(&self, named: Node, mut walk: Ancestry<'_>, live: &mut LiveRange) {
        let mut lookup = self.ancestry(named);
        let first_kept = lookup.next();
        if first_kept.is_some_and(|node| live.nodes.contains(&node)) {
            return;
        }
        let without_kept = live.nodes.len();
        for node in &mut walk {
            live.nodes.push(node);
            if Some(node) == first_kept {
                return;
            }
        }
        let is_unsettled = first_kept.is_none() && !lookup.end().is_settled();
        live.end = Some(if is_unsettled { End::Unsettled } else { walk.end() });
        if live.is_settled() {
            let stands_in = |&node: &Node| first_kept.is_none() && self.follows(node, named);
            let kept = live.nodes.iter().rposition(stands_in).map_or(0, |position| position + 1);
            live.nodes.truncate(kept.max(without_kept));
        }
    }

    /// Returns whether `node` was written as the child of `named`, which is a link or was lost.
    fn follows(&self, node: Node, named: Node) -> bool {
        let parent = self.bypassed_links.get(&node).copied().unwrap_or(self.stored_parent(node));
        (parent == named && self.foster_parent(node).is_some())
            || self.links_from(parent).any(|link| link == named)
    }
}
