//! Reads a log backwards, line by line.

use memchr::memrchr;

use super::Log;
use crate::error::Result;
use crate::format::{DamageList, Entry, MAX_LINE_BYTES, Record, Span, decode};
use crate::tree::{Node, Tree};

const MAX_READ_PAGES: u64 = 256;

/// The parsed tail of a log, which grows backwards.
#[derive(Debug)]
pub(crate) struct Window {
    /// Newest first, each with the number of lines that follow its own.
    records: Vec<(Span, Record, u64)>,
    line_count: u64,
    /// Bytes from `buffer_start` up to the lines that have been parsed.
    buffer: Vec<u8>,
    buffer_start: u64,
    read_bytes: u64,
    /// Nothing is read before this offset.
    floor: u64,
    log_len: u64,
    /// Whether it reaches back to the start of the log.
    pub(crate) is_whole: bool,
}

impl Window {
    /// Creates a window that can grow to the log's last `max_bytes`, less the line that they cut.
    pub(crate) async fn open(log: &mut Log, max_bytes: u64) -> Result<Self> {
        let log_len = log.len().await?;
        Ok(Self {
            records: Vec::new(),
            line_count: 0,
            buffer: Vec::new(),
            buffer_start: log_len,
            read_bytes: log.first_read_bytes(),
            floor: log_len.saturating_sub(max_bytes),
            log_len,
            is_whole: false,
        })
    }

    /// Parses one more line that is not blank, and returns its entries. `None` when there is no
    /// more to take: at the start of the log, at the floor, or at a line that is too long.
    pub(crate) async fn grow(
        &mut self,
        log: &mut Log,
    ) -> Result<Option<impl Iterator<Item = &Entry> + use<'_>>> {
        let known = self.records.len();
        while self.records.len() == known {
            match memrchr(b'\n', &self.buffer) {
                Some(newline) => self.take_line(newline + 1),
                None if self.is_whole || self.buffer.len() as u64 > MAX_LINE_BYTES => {
                    return Ok(None);
                }
                None if self.buffer_start > self.floor => self.read_more(log).await?,
                None if self.floor > 0 => return Ok(None),
                None => self.take_line(0),
            }
        }
        Ok(Some(entries_of(&self.records[known..])))
    }

    fn take_line(&mut self, start: usize) {
        let records = decode(&self.buffer[start..], self.buffer_start + start as u64);
        let following = self.line_count;
        self.records
            .extend(records.into_iter().rev().map(|(span, record)| (span, record, following)));
        self.line_count += 1;
        self.buffer.truncate(start.saturating_sub(1));
        self.is_whole = start == 0;
    }

    async fn read_more(&mut self, log: &mut Log) -> Result<()> {
        let unfinished = self.buffer.len() as u64;
        let end = self.buffer_start + unfinished;
        let size = (self.read_bytes + unfinished * 2).min(MAX_LINE_BYTES + 1);
        self.buffer_start = end.saturating_sub(size).max(self.floor);
        self.buffer = Vec::new();
        self.buffer = log.read(self.buffer_start..end).await?;
        self.read_bytes = (self.read_bytes * 2).min(log.pages(MAX_READ_PAGES));
        Ok(())
    }

    /// Returns the number of bytes that the window covers.
    pub(crate) fn len(&self) -> u64 {
        self.records.last().map_or(0, |(span, ..)| self.log_len - span.offset)
    }

    /// Returns the window's entries, newest first.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        entries_of(&self.records)
    }

    /// Returns the entry for a node of any tree of this log, if the window holds it.
    pub(crate) fn entry(&self, tree: &Tree, node: Node) -> Option<&Entry> {
        let offset = tree.span(node).offset;
        let position = self.records.binary_search_by(|(span, ..)| offset.cmp(&span.offset)).ok()?;
        entries_of(&self.records[position..=position]).next()
    }

    pub(crate) fn tree(&self) -> (Tree, DamageList) {
        let mut tree = if self.is_whole { Tree::whole() } else { Tree::tail() };
        let mut damage = DamageList::default();
        for (span, record, following) in self.records.iter().rev() {
            if let Some(kind) = tree.push_record(record) {
                damage.note(kind, span.offset, self.is_whole.then(|| self.line_count - following));
            }
        }
        (tree, damage)
    }
}

fn entries_of(records: &[(Span, Record, u64)]) -> impl Iterator<Item = &Entry> {
    records.iter().filter_map(|(_, record, _)| match record {
        Record::Entry(entry) => Some(entry),
        _ => None,
    })
}
