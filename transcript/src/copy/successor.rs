//! Successor logs: copies without the history that a compaction has summarised.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_128;

use super::obsolete::{Obsolete, keep_as_state};
use super::writer::{Copied, Survivors, TreeWriter, Writer, inherit};
use crate::error::Result;
use crate::format::{EntryKind, Header, IdSource, Patch};
use crate::mend::{answered_call, is_space, unsigned};
use crate::message::{Block, Message, Role};
use crate::read::{Loader, Scan, parse_whole};
use crate::tree::{End, Index, Node, Tree};

const REPEAT_WINDOW: Duration = Duration::from_secs(60);
/// Shorter messages, in UTF-16 units, are often repeated on purpose.
const MIN_REPEAT_LENGTH: usize = 24;

/// Copies a transcript without what its last compaction summarised, under `header`.
///
/// The last summarised reply stays with its results, and so do a host's custom entries and the
/// branches that were left since the compaction before. Older summaries, notes and branches, and
/// turnkeep's own obsolete records, do not, so a successor's size does not depend on its age.
/// Returns `None`, and no bytes, if the active branch has no compaction since its last reset.
///
/// | entries | copied |
/// | --- | --- |
/// | the context, and the last summarised reply with its results | yes |
/// | a host's or an engine's `custom` entries, and unknown types | all, on every branch |
/// | the model, the thinking level and the session's name | the last of each |
/// | labels | those whose entry is copied |
/// | earlier compactions | none after built-in compaction; after another writer's, at most the one before it and the last that lists the pins |
/// | pin changes | those since the last entry that lists all pins and standing rules |
/// | cut records, cache markers, memory flushes and reminders | those among the entries in context |
/// | other branches, `leaf` entries, and summarised `custom_message` and `branch_summary` entries | none from before both the previous compaction and the context |
///
/// A host that appends a `custom` entry on every turn has them all copied into every successor.
/// Keep state that changes so often in the session's row.
pub fn successor(header: Header) -> Scan<Option<Copied>, Vec<u8>> {
    copy_successor(header, true)
}

/// Copies a transcript like [`successor`], but without the last summarised reply and its results.
/// Those may be large. The copy's context is then no more than the compaction left.
pub fn bare_successor(header: Header) -> Scan<Option<Copied>, Vec<u8>> {
    copy_successor(header, false)
}

fn copy_successor(header: Header, keeps_anchor: bool) -> Scan<Option<Copied>, Vec<u8>> {
    Scan::streaming(move |mut log, output| async move {
        let index = parse_whole(&mut log).await?;
        let Some(mut plan) = Plan::new(&index, Loader::new(&mut log, index.log_len)) else {
            return Ok(None);
        };
        let first_kept = plan.choose_removals(keeps_anchor).await?;
        plan.write(first_kept, inherit(header, &index), Writer::new(output)).await.map(Some)
    })
}

/// The choice of entries that a successor log keeps.
struct Plan<'a> {
    index: &'a Index,
    tree: &'a Tree,
    loader: Loader<'a>,
    survivors: Survivors<'a>,
    branch: Vec<Node>,
    /// Positions on the branch. They are equal at a hard checkpoint.
    first_kept: usize,
    compaction: usize,
    /// See [`Obsolete::pin_list`].
    pin_list: Option<Node>,
}

impl<'a> Plan<'a> {
    fn new(index: &'a Index, loader: Loader<'a>) -> Option<Self> {
        let tree = &index.tree;
        let branch = tree.branch_to(tree.leaf());
        let live = tree.live(tree.leaf());
        let last = live.boundary.filter(|&node| tree.kind(node) == Some(EntryKind::Compaction))?;
        let compaction = branch.iter().rposition(|&node| node == last)?;
        let first_kept = branch.len() - live.nodes.len();
        Some(Self {
            index,
            tree,
            loader,
            survivors: Survivors::new(tree),
            branch,
            first_kept,
            compaction,
            pin_list: None,
        })
    }

