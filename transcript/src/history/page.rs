//! Paginates a branch's history for display.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::error::{Error, Result};
use crate::format::{Damage, DamageKind, DamageList, Entry, EntryKind};
use crate::message::object::Object;
use crate::message::{Block, EntryId, Item, MediaSource, Message, Part, Role};
use crate::read::{Loader, Log, Scan};
use crate::tree::{Index, Node};

const MAX_SHOWN_BYTES: u64 = 256 << 10;
/// What a message that is too large keeps of its texts, together.
const MAX_KEPT_BYTES: usize = 64 << 10;
const MAX_KEPT_BLOCKS: usize = 64;
/// The size up to which such a message keeps a block of another kind.
const MAX_BLOCK_BYTES: usize = 2 << 10;

/// One page of a branch's messages and compactions, compacted history included.
#[derive(Clone, Debug)]
pub struct Page {
    items: Vec<Item>,
    older: Option<PageCursor>,
    damage: Vec<Damage>,
}

impl Page {
    /// Returns the page's items, oldest first. A compaction shows as its summary.
    ///
    /// A message of over 256 KiB keeps its text, up to 64 KiB. A note takes the place of the rest and of
    /// each inline medium, and names the id by which to fetch the whole entry.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Returns the cursor to pass to [`page_before`], or `None` if this is the oldest page.
    pub fn older(&self) -> Option<&PageCursor> {
        self.older.as_ref()
    }

    /// Returns the damage in the part of the log that was read.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Creates a page of the newest `count` items found. One more shows that there are older ones.
    pub(super) fn new(mut found: Found, count: usize) -> Self {
        let has_older = found.is_cut_short || found.items.len() > count;
        found.items.truncate(count);
        let oldest = found.items.last().and_then(Item::entry_id).cloned();
        let older = has_older.then_some(PageCursor(oldest));
        found.items.extend(found.compaction_above);
        found.items.truncate(count);
        found.items.reverse();
        Self { items: found.items, older, damage: found.damage.into_vec() }
    }
}

/// The items that a backward search of a branch found.
#[derive(Default)]
pub(super) struct Found {
    /// Newest first.
    pub(super) items: Vec<Item>,
    pub(super) compaction_above: Option<Item>,
    /// Whether a limit ended the search before the branch did.
    pub(super) is_cut_short: bool,
    pub(super) damage: DamageList,
}

/// A pagination cursor into a history. It prints as text that is safe in a URL, and parses back.
///
/// It stays valid as the transcript grows, and in a fork or a successor that has its entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageCursor(Option<EntryId>);

impl fmt::Display for PageCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.0.as_ref().map_or("", EntryId::as_str);
        write!(formatter, "p{}", URL_SAFE_NO_PAD.encode(id))
    }
}

impl FromStr for PageCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = text.strip_prefix('p').and_then(|digits| URL_SAFE_NO_PAD.decode(digits).ok());
        let id =
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or(Error::InvalidCursor)?;
        Ok(Self((!id.is_empty()).then(|| id.into())))
    }
}

/// Reads up to `count` messages and compactions from before an earlier page.
///
/// # Errors
///
/// The scan fails with [`Error::UnknownEntry`] if the cursor's entry is not in this log.
pub fn page_before(cursor: PageCursor, count: usize) -> Scan<Page> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let find =
            |id: &EntryId| index.tree.find(id.as_str()).ok_or(Error::UnknownEntry(id.clone()));
        let start = cursor.0.as_ref().map(find).transpose()?.map_or(Start::Leaf, Start::Before);
        let found = search_index(&mut log, &index, start, count.saturating_add(1), shown).await?;
        let mut page = Page::new(found, count);
        if page.items.is_empty() {
            page.older = page.older.and(Some(cursor));
        }
        Ok(page)
    })
}

/// The place from which a search goes towards the root.
#[derive(Clone, Copy)]
pub(super) enum Start {
    Leaf,
    At(Node),
    Before(Node),
}

