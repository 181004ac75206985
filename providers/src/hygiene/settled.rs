//! Keeps the repaired start of a history for the requests that extend it.

use std::sync::Arc;

use turnkeep_transcript::{Item, Role};

use super::RepairedHistory;
use super::cleaned::RepairRun;
use super::image::ImageResizer;
use super::repair::Repair;
use super::segment::{Carry, Conditions, Segment};

/// The messages before the last reply of the previous request, as they were given and as they were sent.
pub(super) struct Settled {
    conditions: Conditions,
    given: Vec<Item>,
    /// The previous request's messages. Its buffer is used again once the host has dropped that prompt.
    sent: Arc<Vec<Item>>,
    /// How many of those are settled.
    sent_len: usize,
    repairs: Vec<Repair>,
    carry: Carry,
}

impl Settled {
    pub(super) fn new(conditions: Conditions) -> Self {
        let (given, sent, repairs, carry) = Default::default();
        Self { conditions, given, sent, sent_len: 0, repairs, carry }
    }

    pub(super) fn begins(&self, items: &[Item], conditions: Conditions) -> bool {
        self.conditions == conditions
            && self.given.len() <= items.len()
            && self.given.iter().zip(items).all(|(old, new)| old.is_same(new))
    }

    /// Repairs a history that [begins](Self::begins) with these messages, and settles more of it.
    /// After `None`, this is of no more use.
    pub(super) fn extend(
        &mut self,
        pass: &mut RepairRun<'_>,
        items: &[Item],
        resizer: Option<&dyn ImageResizer>,
    ) -> Option<RepairedHistory> {
        let new = &items[self.given.len()..];
        let last_reply = new.iter().rposition(|item| item.message().role() == Role::Assistant);
        let (settling, open) = new.split_at(last_reply.unwrap_or(0));
        let sent = Arc::make_mut(&mut self.sent);
        sent.truncate(self.sent_len);

        let after = (!self.given.is_empty()).then_some(&self.carry);
        let segment = Segment { items: settling, after, is_last: false };
        let (repaired, carry) = segment.repair(pass, self.conditions, resizer)?;
        self.given.extend_from_slice(settling);
        self.carry.extend(carry);
        self.repairs.extend(pass.take_repairs());
        sent.extend(repaired);
        self.sent_len = sent.len();

        let segment = Segment { items: open, after: Some(&self.carry), is_last: true };
        let (repaired, carry) = segment.repair(pass, self.conditions, resizer)?;
        sent.extend(repaired);
        let repairs = self.repairs.iter().cloned().chain(pass.take_repairs()).collect();
        Some(RepairedHistory { items: Arc::clone(&self.sent), repairs, digest: carry.digest })
    }
}
