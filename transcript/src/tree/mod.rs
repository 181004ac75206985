//! The tree structure of a transcript: each entry's parent, and where the conversation ends.
//!
//! A [`Tree`] is fed entries in file order and keeps a few bytes for each. The same rules serve a
//! whole file and the tail of one. In a tail, whatever depends on the unread part is *unsettled*.

mod ancestry;
mod index;
mod nodes;

use std::collections::HashMap;
use std::iter;

pub(crate) use ancestry::{End, LiveRange};
pub use index::Index;
pub(crate) use nodes::Node;
use nodes::{NodeRecord, Nodes};

use crate::format::{DamageKind, Entry, EntryKind, Record, Reference, Span};
use crate::message::{Message, Role};

/// Links are followed this far when a leaf entry is met, which keeps a scan linear. A walk of the
/// branch follows whatever is left.
const MAX_LINK_HOPS: usize = 256;

/// The parent links and the leaf of a whole transcript, or of its tail.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    nodes: Nodes,
    is_whole: bool,
    leaf: Node,
    cursor: Node,
    last: Node,
    was_leaf_moved: bool,
    has_duplicates: bool,
    /// The last entry before the nearest unreadable line.
    before_damage: Option<Node>,
    /// Where an entry that follows damage hangs if its parent never turns up.
    foster_parents: HashMap<Node, Node>,
    /// The link that an entry names as its parent, where it hangs from the leaf instead.
    bypassed_links: HashMap<Node, Node>,
    first_kept: HashMap<Node, Node>,
    /// Entries that were only skimmed, and that something other than the next line refers to.
    doubtful: Vec<Node>,
}

impl Tree {
    pub(crate) fn whole() -> Self {
        Self::starting_at(Node::ROOT)
    }

    pub(crate) fn tail() -> Self {
        Self::starting_at(Node::UNSETTLED)
    }

    fn starting_at(start: Node) -> Self {
        Self {
            nodes: Nodes::default(),
            is_whole: start == Node::ROOT,
            leaf: start,
            cursor: start,
            last: start,
            was_leaf_moved: false,
            has_duplicates: false,
            before_damage: None,
            foster_parents: HashMap::new(),
            bypassed_links: HashMap::new(),
            first_kept: HashMap::new(),
            doubtful: Vec::new(),
        }
    }

    /// Adds the next entry of the file. Returns whether it replaces one with the same id.
    pub(crate) fn push(&mut self, entry: &Entry) -> bool {
        let node = self.nodes.intern(entry.id().as_str());
        let is_duplicate = self.forget(node);
        let kind = entry.kind();
        let moved_to = if kind == EntryKind::Leaf { self.move_leaf(entry) } else { None };
        let parent = moved_to.unwrap_or_else(|| self.hang(node, entry));
        let role = entry.message().map_or(Role::Other, Message::role);
        self.nodes.define(node, NodeRecord::new(entry.span(), parent, kind, role, true));
        self.last = node;

        if kind != EntryKind::Leaf {
            self.cursor = node;
        }
        if !kind.is_link() && !entry.is_side() {
            (self.leaf, self.was_leaf_moved) = (node, false);
        }
        if kind.is_boundary()
            && let Some(first_kept) = entry.reference("firstKeptEntryId").id()
        {
            let first_kept = self.nodes.intern(first_kept);
            self.first_kept.insert(node, first_kept);
        }
        is_duplicate
    }

    /// Adds a message that was not parsed, if all it does is continue the line before it.
    pub(crate) fn push_skimmed(&mut self, id: &str, parent: &str, role: Role, span: Span) -> bool {
        if self.last != self.cursor || self.nodes.id(self.cursor) != Some(parent) {
            return false;
        }
        let known_ids = self.nodes.len();
        let node = self.nodes.intern(id);
        if node.index() < known_ids || self.kind(self.cursor).is_none_or(EntryKind::is_link) {
            return false;
        }
        self.nodes.define(node, NodeRecord::new(span, self.leaf, EntryKind::Message, role, false));
        (self.leaf, self.cursor, self.last) = (node, node, node);
        self.was_leaf_moved = false;
        true
    }

