//! Builds an [`Index`], parsing as few lines as it safely can.
//!
//! A message that continues the line before it, and that the next line continues, is *skimmed*:
//! only its start and its end are looked at. Were it garbled in between, the tree would have the
//! same shape without it. If anything else comes to depend on a skimmed line, that line is parsed
//! after all. If it then proves unreadable, or a parent is missing or an id repeats, so is every line.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memchr;
use memchr::memmem::Finder;

use super::forward::Line;
use super::{FileStart, Forward, Loader, Log, Scan};
use crate::error::{Error, Result};
use crate::format::{DamageList, Record, Span, Upgrader, decode, trim};
use crate::message::Role;
use crate::tree::{Index, Tree};

/// How much of each end of a line is searched for a key that is out of its usual place.
const SEARCHED_BYTES: usize = 160;

impl Index {
    /// Builds an index by reading a whole log once, in bounded memory.
    pub fn build() -> Scan<Self> {
        Scan::new(|mut log| async move { build(&mut log).await })
    }

    /// Extends the index with what has since been appended to the same log, reading only that.
    pub fn extend(self) -> Scan<Self> {
        Scan::new(|mut log| async move { extend(self, &mut log).await })
    }
}

async fn build(log: &mut Log) -> Result<Index> {
    let index = start(log).await?;
    skim(index, log).await
}

/// Builds an index by parsing every line, as a copy needs.
pub(crate) async fn parse_whole(log: &mut Log) -> Result<Index> {
    let index = start(log).await?;
    add_lines(index, log, false).await
}

async fn extend(index: Index, log: &mut Log) -> Result<Index> {
    let len = log.len().await?;
    if len == index.log_len {
        return Ok(index);
    }
    let has_nothing = index.tree.entries().next().is_none();
    if len < index.log_len || index.is_torn || index.is_legacy() || has_nothing {
        drop(index);
        return build(log).await;
    }
    skim(index, log).await
}

async fn start(log: &mut Log) -> Result<Index> {
    let opening = FileStart::read(log).await?;
    let mut damage = DamageList::default();
    opening.report(&mut damage);
    let header = opening.header().cloned();
    let (tree, loose) = (Tree::whole(), Vec::new());
    Ok(Index { tree, header, loose, damage, log_len: 0, line_count: 0, is_torn: false })
}

async fn skim(index: Index, log: &mut Log) -> Result<Index> {
    let may_skim = !index.tree.is_irregular();
    let mut index = add_lines(index, log, may_skim).await?;
    let has_skimmed = || index.tree.entries().any(|node| index.tree.is_skimmed(node));
    let mut is_sound = !index.tree.is_irregular() || !has_skimmed();

    let mut doubtful = index.tree.take_doubtful();
    doubtful.sort_by_key(|&node| index.tree.span(node).offset);
    doubtful.dedup();
    let mut loader = Loader::new(log, index.log_len);
    for node in doubtful {
        is_sound = is_sound && loader.entry(&index, node).await?.is_some();
    }
    if is_sound {
        return Ok(index);
    }
    drop(index);
    parse_whole(log).await
}

async fn add_lines(mut index: Index, log: &mut Log, may_skim: bool) -> Result<Index> {
    let mut upgrader = Upgrader::for_header(index.header.as_ref());
    let may_skim = may_skim && upgrader.is_none();
    let mut lines = Forward::after(index.log_len, index.line_count);
    loop {
        let add = |line: Line<'_>| {
            if !(may_skim && add_skimmed(&mut index.tree, &line)) {
                add_parsed(&mut index, &line, upgrader.as_mut());
            }
        };
        if !lines.advance(log, add).await? {
            break;
        }
        if index.tree.is_full() {
            return Err(Error::TooManyEntries { line: lines.line_count });
        }
    }
    index.log_len = log.len().await?;
    index.line_count = lines.line_count;
    index.is_torn = log.is_torn().await?;
    Ok(index)
}

fn add_parsed(index: &mut Index, line: &Line<'_>, mut upgrader: Option<&mut Upgrader>) {
    for (span, mut record) in decode(line.bytes, line.offset) {
        if let Some(upgrader) = &mut upgrader
            && let Cow::Owned(bytes) =
                upgrader.upgrade(&record, span.within(line.bytes, line.offset))
        {
            record = Record::parse(&bytes, span);
        }
        if let Some(kind) = index.tree.push_record(&record) {
            index.damage.note(kind, span.offset, Some(line.number));
        } else if matches!(record, Record::Loose(_)) {
            index.loose.push(span);
        }
    }
}

fn add_skimmed(tree: &mut Tree, line: &Line<'_>) -> bool {
    let (bytes, offset) = trim(line.bytes, line.offset);
    read_start(bytes).is_some_and(|(id, parent, role)| {
        ends_with_message(bytes)
            && first_parent(line.following) == Some(id)
            && tree.push_skimmed(id, parent, role, Span::of(offset, bytes))
    })
}

/// Returns the id, parent and role of a message entry whose keys are in their usual order.
fn read_start(line: &[u8]) -> Option<(&str, &str, Role)> {
    let (id, rest) = plain_string(line.strip_prefix(br#"{"type":"message","id":""#)?)?;
    let (parent, rest) = plain_string(rest.strip_prefix(br#","parentId":""#)?)?;
    let rest = rest.strip_prefix(br#","timestamp":""#)?;
    let rest = rest[memchr(b'"', rest)?..].strip_prefix(br#"","message":{"role":""#)?;
    Some((id, parent, Role::from_name(plain_string(rest)?.0)))
}

fn ends_with_message(line: &[u8]) -> bool {
    static APPEND_MODE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"appendMode\""));

    let end = &line[line.len().saturating_sub(SEARCHED_BYTES)..];
    end.ends_with(b"}}") && APPEND_MODE.find(end).is_none()
}

fn first_parent(lines: &[u8]) -> Option<&str> {
    static PARENT: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""parentId":""#));

    let start = &lines[..lines.len().min(2 * SEARCHED_BYTES)];
    let key = PARENT.find(start).filter(|&key| memchr(b'\n', &start[..key]).is_none())?;
    plain_string(&start[key + PARENT.needle().len()..]).map(|(parent, _)| parent)
}

/// Returns the text up to a closing quote and what follows that, unless it is empty or has an
/// escape.
fn plain_string(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let end = bytes.iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    let rest = bytes[end..].strip_prefix(b"\"").filter(|_| end > 0)?;
    Some((str::from_utf8(&bytes[..end]).ok()?, rest))
}
