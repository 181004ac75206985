//! Helpers that all copies share: batched output, and reparenting entries whose parents are gone.

use std::borrow::Cow;
use std::mem;

use serde_json::json;

use crate::format::{
    Entry, EntryKind, Header, IdSource, Patch, Record, Reference, Span, format_time,
};
use crate::message::EntryId;
use crate::read::Output;
use crate::tree::{Index, Node, Tree};

const BATCH_BYTES: usize = 1 << 20;

/// A description of a finished fork or successor log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Copied {
    file_name: String,
    leaf: Option<EntryId>,
    entries: usize,
}

impl Copied {
    pub(super) fn new(header: &Header, leaf: Option<&str>, entries: usize) -> Self {
        Self { file_name: header.file_name(), leaf: leaf.map(EntryId::new), entries }
    }

    /// Returns the new file's name. It belongs in the same directory as its source.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// Returns the id of the entry at which the copy's conversation ends.
    pub fn leaf(&self) -> Option<&EntryId> {
        self.leaf.as_ref()
    }

    /// Returns the number of entries in the copy.
    pub fn entries(&self) -> usize {
        self.entries
    }
}

/// Returns a copy's header, with the source's directory and new ids that follow the source's.
pub(super) fn inherit(header: Header, source: &Index) -> Header {
    let origin = IdSource::new(source.header.as_ref(), source.log_len).origin_of_copy();
    let cwd = source.header.as_ref().and_then(Header::cwd);
    cwd.into_iter().fold(header, Header::with_cwd).with_id_origin(origin)
}

/// A buffer that streams a copy's bytes out in batches.
pub(super) struct Writer {
    output: Output<Vec<u8>>,
    batch: Vec<u8>,
}

impl Writer {
    pub(super) fn new(output: Output<Vec<u8>>) -> Self {
        Self { output, batch: Vec::new() }
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.batch.extend_from_slice(bytes);
    }

    pub(super) fn line(&mut self, line: &[u8]) {
        self.bytes(line);
        self.batch.push(b'\n');
    }

    pub(super) async fn flush_if_full(&mut self) {
        if self.batch.len() >= BATCH_BYTES {
            self.flush().await;
        }
    }

    pub(super) async fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.output.send(mem::take(&mut self.batch)).await;
        }
    }
}

/// A writer that keeps each entry under its intended parent.
///
/// What a `parentId` means depends on the lines before it, so this reads along with what it writes,
/// and adds a leaf entry wherever a reader would otherwise go astray.
pub(super) struct TreeWriter<'a> {
    pub(super) writer: Writer,
    source: &'a Tree,
    written: Tree,
    ids: IdSource,
    timestamp: String,
}

impl<'a> TreeWriter<'a> {
    pub(super) fn new(writer: Writer, source: &'a Tree, header: &Header, ids: IdSource) -> Self {
        let timestamp = format_time(header.timestamp());
        Self { writer, source, written: Tree::whole(), ids, timestamp }
    }

    /// Returns whether the entry, written as it is, would hang from `parent`.
    pub(super) fn would_hang_from(&self, entry: &Entry, parent: Option<&str>) -> bool {
        let stored = entry.parent();
        match stored == Reference::Absent || self.means_leaf(entry, stored.id()) {
            true => self.is_at(parent),
            false => stored.id() == parent,
        }
    }

    pub(super) fn hang(&mut self, entry: &Entry, parent: Option<&str>, patch: &mut Patch) {
        if self.means_leaf(entry, parent) {
            self.move_leaf(parent);
        }
        let stored = entry.parent();
        if stored == Reference::Absent || stored.id() != parent {
            patch.set("parentId", parent);
        }
    }

    pub(super) fn write(&mut self, entry: &Entry, line: &[u8], patch: &Patch) {
        match patch.apply(line) {
            Cow::Owned(line) => self.write_new(&line),
            Cow::Borrowed(line) => {
                self.written.push(entry);
                self.writer.line(line);
            }
        }
    }

    pub(super) fn write_new(&mut self, line: &[u8]) {
        if let Record::Entry(entry) = Record::parse(line, Span::default()) {
            self.written.push(&entry);
        }
        self.writer.line(line);
    }

    /// Makes `target` the leaf, unless it is.
    pub(super) fn move_leaf(&mut self, target: Option<&str>) {
        if self.is_at(target) {
            return;
        }
        let id = self.ids.fresh(|id| self.source.find(id).is_some());
        let parent = self.written.id(self.written.cursor());
        let timestamp = &self.timestamp;
        let leaf = json!({"type": "leaf", "id": id, "parentId": parent, "timestamp": timestamp, "targetId": target});
        self.write_new(leaf.to_string().as_bytes());
    }

    pub(super) fn entry_count(&self) -> usize {
        self.written.entries().count()
    }

    fn means_leaf(&self, entry: &Entry, parent: Option<&str>) -> bool {
        !entry.kind().is_link()
            && !entry.is_side()
            && parent == self.written.id(self.written.cursor())
    }

    fn is_at(&self, id: Option<&str>) -> bool {
        let node = id.map_or(Some(Node::ROOT), |id| self.written.find(id));
        node.is_some_and(|node| self.written.is_leaf(node))
    }
}

/// The entries that a copy keeps, with a lookup of each omitted entry's nearest kept ancestor.
pub(super) struct Survivors<'a> {
    tree: &'a Tree,
    is_removed: Vec<bool>,
    stand_ins: Vec<Option<Node>>,
}

impl<'a> Survivors<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        Self { tree, is_removed: tree.table(false), stand_ins: tree.table(None) }
    }

    /// Omits an entry. All removals must come before the first lookup.
    pub(super) fn remove(&mut self, node: Node) {
        self.is_removed[node.index()] = true;
    }

    pub(super) fn is_removed(&self, node: Node) -> bool {
        self.is_removed.get(node.index()) == Some(&true)
    }

    /// Returns the nearest kept entry at or above `start`. Leaf entries are skipped too, so that no
    /// parent depends on whether one takes effect.
    pub(super) fn nearest(&mut self, start: Node) -> Node {
        let (mut node, mut passed) = (start, Vec::new());
        while self.is_removed(node) || self.tree.kind(node) == Some(EntryKind::Leaf) {
            // Marking the way as leading nowhere is what ends a loop.
            if let Some(known) = self.stand_ins[node.index()] {
                node = known;
                break;
            }
            self.stand_ins[node.index()] = Some(Node::ROOT);
            passed.push(node);
            node = self.tree.parent(node);
        }
        passed.into_iter().for_each(|passed| self.stand_ins[passed.index()] = Some(node));
        node
    }

    /// Returns a leaf entry's references to entries of the source, each with its stand-in.
    pub(super) fn leaf_references(&mut self, entry: &Entry) -> Vec<(&'static str, Node)> {
        let names =
            ["targetId", "appendParentId"].into_iter().filter(|_| entry.kind() == EntryKind::Leaf);
        let tree = self.tree;
        names
            .filter_map(|name| Some((name, self.nearest(tree.find(entry.reference(name).id()?)?))))
            .collect()
    }
}
