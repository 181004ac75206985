//! Running totals of the tokens that a session's model calls were billed for.
//!
//! The transcript is the record of what was spent. A [`Ledger`] is a sum of it up to one entry, so a
//! turn that never finished is counted by the next, and no call is counted twice.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::branch::Branch;
use crate::format::{Entry, EntryKind, Header};
use crate::message::{EntryId, Message, Role, Usage, epoch};
use crate::read::{Loader, Scan};

/// Totals are kept in a session's row, which must stay small however many models a router picks.
const MAX_MODELS: usize = 32;
const OTHER_MODELS: &str = "other";

/// Token totals for each model, under names such as `anthropic/claude-opus-4-5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals(BTreeMap<String, [u64; 6]>);

impl Totals {
    /// Adds the usage of one call, or of many.
    pub fn add(&mut self, model: &str, usage: Usage) {
        if usage.to_counts() == [0; 6] {
            return;
        }
        let has_room = self.0.len() < MAX_MODELS || self.0.contains_key(model);
        let total =
            self.0.entry(if has_room { model } else { OTHER_MODELS }.to_owned()).or_default();
        *total = (Usage::from_counts(*total) + usage).to_counts();
    }

    /// Returns the sum of two sets of totals.
    #[must_use]
    pub fn plus(mut self, other: &Self) -> Self {
        other.by_model().for_each(|(model, usage)| self.add(model, usage));
        self
    }

    /// Returns each model with its total, in order of name.
    pub fn by_model(&self) -> impl Iterator<Item = (&str, Usage)> {
        self.0.iter().map(|(model, counts)| (model.as_str(), Usage::from_counts(*counts)))
    }
}

/// The totals of a transcript's replies, on all branches, as far as one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    models: Totals,
    /// The last entry that was counted, in file order, with its time in milliseconds.
    through: Option<(EntryId, i64)>,
}

/// The data of the custom entry that holds a memory flush's exchange.
#[derive(Deserialize)]
struct Flush {
    messages: Vec<Message>,
}

impl Ledger {
    /// Returns the totals so far.
    pub fn totals(&self) -> &Totals {
        &self.models
    }

    /// Returns whether nothing has been counted yet.
    pub fn is_blank(&self) -> bool {
        self.through.is_none()
    }

    /// Moves on to a new file, which began at `now` as a copy that ends with `last`. What was copied is
    /// not counted again. With `None`, that is whatever is older than the file's header.
    #[must_use]
    pub fn in_copy(self, last: Option<&EntryId>, now: SystemTime) -> Self {
        Self { through: last.map(|id| (id.clone(), epoch::to_millis(now))), ..self }
    }

    /// Counts what is new on a branch. Returns false, and counts nothing, unless that is all that is new
    /// in its log.
    pub fn advance(&mut self, branch: &Branch) -> bool {
        let Some(new) = branch.written_after(self.through.as_ref().map(|(id, _)| id)) else {
            return false;
        };
        let since = self.is_blank().then(|| own_from(branch.header())).flatten();
        new.iter().for_each(|entry| self.count(entry, since));
        true
    }

    /// Counts all that is new in a log.
    pub fn settle(mut self) -> Scan<Self> {
        Scan::new(|mut log| async move {
            let index = log.index().await?;
            let tree = &index.tree;
            let last = self.through.as_ref().map(|(id, time)| (tree.find(id.as_str()), *time));
            let (offset, since) = match last {
                Some((Some(node), _)) => (tree.span(node).end(), None),
                // Another program has moved the session to a file that lacks the entry.
                Some((None, time)) => (0, Some(epoch::from_millis(time.saturating_add(1)))),
                None => (0, own_from(index.header.as_ref())),
            };
            let mut nodes = tree.in_file_order(|_| true);
            nodes.retain(|&node| tree.span(node).offset >= offset);
            let mut loader = Loader::new(&mut log, index.log_len);
            for &node in &nodes {
                let may_count = tree.role(node) == Role::Assistant
                    || tree.kind(node) == Some(EntryKind::Custom);
                if (may_count || nodes.last() == Some(&node))
                    && let Some(entry) = loader.entry(&index, node).await?
                {
                    self.count(&entry, since);
                }
            }
            Ok(self)
        })
    }

    fn count(&mut self, entry: &Entry, since: Option<SystemTime>) {
        self.through = Some((entry.id().clone(), epoch::to_millis(entry.timestamp())));
        // A rewrite appends copies on the side.
        if entry.is_side() || since.is_some_and(|since| entry.timestamp() < since) {
            return;
        }
        let is_flush = entry.custom_type() == Some("turnkeep.flush");
        let flush = is_flush.then(|| entry.data::<Flush>()).flatten();
        let messages = flush.iter().flat_map(|flush| &flush.messages).chain(entry.message());
        for reply in messages.filter(|each| each.role() == Role::Assistant && !each.is_mirror()) {
            self.models.add(&reply.model_name(), reply.usage().unwrap_or_default());
        }
    }
}

/// Returns the time from which the entries of a fork or a successor are its own.
fn own_from(header: Option<&Header>) -> Option<SystemTime> {
    header.filter(|header| header.parent_session().is_some()).map(Header::timestamp)
}
