//! Copies a transcript with the repairs that are otherwise made only in memory.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::writer::{Survivors, TreeWriter, Writer};
use crate::error::Result;
use crate::format::{Entry, EntryKind, Header, Patch, Record, Span, Upgrader, decode, format_time};
use crate::mend::{aborted_result, answered_call, calls_owed_a_result, has_role, mended};
use crate::message::{EntryId, Message};
use crate::read::{Forward, Line, Log, Scan, parse_whole};
use crate::tree::{Index, Node, Tree};

/// The counts of what [`repair`] changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repaired {
    dropped_lines: usize,
    rewritten_messages: usize,
    inserted_results: usize,
}

impl Repaired {
    /// Returns how many unreadable lines and messages without a role were left out.
    pub fn dropped_lines(&self) -> usize {
        self.dropped_lines
    }

    /// Returns how many messages were rewritten for blank or corrupt content.
    pub fn rewritten_messages(&self) -> usize {
        self.rewritten_messages
    }

    /// Returns how many missing tool results were inserted.
    pub fn inserted_results(&self) -> usize {
        self.inserted_results
    }
}

/// Copies a transcript without its unreadable lines, and with its messages repaired.
///
/// Returns `None`, and no bytes, if nothing is wrong or the file has no header: see
/// [`restore_header`](crate::restore_header). The copy is in the current version of the format.
pub fn repair() -> Scan<Option<Repaired>, Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        let index = parse_whole(&mut log).await?;
        let Some(header) = &index.header else { return Ok(None) };
        let survey = Survey::take(&mut log, &index).await?;
        if survey.report == Repaired::default() {
            return Ok(None);
        }
        let report = survey.report;
        survey.write(&mut log, &index, header, Writer::new(output)).await?;
        Ok(Some(report))
    })
}

/// Returns the records of a line with their bytes, in the current version of the format.
fn upgraded<'a>(line: &Line<'a>, upgrader: &mut Option<Upgrader>) -> Vec<(Record, Cow<'a, [u8]>)> {
    let upgrade = |(span, record): (Span, Record)| {
        let bytes = span.within(line.bytes, line.offset);
        match upgrader.as_mut().map(|upgrader| upgrader.upgrade(&record, bytes)) {
            Some(Cow::Owned(bytes)) => (Record::parse(&bytes, span), Cow::Owned(bytes)),
            _ => (record, Cow::Borrowed(bytes)),
        }
    };
    decode(line.bytes, line.offset).into_iter().map(upgrade).collect()
}

fn is_dropped(record: &Record) -> bool {
    match record {
        Record::Entry(entry) => {
            entry.kind() == EntryKind::Message && !entry.message().is_some_and(has_role)
        }
        record => record.is_damaged(),
    }
}

/// Returns the entry's node, or `None` if a later entry with the same id replaced it.
fn node_of(tree: &Tree, entry: &Entry) -> Option<Node> {
    tree.find(entry.id().as_str()).filter(|&node| tree.span(node) == entry.span())
}

/// The repairs that a first pass over the file finds necessary.
struct Survey<'a> {
    tree: &'a Tree,
    report: Repaired,
    survivors: Survivors<'a>,
    /// The results to put after a reply, unless the file turns out to answer their calls.
    results: HashMap<Node, Vec<Message>>,
    /// Hashes of the ids of answered calls.
    answered: HashSet<u64>,
    last_message: Option<Entry>,
}

impl<'a> Survey<'a> {
    async fn take(log: &mut Log, index: &'a Index) -> Result<Self> {
        let mut survey = Self {
            tree: &index.tree,
            report: Repaired::default(),
            survivors: Survivors::new(&index.tree),
            results: HashMap::new(),
            answered: HashSet::new(),
            last_message: None,
        };
        let (mut lines, mut upgrader) =
            (Forward::default(), Upgrader::for_header(index.header.as_ref()));
        let mut visit = |line: Line<'_>| {
            upgraded(&line, &mut upgrader).into_iter().for_each(|(record, _)| survey.visit(record));
        };
        while lines.advance(log, &mut visit).await? {}
        survey.note_owed_results(false);

