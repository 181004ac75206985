//! The messages that a branch's entries yield, as stored and as mended.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::format::Entry;
use crate::mend::{aborted_result, answered_call, calls_owed_a_result, has_role, mended};
use crate::message::{EntryId, Item};

#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    plain: Vec<Item>,
    mended: Vec<Item>,
    /// Whether some call may be owed a result, which depends on the messages after it.
    may_owe_results: bool,
}

impl Context {
    pub(super) fn push(&mut self, entry: &Entry) {
        let Some(item) = entry.item() else { return };
        let message = item.message();
        self.may_owe_results |= calls_owed_a_result(message, true).next().is_some();
        if has_role(message) {
            self.mended
                .push(mended(message).map_or_else(|| item.clone(), |new| item.with_message(new)));
        }
        self.plain.push(item);
    }

    /// Puts a compaction's summary in front of the messages of the entries that it keeps.
    pub(super) fn compact(&mut self, compaction: &Entry, kept: &HashSet<&EntryId>) {
        for items in [&mut self.plain, &mut self.mended] {
            items.retain(|item| item.entry_id().is_some_and(|id| kept.contains(id)));
        }
        if let Some(summary) = compaction.item() {
            self.plain.insert(0, summary.clone());
            self.mended.insert(0, summary);
        }
    }

    pub(super) fn plain(&self) -> &[Item] {
        &self.plain
    }

    pub(super) fn repaired(&self) -> Cow<'_, [Item]> {
        if !self.may_owe_results {
            return Cow::Borrowed(&self.mended);
        }
        let mut answered: HashSet<&str> =
            self.mended.iter().filter_map(|item| answered_call(item.message())).collect();
        let mut items = Vec::with_capacity(self.mended.len());
        for (position, item) in self.mended.iter().enumerate() {
            let next = self.mended.get(position + 1);
            let next_is_mirror = next.is_some_and(|next| next.message().is_mirror());
            let owed = calls_owed_a_result(item.message(), next_is_mirror);
            let unanswered = owed.filter(|call| answered.insert(call.id()));
            items.push(item.clone());
            items.extend(unanswered.map(|call| Item::from(aborted_result(item.message(), call))));
        }
        Cow::Owned(items)
    }
}