    /// Adds the next record of the file. Returns the damage that it is or does, if any.
    pub(crate) fn push_record(&mut self, record: &Record) -> Option<DamageKind> {
        match record {
            Record::Entry(entry) => self.push(entry).then_some(DamageKind::DuplicateId),
            Record::Damaged(kind) => {
                self.doubt(self.last);
                self.before_damage = Some(self.last);
                Some(*kind)
            }
            Record::Header(_) | Record::Loose(_) => None,
        }
    }

    fn forget(&mut self, node: Node) -> bool {
        let is_defined = self.kind(node).is_some();
        if is_defined {
            self.has_duplicates = true;
            self.foster_parents.remove(&node);
            self.bypassed_links.remove(&node);
            self.first_kept.remove(&node);
        }
        is_defined
    }

    /// Returns the parent of an entry that does not move the leaf elsewhere.
    fn hang(&mut self, node: Node, entry: &Entry) -> Node {
        let named = match entry.parent() {
            Reference::Absent => return self.leaf,
            Reference::Null => Node::ROOT,
            Reference::Id(id) if self.nodes.id(self.cursor) == Some(id) => self.cursor,
            Reference::Id(id) => self.nodes.intern(id),
        };
        if named != self.last {
            self.doubt(named);
        }
        if named != Node::ROOT
            && self.kind(named).is_none()
            && let Some(before_damage) = self.before_damage
        {
            self.foster_parents.insert(node, self.parent_given(before_damage, entry));
        }
        let parent = self.parent_given(named, entry);
        if parent != named && self.kind(named).is_some_and(EntryKind::is_link) {
            self.bypassed_links.insert(node, named);
        }
        parent
    }

    fn parent_given(&self, named: Node, entry: &Entry) -> Node {
        if entry.kind().is_link() || entry.is_side() {
            named
        } else if self.cursor == Node::UNSETTLED {
            Node::UNSETTLED
        } else if named == self.cursor {
            self.leaf
        } else {
            named
        }
    }

    /// Applies a leaf entry and returns the new leaf, unless it names an entry not yet seen.
    fn move_leaf(&mut self, entry: &Entry) -> Option<Node> {
        let target = entry.reference("targetId");
        if target == Reference::Absent {
            return None;
        }
        let append_parent = entry.reference("appendParentId");
        let seen =
            |reference: Reference<'_>| reference.id().map_or(Some(Node::ROOT), |id| self.find(id));
        match (seen(target), seen(append_parent)) {
            (Some(target), Some(cursor)) => {
                self.doubt(target);
                self.doubt(cursor);
                self.leaf = self.through_links(target);
                self.cursor = if append_parent == Reference::Absent { self.leaf } else { cursor };
            }
            _ if self.is_whole => return None,
            _ => (self.leaf, self.cursor) = (Node::UNSETTLED, Node::UNSETTLED),
        }
        self.was_leaf_moved = true;
        Some(self.leaf)
    }

    fn through_links(&self, start: Node) -> Node {
        let Some(link) = self.links_from(start).last() else { return start };
        match self.stored_parent(link) {
            parent if parent == Node::ROOT || self.kind(parent).is_some() => parent,
            _ if self.is_whole => link,
            _ => Node::UNSETTLED,
        }
    }

    /// Returns `start` and its ancestors, for as long as they are links.
    fn links_from(&self, start: Node) -> impl Iterator<Item = Node> {
        iter::successors(Some(start), |&link| Some(self.stored_parent(link)))
            .take_while(|&node| self.kind(node).is_some_and(EntryKind::is_link))
            .take(MAX_LINK_HOPS)
    }

    fn doubt(&mut self, node: Node) {
        if self.is_skimmed(node) {
            self.doubtful.push(node);
        }
    }

