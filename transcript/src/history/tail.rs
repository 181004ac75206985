//! Reads the newest messages from as little of the log's end as possible.

use super::page::{Found, Page, Start, search_index, shown};
use crate::error::Result;
use crate::format::{Entry, EntryKind};
use crate::message::{Item, Role};
use crate::read::{FileStart, Log, Scan, Window};
use crate::tree::{End, Node, Tree};

const DEFAULT_MAX_BYTES: u64 = 8 << 20;
const LEAST_MAX_BYTES: u64 = 1024;

/// The limits on how much [`tail`] returns and how far back it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TailLimits {
    max_messages: usize,
    max_bytes: u64,
    max_lines: usize,
}

impl TailLimits {
    /// Creates limits for the last `max_messages`. The read is limited to 8 MiB, and to twenty
    /// lines for each message plus twenty.
    pub fn new(max_messages: usize) -> Self {
        let max_lines = max_messages.saturating_add(1).saturating_mul(20);
        Self { max_messages, max_bytes: DEFAULT_MAX_BYTES, max_lines }
    }

    /// Sets how many bytes of the log's end may be read. The minimum is 1,024.
    #[must_use]
    pub fn with_max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: max_bytes.max(LEAST_MAX_BYTES), ..self }
    }

    /// Sets how many lines may be read, not counting blank ones.
    #[must_use]
    pub fn with_max_lines(self, max_lines: usize) -> Self {
        Self { max_lines, ..self }
    }
}

/// Reads the first page of history: the newest messages and compactions of the active branch.
///
/// It goes beyond its limits, through the index, only where the leaf was moved to an entry
/// outside them, a parent may have been lost to damage, or the format is an old one.
pub fn tail(limits: TailLimits) -> Scan<Page> {
    Scan::new(|mut log| async move {
        let one_more = TailLimits { max_messages: limits.max_messages.saturating_add(1), ..limits };
        Ok(Page::new(search(&mut log, one_more, shown).await?, limits.max_messages))
    })
}

/// Finds the newest reply with token counts, within the last 8 MiB of the active branch.
pub fn last_usage() -> Scan<Option<Item>> {
    Scan::new(|mut log| async move {
        let limits = TailLimits::new(1).with_max_lines(usize::MAX);
        Ok(search(&mut log, limits, counted_reply).await?.items.pop())
    })
}

fn counted_reply(entry: &Entry) -> Option<Item> {
    let reply =
        entry.message().filter(|reply| reply.role() == Role::Assistant && !reply.is_mirror())?;
    reply.usage().filter(|usage| usage.total() > 0).and_then(|_| entry.item())
}

/// A filter that maps an entry to the item to return for it, if any.
type Select = fn(&Entry) -> Option<Item>;

async fn search(log: &mut Log, limits: TailLimits, select: Select) -> Result<Found> {
    let count = limits.max_messages;
    let opening = FileStart::read(log).await?;
    if opening.is_legacy() {
        let index = log.index().await?;
        return search_index(log, &index, Start::Leaf, count, select).await;
    }
    let mut window = Window::open(log, limits.max_bytes).await?;
    let (mut lines, mut candidates, mut wanted) = (0, 0, count);
    let (tree, mut found, end) = loop {
        while candidates < wanted && lines < limits.max_lines {
            let Some(entries) = window.grow(log).await? else { break };
            candidates += entries.filter_map(select).count();
            lines += 1;
        }
        let (tree, mut damage) = window.tree();
        opening.report(&mut damage);
        let (found, end) = follow(&window, &tree, count, select);
        if end.is_none() || candidates < wanted {
            break (tree, Found { damage, ..found }, end);
        }
        wanted = wanted.saturating_mul(2);
    };

    let has_leaf_entry = || window.entries().any(|entry| entry.kind() == EntryKind::Leaf);
    if tree.leaf() == Node::UNSETTLED && has_leaf_entry() {
        let index = log.index().await?;
        return search_index(log, &index, Start::Leaf, count, select).await;
    }
    if end == Some(End::UnsettledAfterDamage) {
        let index = log.index().await?;
        if index.log_len != log.len().await? {
            return search_index(log, &index, Start::Leaf, count, select).await;
        }
        return Ok(Found { damage: found.damage, ..follow(&window, &index.tree, count, select).0 });
    }
    end.inspect(|end| end.report(&tree, &mut found.damage));
    Ok(found)
}

/// Follows the branch through the window. Returns how it ended, unless `count` were found first.
fn follow(window: &Window, tree: &Tree, count: usize, select: Select) -> (Found, Option<End>) {
    let mut found = Found::default();
    let mut ancestry = tree.ancestry(tree.leaf());
    let mut first_offset = 0;
    let end = loop {
        if found.items.len() == count {
            return (found, None);
        }
        let Some(node) = ancestry.next() else { break ancestry.end() };
        let Some(entry) = window.entry(tree, node) else { break End::Unsettled };
        found.items.extend(select(entry));
        first_offset = entry.span().offset;
    };
    let mut above = window.entries().filter(|entry| entry.span().offset < first_offset);
    found.compaction_above =
        above.find(|entry| entry.kind() == EntryKind::Compaction).and_then(select);
    found.is_cut_short = !end.is_settled();
    (found, Some(end))
}
