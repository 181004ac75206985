//! Resumes the live branch by reading a log backwards, with its index as the fallback.

use std::collections::HashSet;

use super::settings::Settings;
use super::{Branch, MAX_OFF_BRANCH};
use crate::error::Result;
use crate::format::{DamageKind, DamageList, Entry, EntryKind, IdSource};
use crate::message::{EntryId, Role};
use crate::read::{FileStart, Loader, Log, Scan, Window};
use crate::tree::{Index, LiveRange, Node, Tree};

/// How much may be read that is of no use to the branch, before an index is the better way.
const WASTE_PAGES: u64 = 2048;
/// How far past a boundary the branch counts as of use, while its first kept entry is not found.
const KEPT_PAGES: u64 = 4096;

impl Branch {
    /// Reads the live branch from the end of a log, as far back as its first kept entry.
    ///
    /// Damage is read around and listed. An old version of the format is read as it is.
    pub fn resume() -> Scan<Self> {
        Scan::new(|mut log| async move { resume(&mut log).await })
    }

    /// Reads the live branch, and further back if the model or thinking level was set there. Only
    /// other programs' compactions and resets make that necessary.
    pub fn resume_with_settings() -> Scan<Self> {
        Scan::new(|mut log| async move {
            let mut branch = resume(&mut log).await?;
            if branch.boundary.is_some()
                && (branch.model().is_none() || branch.thinking_level().is_none())
            {
                let index = log.index().await?;
                branch.inherit_settings(&index, &mut log).await?;
            }
            Ok(branch)
        })
    }

    fn assemble(opening: &FileStart, tree: &Tree, live: &LiveRange, entries: Vec<Entry>) -> Self {
        let mut branch = Self::empty();
        branch.header = opening.header().cloned();
        branch.is_blank = matches!(opening, FileStart::Blank);
        branch.cursor = tree.id(tree.cursor()).map(EntryId::new);
        if live.boundary.is_some() {
            branch.settings = Settings::default();
        }
        entries.into_iter().for_each(|entry| branch.push(entry));
        branch.start_at(0);
        branch
    }

    /// Returns the newest custom entries that are not live, from the start of the branch on.
    fn off_branch_nodes(&self, tree: &Tree, live: &LiveRange) -> Vec<Node> {
        let mut is_live = tree.table(false);
        live.nodes.iter().for_each(|node| is_live[node.index()] = true);
        let mut nodes = tree.in_file_order(|kind| kind == EntryKind::Custom);
        nodes.retain(|&node| {
            !is_live[node.index()] && tree.span(node).offset >= self.start_offset()
        });
        nodes.split_off(nodes.len().saturating_sub(MAX_OFF_BRANCH))
    }

    async fn inherit_settings(&mut self, index: &Index, log: &mut Log) -> Result<()> {
        let tree = &index.tree;
        let start = self.entries.first().and_then(|entry| tree.find(entry.id().as_str()));
        let mut loader = Loader::new(log, index.log_len);
        for node in tree.ancestry(start.unwrap_or(Node::ROOT)) {
            let is_wanted = match tree.kind(node) {
                Some(EntryKind::ThinkingLevelChange) => self.thinking_level().is_none(),
                Some(EntryKind::ModelChange) => self.model().is_none(),
                _ => tree.role(node) == Role::Assistant && self.model().is_none(),
            };
            if is_wanted && let Some(entry) = loader.entry(index, node).await? {
                let mut earlier = Settings::default();
                earlier.apply(&entry);
                self.settings.inherit(earlier);
            }
        }
        self.settings.inherit(Settings::initial());
        Ok(())
    }
}

async fn resume(log: &mut Log) -> Result<Branch> {
    let opening = FileStart::read(log).await?;
    if !opening.is_legacy()
        && let Some(branch) = from_tail(log, &opening).await?
    {
        return Ok(branch);
    }
    from_index(log, &opening).await
}

