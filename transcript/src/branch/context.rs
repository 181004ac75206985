//! Builds a branch's context messages, both as stored and as repaired.

use std::borrow::Cow;
use std::collections::HashSet;

use super::reset::cleared;
use crate::format::{Entry, EntryKind};
use crate::mend::{aborted_result, answered_call, calls_owed_a_result, has_role, mended, unsigned};
use crate::message::{Item, Message, Role};

/// The messages in a branch's context, as stored and as repaired.
#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    pub(super) plain: Vec<Item>,
    mended: Vec<Item>,
    /// Whether some call may be owed a result, which depends on the messages after it.
    may_owe_results: bool,
}

impl Context {
    /// Builds the context of live entries, of which `boundary` is the last compaction or reset.
    pub(super) fn of(entries: &[Entry], boundary: Option<&Entry>) -> Self {
        let mut context = Self::default();
        boundary.and_then(Entry::item).into_iter().for_each(|summary| context.add(summary));
        let reset = boundary.filter(|boundary| boundary.kind() == EntryKind::Reset);
        let mut is_kept_by_reset = reset.is_some();
        for (entry, is_cleared) in entries.iter().zip(cleared(entries)) {
            if is_kept_by_reset && Some(entry.id()) == reset.map(Entry::id) {
                is_kept_by_reset = false;
                context.mended.iter_mut().for_each(detach_from_cleared_history);
            }
            match (is_cleared, is_kept_by_reset) {
                (true, _) => {}
                // The format lets a reset choose its messages by role alone, excluded or not.
                (false, true) => entry.item().into_iter().for_each(|item| context.add(item)),
                (false, false) => context.push(entry),
            }
        }
        context
    }

    /// Adds the entry's message, unless it is a compaction's summary or is excluded.
    pub(super) fn push(&mut self, entry: &Entry) {
        if entry.kind() != EntryKind::Compaction
            && let Some(item) = entry.item()
            && !is_excluded(item.message())
        {
            self.add(item);
        }
    }

    fn add(&mut self, item: Item) {
        let message = item.message();
        self.may_owe_results |= calls_owed_a_result(message, true).next().is_some();
        if has_role(message) {
            self.mended
                .push(mended(message).map_or_else(|| item.clone(), |new| item.with_message(new)));
        }
        self.plain.push(item);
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

/// Strips a reply's usage and signatures, which refer to a prompt that a reset has mostly cleared.
/// The usage would trigger a needless compaction.
fn detach_from_cleared_history(item: &mut Item) {
    let message = item.message();
    if message.role() == Role::Assistant {
        let reply = unsigned(message).unwrap_or_else(|| message.clone());
        *item = item.with_message(reply.without_field("usage"));
    }
}

/// Returns whether a message is left out of the stored context. An excluded shell command is not:
/// it is dropped on its way to a model.
fn is_excluded(message: &Message) -> bool {
    message.role() != Role::BashExecution && message.fields().is_true("excludeFromContext")
}
