//! Interns entry ids, and stores the tree's record of each in 24 bytes.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry as TableEntry;
use xxhash_rust::xxh3::xxh3_64;

use crate::format::{EntryKind, Span};
use crate::message::Role;

/// An interned id that some line has or refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node(u32);

impl Node {
    /// The node that a null reference names.
    pub(crate) const ROOT: Self = Self(u32::MAX);
    /// A node that only the unread part of the file can identify.
    pub(crate) const UNSETTLED: Self = Self(u32::MAX - 1);

    /// Returns the node's index in a [`Tree::table`](super::Tree::table).
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node's byte range, parent, kind and role.
#[derive(Clone, Debug)]
pub(super) struct NodeRecord {
    offset: u64,
    len: u32,
    /// Where its id ends in the text of all ids.
    id_end: u32,
    pub(super) parent: Node,
    /// `None` while the id has only been referred to.
    pub(super) kind: Option<EntryKind>,
    pub(super) role: Role,
    pub(super) is_parsed: bool,
}

impl NodeRecord {
    const UNDEFINED: Self = Self {
        offset: 0,
        len: 0,
        id_end: 0,
        parent: Node::ROOT,
        kind: None,
        role: Role::Other,
        is_parsed: false,
    };

    pub(super) fn new(
        span: Span,
        parent: Node,
        kind: EntryKind,
        role: Role,
        is_parsed: bool,
    ) -> Self {
        let (offset, len) = (span.offset, span.len as u32);
        Self { offset, len, id_end: 0, parent, kind: Some(kind), role, is_parsed }
    }

    pub(super) fn span(&self) -> Span {
        Span { offset: self.offset, len: self.len.into() }
    }
}

/// An id interner, with the record of each node.
#[derive(Clone, Debug, Default)]
pub(super) struct Nodes {
    slots: Vec<NodeRecord>,
    ids: String,
    by_id: HashTable<Node>,
}

impl Nodes {
    pub(super) fn intern(&mut self, id: &str) -> Node {
        let Self { slots, ids, by_id } = self;
        let id_of = |node: &Node| id_in(slots, ids, *node).unwrap_or_default();
        match by_id.entry(hash(id), |node| id_of(node) == id, |node| hash(id_of(node))) {
            TableEntry::Occupied(known) => *known.get(),
            TableEntry::Vacant(place) => {
                let node = Node(slots.len() as u32);
                place.insert(node);
                ids.push_str(id);
                slots.push(NodeRecord { id_end: ids.len() as u32, ..NodeRecord::UNDEFINED });
                node
            }
        }
    }

    pub(super) fn define(&mut self, node: Node, definition: NodeRecord) {
        let slot = &mut self.slots[node.index()];
        *slot = NodeRecord { id_end: slot.id_end, ..definition };
    }

    pub(super) fn find(&self, id: &str) -> Option<Node> {
        self.by_id.find(hash(id), |&node| self.id(node) == Some(id)).copied()
    }

    pub(super) fn id(&self, node: Node) -> Option<&str> {
        id_in(&self.slots, &self.ids, node)
    }

    pub(super) fn slot(&self, node: Node) -> Option<&NodeRecord> {
        self.slots.get(node.index())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Node> {
        (0..self.slots.len() as u32).map(Node)
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// Returns whether one more line could overflow a 32-bit position.
    pub(super) fn is_full(&self) -> bool {
        self.ids.len() > i32::MAX as usize
    }

    pub(super) fn bytes_held(&self) -> usize {
        self.slots.capacity() * size_of::<NodeRecord>()
            + self.ids.capacity()
            + self.by_id.allocation_size()
    }
}

fn id_in<'a>(slots: &[NodeRecord], ids: &'a str, node: Node) -> Option<&'a str> {
    let end = slots.get(node.index())?.id_end;
    let start = node.index().checked_sub(1).map_or(0, |previous| slots[previous].id_end);
    ids.get(start as usize..end as usize)
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}