    pub(crate) fn take_doubtful(&mut self) -> Vec<Node> {
        std::mem::take(&mut self.doubtful)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Node> {
        self.nodes.find(id).filter(|&node| self.kind(node).is_some())
    }

    /// Returns the node's id, or `None` for the root and for [`Node::UNSETTLED`].
    pub(crate) fn id(&self, node: Node) -> Option<&str> {
        self.nodes.id(node)
    }

    /// Returns the node's kind, or `None` unless it is an entry that was pushed.
    pub(crate) fn kind(&self, node: Node) -> Option<EntryKind> {
        self.nodes.slot(node)?.kind
    }

    pub(crate) fn role(&self, node: Node) -> Role {
        self.nodes.slot(node).map_or(Role::Other, |slot| slot.role)
    }

    pub(crate) fn span(&self, node: Node) -> Span {
        self.nodes.slot(node).map(NodeRecord::span).unwrap_or_default()
    }

    pub(crate) fn is_skimmed(&self, node: Node) -> bool {
        self.nodes.slot(node).is_some_and(|slot| slot.kind.is_some() && !slot.is_parsed)
    }

    /// Returns the parent by the tree's rules. It may be a link, or an id that no entry has.
    pub(crate) fn parent(&self, node: Node) -> Node {
        match self.foster_parent(node) {
            Some(foster_parent) if self.is_whole => foster_parent,
            _ => self.stored_parent(node),
        }
    }

    fn stored_parent(&self, node: Node) -> Node {
        self.nodes.slot(node).map_or(Node::ROOT, |slot| slot.parent)
    }

    fn foster_parent(&self, node: Node) -> Option<Node> {
        match self.kind(self.stored_parent(node)) {
            Some(_) => None,
            None => self.foster_parents.get(&node).copied(),
        }
    }

    /// Returns whether an id was used twice, or some entry names a parent that the tree lacks.
    pub(crate) fn is_irregular(&self) -> bool {
        let is_missing = |parent| self.id(parent).is_some() && self.kind(parent).is_none();
        self.has_duplicates || self.entries().any(|node| is_missing(self.stored_parent(node)))
    }

    /// Returns the id that a compaction or a reset gives for its first kept entry.
    pub(crate) fn first_kept_id(&self, boundary: Node) -> Option<&str> {
        self.id(*self.first_kept.get(&boundary)?)
    }

    /// Returns where the active branch ends. It may be a link.
    pub(crate) fn leaf(&self) -> Node {
        self.leaf
    }

    /// Returns whether `node` is the leaf, or a link that stands for it.
    pub(crate) fn is_leaf(&self, node: Node) -> bool {
        self.through_links(node) == self.through_links(self.leaf)
    }

    /// Returns whether a leaf entry was the last to set the leaf.
    pub(crate) fn was_leaf_moved(&self) -> bool {
        self.was_leaf_moved
    }

    pub(crate) fn cursor(&self) -> Node {
        self.cursor
    }

    /// Returns every entry, in no particular order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Node> {
        self.nodes.all().filter(|&node| self.kind(node).is_some())
    }

    pub(crate) fn in_file_order(&self, is_wanted: impl Fn(EntryKind) -> bool) -> Vec<Node> {
        let mut nodes: Vec<Node> =
            self.nodes.all().filter(|&node| self.kind(node).is_some_and(&is_wanted)).collect();
        nodes.sort_by_key(|&node| self.span(node).offset);
        nodes
    }

    /// Returns a table with one `value` for each node.
    pub(crate) fn table<T: Clone>(&self, value: T) -> Vec<T> {
        vec![value; self.nodes.len()]
    }

    pub(crate) fn is_full(&self) -> bool {
        self.nodes.is_full()
    }

    pub(crate) fn bytes_held(&self) -> u64 {
        let pairs = self.foster_parents.capacity()
            + self.bypassed_links.capacity()
            + self.first_kept.capacity();
        (self.nodes.bytes_held() + pairs * size_of::<(Node, Node)>()) as u64
    }
}