/// Resumes from the log's end, or returns `None` if that exceeds the read budget or cannot tell.
async fn from_tail(log: &mut Log, opening: &FileStart) -> Result<Option<Branch>> {
    let mut window = Window::open(log, u64::MAX).await?;
    let mut awaited: HashSet<EntryId> = HashSet::new();
    let mut budget = log.pages(WASTE_PAGES);
    let (mut may_settle, mut next_attempt) = (false, 0);
    loop {
        let mut is_exhausted = true;
        if let Some(entries) = window.grow(log).await? {
            is_exhausted = false;
            for entry in entries {
                if entry.kind().is_boundary() {
                    awaited
                        .insert(entry.first_kept_entry_id().unwrap_or_else(|| entry.id().clone()));
                }
                may_settle |= awaited.contains(entry.id());
            }
        }
        // Attempts are spaced out by a factor, which keeps their sum linear.
        if !(is_exhausted || window.len() > budget || (may_settle && window.len() >= next_attempt))
        {
            continue;
        }
        let (tree, damage) = window.tree();
        let live = tree.live(tree.leaf());
        if live.is_settled() && tree.cursor() != Node::UNSETTLED {
            let mut branch = from_window(&window, opening, &tree, &live, damage);
            branch.log_len = log.len().await?;
            branch.is_torn = log.is_torn().await?;
            branch.ids = IdSource::new(opening.header(), branch.log_len);
            branch.seen.iter().for_each(|id| branch.ids.observe(id.as_str()));
            return Ok(Some(branch));
        }
        budget = useful_bytes(&tree, &live, log.pages(KEPT_PAGES)) / 2 * 3 + log.pages(WASTE_PAGES);
        if is_exhausted || window.len() > budget {
            return Ok(None);
        }
        next_attempt = window.len() / 2 * 3;
    }
}

fn useful_bytes(tree: &Tree, live: &LiveRange, max_kept: u64) -> u64 {
    let kept = live.nodes.iter().position(|&node| Some(node) == live.boundary).unwrap_or(0);
    let bytes = |nodes: &[Node]| nodes.iter().map(|&node| tree.span(node).len).sum::<u64>();
    bytes(&live.nodes[..kept]).min(max_kept) + bytes(&live.nodes[kept..])
}

fn from_window(
    window: &Window,
    opening: &FileStart,
    tree: &Tree,
    live: &LiveRange,
    mut damage: DamageList,
) -> Branch {
    let entry = |&node: &Node| window.entry(tree, node).cloned();
    let mut branch =
        Branch::assemble(opening, tree, live, live.nodes.iter().filter_map(entry).collect());
    for entry in branch.off_branch_nodes(tree, live).iter().filter_map(entry) {
        branch.push_off_branch(entry);
    }
    branch.seen = window.entries().map(|entry| entry.id().clone()).collect();
    branch.has_seen_all = window.is_whole;
    opening.report(&mut damage);
    live.end.inspect(|end| end.report(tree, &mut damage));
    branch.damage = damage.into_vec();
    branch
}

async fn from_index(log: &mut Log, opening: &FileStart) -> Result<Branch> {
    let index = log.index().await?;
    let tree = &index.tree;
    let live = tree.live(tree.leaf());
    let mut damage = index.damage.clone();
    live.end.inspect(|end| end.report(tree, &mut damage));

    let mut loader = Loader::new(log, index.log_len);
    let mut entries = Vec::with_capacity(live.nodes.len());
    for &node in &live.nodes {
        match loader.entry(&index, node).await? {
            Some(entry) => entries.push(entry),
            None => damage.note(DamageKind::Unreadable, tree.span(node).offset, None),
        }
    }
    let mut branch = Branch::assemble(opening, tree, &live, entries);
    for node in branch.off_branch_nodes(tree, &live) {
        if let Some(entry) = loader.entry(&index, node).await? {
            branch.push_off_branch(entry);
        }
    }
    let recent = index.log_len.saturating_sub(log.pages(WASTE_PAGES));
    let newest = tree.entries().filter(|&node| tree.span(node).offset >= recent);
    let held = branch.entries.iter().chain(&branch.off_branch).map(|entry| entry.id().clone());
    branch.seen = newest.filter_map(|node| tree.id(node)).map(EntryId::new).chain(held).collect();
    branch.has_seen_all = false;
    branch.ids = index.id_source();
    (branch.log_len, branch.is_torn) = (index.log_len, index.is_torn);
    branch.damage = damage.into_vec();
    if branch.needs_migration() {
        branch.inherit_settings(&index, log).await?;
    }
    Ok(branch)
}
