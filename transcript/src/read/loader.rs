//! Fetches entries by their place in an index, reading ahead in the direction of travel.

use std::borrow::Cow;

use super::Log;
use crate::error::{Error, Result};
use crate::format::{Entry, EntryKind, Patch, Record, Span, rename_hook_role};
use crate::tree::{Index, Node};

const MIN_READ_PAGES: u64 = 16;
const MAX_READ_PAGES: u64 = 512;

/// A buffered reader of indexed entries.
pub(crate) struct Loader<'a> {
    log: &'a mut Log,
    log_len: u64,
    buffer: Vec<u8>,
    buffered: Span,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(log: &'a mut Log, log_len: u64) -> Self {
        Self { log, log_len, buffer: Vec::new(), buffered: Span::default() }
    }

    pub(crate) async fn bytes(&mut self, span: Span) -> Result<&[u8]> {
        if span.offset < self.buffered.offset || span.end() > self.buffered.end() {
            self.buffered = self.around(span);
            self.buffer = Vec::new();
            self.buffer = self.log.read(self.buffered.offset..self.buffered.end()).await?;
        }
        Ok(span.within(&self.buffer, self.buffered.offset))
    }

    /// Returns the range to read, which grows with sequential reads and shrinks after a jump.
    fn around(&self, span: Span) -> Span {
        let (least, most) = (self.log.pages(MIN_READ_PAGES), self.log.pages(MAX_READ_PAGES));
        let is_backwards = span.offset < self.buffered.offset;
        let gap = match is_backwards {
            true => self.buffered.offset.saturating_sub(span.end()),
            false => span.offset.saturating_sub(self.buffered.end()),
        };
        let size = if gap < least { (self.buffered.len * 4).clamp(least, most) } else { least };
        let size = size.max(span.len);
        let offset = if is_backwards { span.end().saturating_sub(size) } else { span.offset };
        Span { offset, len: size.min(self.log_len - offset) }
    }

    /// Returns an entry's bytes, in the current version of the format.
    pub(crate) async fn line(&mut self, index: &Index, node: Node) -> Result<Cow<'_, [u8]>> {
        let tree = &index.tree;
        let bytes = self.bytes(tree.span(node)).await?;
        let Some(header) = index.header.as_ref().filter(|header| header.is_legacy()) else {
            return Ok(Cow::Borrowed(bytes));
        };
        let mut patch = Patch::default();
        if header.version() == 1 && !tree.kind(node).is_some_and(EntryKind::is_link) {
            patch.set("id", tree.id(node));
            patch.set("parentId", tree.id(tree.parent(node)));
            patch.remove("firstKeptEntryIndex");
            if let Some(first_kept) = tree.first_kept_id(node) {
                patch.set("firstKeptEntryId", first_kept);
            }
        }
        Ok(rename_hook_role(patch.apply(bytes)))
    }

    /// Loads an entry, or returns `None` for a line that was only skimmed and proves unreadable.
    /// Leaving it out is exact, since its child would have been hung from its parent.
    pub(crate) async fn entry(&mut self, index: &Index, node: Node) -> Result<Option<Entry>> {
        let span = index.tree.span(node);
        match Record::parse(&self.line(index, node).await?, span) {
            Record::Entry(entry) if index.tree.id(node) == Some(entry.id().as_str()) => {
                Ok(Some(entry))
            }
            Record::Damaged(_) if index.tree.is_skimmed(node) => Ok(None),
            _ => Err(Error::Changed { offset: span.offset }),
        }
    }
}