        let Self { results, answered, report, .. } = &mut survey;
        results.retain(|_, owed| {
            owed.retain(|result| call_hash(result).is_some_and(|call| !answered.contains(&call)));
            report.inserted_results += owed.len();
            !owed.is_empty()
        });
        Ok(survey)
    }

    fn visit(&mut self, record: Record) {
        let is_dropped = is_dropped(&record);
        self.report.dropped_lines += usize::from(is_dropped);
        let Record::Entry(entry) = record else { return };
        if is_dropped {
            node_of(self.tree, &entry).into_iter().for_each(|node| self.survivors.remove(node));
        } else if let Some(message) = entry.message() {
            self.report.rewritten_messages += usize::from(mended(message).is_some());
            self.answered.extend(call_hash(message));
            self.note_owed_results(message.is_mirror());
            self.last_message = Some(entry);
        }
    }

    fn note_owed_results(&mut self, next_is_mirror: bool) {
        let Some(entry) = self.last_message.take() else { return };
        let (Some(reply), Some(node)) = (entry.message(), node_of(self.tree, &entry)) else {
            return;
        };
        let mut calls = HashSet::new();
        for call in
            calls_owed_a_result(reply, next_is_mirror).filter(|call| calls.insert(call.id()))
        {
            self.results.entry(node).or_default().push(aborted_result(reply, call));
        }
    }

    async fn write(
        mut self,
        log: &mut Log,
        index: &Index,
        header: &Header,
        writer: Writer,
    ) -> Result<()> {
        let tree = self.tree;
        let live = tree.live(tree.leaf());
        let first_kept = live.nodes.iter().copied().find(|&node| !self.survivors.is_removed(node));
        let boundary =
            live.boundary.zip(first_kept).filter(|(boundary, _)| live.nodes[0] != *boundary);

        let mut copy = TreeWriter::new(writer, tree, header, index.id_source());
        let (mut lines, mut upgrader) = (Forward::default(), Upgrader::for_header(Some(header)));
        loop {
            let visit = |line: Line<'_>| {
                for (record, bytes) in upgraded(&line, &mut upgrader) {
                    match &record {
                        _ if is_dropped(&record) => {}
                        Record::Entry(entry) => {
                            self.write_entry(entry, &bytes, boundary, &mut copy)
                        }
                        _ => copy.writer.line(&bytes),
                    }
                }
            };
            if !lines.advance(log, visit).await? {
                break;
            }
            copy.writer.flush_if_full().await;
        }
        let leaf = live.nodes.iter().rfind(|&&node| !self.survivors.is_removed(node));
        copy.move_leaf(leaf.and_then(|&node| self.attachment(node)).as_ref().map(EntryId::as_str));
        copy.writer.flush().await;
        Ok(())
    }

    /// Writes one entry. `boundary` is the live compaction or reset, and its first kept survivor.
    fn write_entry(
        &mut self,
        entry: &Entry,
        line: &[u8],
        boundary: Option<(Node, Node)>,
        copy: &mut TreeWriter<'_>,
    ) {
        let mut patch = Patch::default();
        if let Some(message) = entry.message().and_then(mended) {
            patch.set("message", message);
        }
        let Some(node) = node_of(self.tree, entry) else { return copy.write(entry, line, &patch) };
        let parent = self.survivors.nearest(self.tree.parent(node));
        let parent = self.attachment(parent);
        let parent = parent.as_ref().map(EntryId::as_str);
        if entry.kind() != EntryKind::Leaf && !copy.would_hang_from(entry, parent) {
            copy.hang(entry, parent, &mut patch);
        }
        for (name, stand_in) in self.survivors.leaf_references(entry) {
            patch.set(name, self.attachment(stand_in));
        }
        if let Some((_, first_kept)) = boundary.filter(|(boundary, _)| *boundary == node) {
            patch.set("firstKeptEntryId", self.tree.id(first_kept));
        }
        copy.write(entry, line, &patch);

        let mut parent = entry.id().clone();
        for result in self.results.get(&node).into_iter().flatten() {
            let id = result_id(entry.id().as_str(), result);
            copy.write_new(&result_line(&id, &parent, entry, result));
            parent = id;
        }
    }

    /// Returns the parent for an entry's children: the entry, or the last result put after it.
    fn attachment(&self, node: Node) -> Option<EntryId> {
        let id = self.tree.id(node)?;
        let last_result = self.results.get(&node).and_then(|results| results.last());
        Some(last_result.map_or_else(|| id.into(), |result| result_id(id, result)))
    }
}

fn call_hash(message: &Message) -> Option<u64> {
    answered_call(message).map(|id| xxh3_64(id.as_bytes()))
}

/// Returns `repair-` and a UUID, which is a hash so that a repair needs no randomness.
fn result_id(reply_id: &str, result: &Message) -> EntryId {
    let hash = format!(
        "{:032x}",
        xxh3_128(json!([reply_id, result.tool_call_id()]).to_string().as_bytes())
    );
    let groups =
        [&hash[..8], "-", &hash[8..12], "-8", &hash[13..16], "-8", &hash[17..20], "-", &hash[20..]];
    format!("repair-{}", groups.concat()).into()
}

fn result_line(id: &EntryId, parent: &EntryId, reply: &Entry, result: &Message) -> Vec<u8> {
    let mut patch = Patch::default();
    patch.set("id", id);
    patch.set("parentId", parent);
    patch.set("timestamp", format_time(reply.timestamp()));
    if reply.is_side() {
        patch.set("appendMode", "side");
    }
    patch.set("message", result);
    patch.apply(br#"{"type":"message"}"#).into_owned()
}
