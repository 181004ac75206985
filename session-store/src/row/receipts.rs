//! Receipts of a conversation's latest messages, by which a redelivery is known after a reset.

use super::{Row, sha256_hex};

pub(crate) const RECEIPTS: &str = "turnkeepReceipts";
const MOST_RECEIPTS: usize = 32;
const DIGITS: usize = 12;

/// A digest of a delivered message. It covers the text too, since a host's ids may start again in a
/// new session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt(String);

impl Receipt {
    /// Returns the receipt for storing a message.
    pub fn of_message(id: &str, text: &str) -> Self {
        Self::of("message", id, text)
    }

    /// Returns the receipt for obeying a reset trigger, whose message may be stored as well.
    pub(crate) fn of_trigger(id: &str, text: &str) -> Self {
        Self::of("trigger", id, text)
    }

    fn of(kind: &str, id: &str, text: &str) -> Self {
        Self(sha256_hex(&format!("{kind} {} {id}{text}", id.len()))[..DIGITS].to_owned())
    }
}

#[doc(hidden)]
impl Row {
    /// Returns whether the receipt is among the conversation's latest.
    pub fn has_receipt(&self, receipt: &Receipt) -> bool {
        self.receipts().any(|known| known == receipt.0)
    }

    /// Adds a receipt, unless the row has it, and forgets all but the newest 32.
    pub fn add_receipt(&mut self, receipt: &Receipt) {
        if self.has_receipt(receipt) {
            return;
        }
        let all = Vec::from_iter(self.receipts().chain([receipt.0.as_str()]));
        let newest = all[all.len().saturating_sub(MOST_RECEIPTS)..].join(" ");
        self.set_text(RECEIPTS, &newest);
    }

    /// Removes every receipt. A short secret could be guessed from its digest.
    pub fn forget_receipts(&mut self) {
        self.remove(RECEIPTS);
    }

    fn receipts(&self) -> impl Iterator<Item = &str> {
        self.text(RECEIPTS).unwrap_or_default().split_whitespace()
    }
}