    /// Returns the compaction's first kept entry in the copy.
    async fn choose_removals(&mut self, keeps_anchor: bool) -> Result<Node> {
        let is_reset = |&node: &Node| self.tree.kind(node) == Some(EntryKind::Reset);
        let last_reset = self.branch.iter().rposition(is_reset);
        let anchor = self.branch[..self.first_kept]
            .iter()
            .rposition(|&node| self.tree.role(node) == Role::Assistant)
            .filter(|_| keeps_anchor && self.first_kept < self.compaction)
            .filter(|&anchor| last_reset.is_none_or(|reset| reset < anchor));
        let live = anchor.unwrap_or(self.first_kept);
        let Obsolete { nodes, pin_list } = Obsolete::find(
            self.index,
            &mut self.loader,
            &self.branch,
            live,
            self.first_kept,
            self.compaction,
        )
        .await?;
        nodes.into_iter().for_each(|node| self.survivors.remove(node));
        self.pin_list = pin_list;
        self.remove_summarised(anchor).await?;
        self.remove_old_settings();
        self.remove_repeats().await?;
        self.remove_dangling_labels().await?;
        let kept = &self.branch[live..self.compaction];
        let survivor = kept.iter().find(|&&node| !self.survivors.is_removed(node));
        Ok(*survivor.unwrap_or(&self.branch[self.compaction]))
    }

    async fn remove_summarised(&mut self, anchor: Option<usize>) -> Result<()> {
        let reply = match anchor {
            Some(anchor) => self.message(self.branch[anchor]).await?,
            None => None,
        };
        let calls: HashSet<&str> =
            reply.iter().flat_map(Message::tool_calls).map(|call| call.id()).collect();
        for position in 0..self.first_kept {
            let node = self.branch[position];
            let follows_anchor = anchor.is_none_or(|anchor| position > anchor);
            let stays = match self.tree.kind(node) {
                _ if Some(node) == self.pin_list => true,
                Some(EntryKind::CustomMessage | EntryKind::BranchSummary) => !follows_anchor,
                Some(EntryKind::Message) if follows_anchor && !calls.is_empty() => {
                    let message = self.message(node).await?;
                    message.as_ref().and_then(answered_call).is_some_and(|id| calls.contains(id))
                }
                Some(EntryKind::Message) => Some(position) == anchor,
                _ => true,
            };
            if !stays {
                self.survivors.remove(node);
            }
        }
        Ok(())
    }

    fn remove_old_settings(&mut self) {
        for kind in [EntryKind::ModelChange, EntryKind::ThinkingLevelChange, EntryKind::SessionInfo]
        {
            let earlier = self.branch[..self.compaction].iter().rev();
            for &node in earlier.filter(|&&node| self.tree.kind(node) == Some(kind)).skip(1) {
                self.survivors.remove(node);
            }
        }
    }

    /// Removes the user messages that a channel delivered twice.
    async fn remove_repeats(&mut self) -> Result<()> {
        let mut last_sent: HashMap<u128, SystemTime> = HashMap::new();
        for position in self.first_kept..self.branch.len() {
            let node = self.branch[position];
            let role = self.tree.role(node);
            let is_reset = self.tree.kind(node) == Some(EntryKind::Reset);
            if position == self.compaction || is_reset || role == Role::Assistant {
                last_sent = HashMap::new();
            } else if role == Role::User
                && let Some(message) = self.message(node).await?
                && let (Some(key), Some(sent)) = (repeat_key(&message), message.timestamp())
                && let Some(previous) = last_sent.insert(key, sent)
                && sent.duration_since(previous).unwrap_or_default() <= REPEAT_WINDOW
            {
                self.survivors.remove(node);
            }
        }
        Ok(())
    }