/// Returns the newest `count` entries that `select` accepts.
pub(super) async fn search_index(
    log: &mut Log,
    index: &Index,
    start: Start,
    count: usize,
    select: fn(&Entry) -> Option<Item>,
) -> Result<Found> {
    let tree = &index.tree;
    let mut ancestry = tree.ancestry(if let Start::At(end) = start { end } else { tree.leaf() });
    // Coming from the leaf where possible makes pages end where the branch does, in a loop too.
    if let Start::Before(before) = start
        && !ancestry.any(|node| node == before)
    {
        ancestry = tree.ancestry(before);
        ancestry.next();
    }
    let mut found = Found { damage: index.damage.clone(), ..Found::default() };
    let mut loader = Loader::new(log, index.log_len);
    while found.items.len() < count {
        let Some(node) = ancestry.next() else {
            ancestry.end().report(tree, &mut found.damage);
            break;
        };
        if matches!(tree.kind(node), Some(EntryKind::Message | EntryKind::Compaction)) {
            match loader.entry(index, node).await? {
                Some(entry) => found.items.extend(select(&entry)),
                None => found.damage.note(DamageKind::Unreadable, tree.span(node).offset, None),
            }
        }
    }
    Ok(found)
}

/// Returns the item that a page shows for an entry, if any.
pub(super) fn shown(entry: &Entry) -> Option<Item> {
    if !matches!(entry.kind(), EntryKind::Message | EntryKind::Compaction) {
        return None;
    }
    let item = entry.item()?;
    if entry.span().len <= MAX_SHOWN_BYTES {
        return Some(item);
    }
    Some(item.with_message(abridged(item.message(), entry.id())))
}

fn abridged(message: &Message, id: &EntryId) -> Message {
    let note = |what: &str| format!("[{what} not shown; fetch the entry {:?} for it]", id.as_str());
    let mut room = MAX_KEPT_BYTES;
    let mut shorten = |text: &str| {
        let kept = &text[..text.floor_char_boundary(room)];
        room -= kept.len();
        if kept.len() == text.len() {
            kept.to_owned()
        } else {
            format!("{kept}\n{}", note("the rest"))
        }
    };
    let kept = [
        "role",
        "toolCallId",
        "toolName",
        "isError",
        "customType",
        "timestamp",
        "api",
        "provider",
        "model",
        "usage",
        "stopReason",
    ];
    let fields = Object::default().with_copies(message.fields(), &kept);
    let field = match message.role() {
        Role::CompactionSummary | Role::BranchSummary => "summary",
        Role::BashExecution => "output",
        _ => {
            let blocks =
                message.blocks().iter().take(MAX_KEPT_BLOCKS).map(|block| match block.part() {
                    Part::Text(text) => Block::text(shorten(text)),
                    Part::ToolCall { id, name, arguments } if arguments.len() > MAX_BLOCK_BYTES => {
                        Block::tool_call(id, name, json!({"omitted": note("arguments")}))
                    }
                    Part::Image { media_type, .. } => Block::text(note(media_type)),
                    Part::Media { media_type, source: MediaSource::Base64(_), .. } => {
                        Block::text(note(media_type))
                    }
                    _ if format!("{block:?}").len() > MAX_BLOCK_BYTES => {
                        Block::text(note("content"))
                    }
                    _ => block.clone(),
                });
            let rest =
                (message.blocks().len() > MAX_KEPT_BLOCKS).then(|| Block::text(note("the rest")));
            let abridged =
                Message::from_object(fields.with("content", Vec::from_iter(blocks.chain(rest))));
            return message
                .sender()
                .into_iter()
                .fold(abridged, |each, sender| each.with_sender(&sender));
        }
    };
    let text = shorten(message.str_field(field).unwrap_or_default());
    Message::from_object(fields.with(field, text.as_str()))
}
