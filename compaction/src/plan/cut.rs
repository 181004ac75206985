//! Finds the cut point, where the summarised history ends and the kept tail begins.

use std::ops::Range;

use turnkeep_transcript::{MessageView, Role};

use crate::content::{broke_off, find_results, starts_turn};
use crate::trigger::order::{Allowance, CompactionReason, Depth, Order};

/// One entry of a conversation's branch, as compaction sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "HistoryEntry")]
pub enum Slot<Message> {
    /// A message that the model sees, and its size in tokens as the model sees it.
    Message(Message, u64),
    /// An earlier compaction.
    Compaction {
        /// The index of the first slot that it kept. `None` if it kept nothing.
        first_kept: Option<usize>,
    },
    /// Any other entry, such as a label or a change of model.
    Other,
}

/// Returns whether a kept tail can begin at this slot without parting a tool call from its result.
pub(crate) fn can_keep_from<Message: MessageView>(
    slots: &[Slot<Message>],
    first_kept: usize,
) -> bool {
    LiveMessages::new(slots).cut_at(Some(first_kept)).is_some()
}

/// The messages that are still in view: those that the last compaction kept, and all since.
#[derive(Debug)]
pub(crate) struct LiveMessages<'a, Message> {
    pub(crate) messages: Vec<&'a Message>,
    pub(crate) sizes: Vec<u64>,
    /// For each message, the slot that a tail beginning with it starts at. State entries directly
    /// before a message go with it.
    tail_starts: Vec<usize>,
    /// For each message, its own slot.
    places: Vec<usize>,
    ends_in_compaction: bool,
}

/// A cut point, as indices into [`LiveMessages::messages`]. Before `prefix` is the history, and
/// after it the kept tail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    /// The summarised beginning of the turn that the cut splits. Empty if it splits none.
    pub(crate) prefix: Range<usize>,
    /// The index of the first kept slot. `None` for a hard checkpoint.
    pub(crate) first_kept: Option<usize>,
}

impl<'a, Message: MessageView> LiveMessages<'a, Message> {
    pub(crate) fn new(slots: &'a [Slot<Message>]) -> Self {
        let start = slots.iter().enumerate().rev().find_map(|(index, slot)| match slot {
            Slot::Compaction { first_kept } => {
                Some(first_kept.map_or(index, |kept| kept.min(index)))
            }
            _ => None,
        });
        let mut tail_start = start.unwrap_or(0);
        let mut live = Self {
            messages: Vec::new(),
            sizes: Vec::new(),
            tail_starts: Vec::new(),
            places: Vec::new(),
            ends_in_compaction: matches!(slots.last(), Some(Slot::Compaction { .. })),
        };
        for (index, slot) in slots.iter().enumerate().skip(tail_start) {
            if let Slot::Message(message, tokens) = slot {
                live.messages.push(message);
                live.sizes.push(*tokens);
                live.tail_starts.push(tail_start);
                live.places.push(index);
            }
            if !matches!(slot, Slot::Other) {
                tail_start = index + 1;
            }
        }
        live
    }

    /// Returns the cut point, or `None` if there is nothing to compact.
    pub(crate) fn cut(&self, order: &Order, allowance: Allowance) -> Option<Cut> {
        // Only a prompt that still does not fit is a reason to compact twice running, or to
        // condense a summary that nothing has followed.
        let is_escalation =
            order.depth != Depth::Normal && order.reason != CompactionReason::Manual;
        if !is_escalation && (self.ends_in_compaction || self.messages.is_empty()) {
            return None;
        }
        let end = self.messages.len();
        match allowance.keep {
            Some(keep_tokens) => self.cut_keeping(keep_tokens, allowance.tail_limit),
            None => match self
                .awaiting_results()
                .filter(|_| order.reason == CompactionReason::Manual)
            {
                Some(step) => (step > 0)
                    .then(|| Cut { prefix: step..step, first_kept: Some(self.tail_starts[step]) }),
                None => Some(Cut { prefix: end..end, first_kept: None }),
            },
        }
    }

    /// Returns the last reply, if its tools are still running, as when one of them asks for the
    /// compaction.
    fn awaiting_results(&self) -> Option<usize> {
        let step = self.messages.iter().rposition(|message| message.role() != Role::ToolResult)?;
        let is_waiting = find_results(&self.messages[step..])[0].contains(&None);
        (is_waiting && !broke_off(self.messages[step])).then_some(step)
    }

    /// Returns the cut that a hook or an engine chose, or `None` if it parts a call from its
    /// result.
    pub(crate) fn cut_at(&self, first_kept: Option<usize>) -> Option<Cut> {
        let cut = self.places.partition_point(|place| first_kept.is_none_or(|kept| *place < kept));
        (cut == self.messages.len() || self.candidates().contains(&cut))
            .then_some(Cut { prefix: cut..cut, first_kept })
    }

    /// Keeps about `keep_tokens`, and no more than `tail_limit` if any cut allows that.
    fn cut_keeping(&self, keep_tokens: u64, tail_limit: u64) -> Option<Cut> {
        let mut tails = self.sizes.clone();
        for index in (1..tails.len()).rev() {
            tails[index - 1] = tails[index - 1].saturating_add(tails[index]);
        }
        let crossing = tails.iter().rposition(|tail| *tail >= keep_tokens)?;
        let candidates = self.candidates();
        let cut = *candidates
            .iter()
            .find(|index| **index >= crossing && tails[**index] <= tail_limit)
            .or(candidates.last())?;
        let turn_start = self.messages[..=cut].iter().rposition(starts_turn).unwrap_or(cut);
        (cut > 0).then(|| Cut { prefix: turn_start..cut, first_kept: Some(self.tail_starts[cut]) })
    }

    /// Returns the messages that a tail can begin with, without parting a call from its result.
    fn candidates(&self) -> Vec<usize> {
        let mut last_owed_result = None;
        let mut candidates = Vec::new();
        for (index, results) in find_results(&self.messages).into_iter().enumerate() {
            if self.messages[index].role() != Role::ToolResult && last_owed_result < Some(index) {
                candidates.push(index);
            }
            last_owed_result = results.into_iter().fold(last_owed_result, Option::max);
        }
        candidates
    }
}