    async fn remove_dangling_labels(&mut self) -> Result<()> {
        for label in self.tree.in_file_order(|kind| kind == EntryKind::Label) {
            let target =
                self.loader.entry(self.index, label).await?.and_then(|entry| entry.target_id());
            let target = target.and_then(|id| self.tree.find(id.as_str()));
            if target.is_some_and(|target| self.survivors.is_removed(target)) {
                self.survivors.remove(label);
            }
        }
        Ok(())
    }

    async fn message(&mut self, node: Node) -> Result<Option<Message>> {
        Ok(self.loader.entry(self.index, node).await?.and_then(|entry| entry.message().cloned()))
    }

    async fn write(
        mut self,
        first_kept: Node,
        header: Header,
        mut writer: Writer,
    ) -> Result<Copied> {
        let tree = self.tree;
        writer.line(header.to_json().as_bytes());
        for &span in &self.index.loose {
            writer.line(self.loader.bytes(span).await?);
            writer.flush_if_full().await;
        }
        let mut copy = TreeWriter::new(writer, tree, &header, IdSource::new(Some(&header), 0));
        let mut precedes_compaction = tree.table(false);
        self.branch[..self.compaction]
            .iter()
            .for_each(|node| precedes_compaction[node.index()] = true);

        for (node, parent) in self.parents_first() {
            let Some(entry) = self.loader.entry(self.index, node).await? else { continue };
            let mut patch = Patch::default();
            copy.hang(&entry, tree.id(parent), &mut patch);
            for (name, stand_in) in self.survivors.leaf_references(&entry) {
                patch.set(name, tree.id(stand_in));
            }
            if Some(node) == self.pin_list {
                keep_as_state(&entry, &mut patch);
            }
            if node == self.branch[self.compaction] {
                patch.set("firstKeptEntryId", tree.id(first_kept));
            }
            if let Some(message) =
                entry.message().filter(|_| precedes_compaction[node.index()]).and_then(unsigned)
            {
                patch.set("message", message);
            }
            copy.write(&entry, &self.loader.line(self.index, node).await?, &patch);
            copy.writer.flush_if_full().await;
        }
        let leaf = self.branch.iter().rfind(|&&node| !self.survivors.is_removed(node));
        let leaf = leaf.and_then(|&node| tree.id(node));
        copy.move_leaf(leaf);
        copy.writer.flush().await;
        Ok(Copied::new(&header, leaf, copy.entry_count()))
    }

    /// Returns the survivors with their parents, in file order but with parents before children.
    fn parents_first(&mut self) -> Vec<(Node, Node)> {
        let tree = self.tree;
        let mut walk = tree.ancestry(tree.leaf());
        let first = walk.by_ref().filter(|&node| !self.survivors.is_removed(node)).last();
        // A loop is cut where the branch ended.
        let cut = first.filter(|_| matches!(walk.end(), End::Cycle(_)));
        let mut is_placed = tree.table(false);
        let mut order = Vec::new();
        for mut node in tree.in_file_order(|_| true) {
            let start = order.len();
            while tree.kind(node).is_some()
                && !self.survivors.is_removed(node)
                && !std::mem::replace(&mut is_placed[node.index()], true)
            {
                let parent = if Some(node) == cut {
                    Node::ROOT
                } else {
                    self.survivors.nearest(tree.parent(node))
                };
                order.push((node, parent));
                node = parent;
            }
            order[start..].reverse();
        }
        order
    }
}

fn repeat_key(message: &Message) -> Option<u128> {
    if message.blocks().iter().any(|block| block.part().is_media()) {
        return None;
    }
    let texts = message.blocks().iter().filter_map(Block::as_text);
    let words: Vec<&str> =
        texts.flat_map(|text| text.split(is_space)).filter(|word| !word.is_empty()).collect();
    let key = words.join(" ").nfc().collect::<String>().to_lowercase();
    (key.encode_utf16().count() >= MIN_REPEAT_LENGTH).then(|| xxh3_128(key.as_bytes()))
}
