//! Receipts of a conversation's latest messages, by which a redelivery is known after a reset.

use super::{Row, sha256_hex};

const MESSAGES: &str = "turnkeepReceipts";
/// Triggers have a list of their own, so that other messages do not push one out.
const TRIGGERS: &str = "turnkeepTriggers";
pub(crate) const RECEIPT_FIELDS: [&str; 2] = [MESSAGES, TRIGGERS];
const MOST_RECEIPTS: usize = 32;
const ID_DIGITS: usize = 10;
const TEXT_DIGITS: usize = 6;

/// A digest of a delivered message's id, and then of its text, since a host's ids may start again in
/// a new session. A stored receipt that has only the first part matches any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    field: &'static str,
    digits: String,
}

impl Receipt {
    /// Returns the receipt for storing a message.
    pub fn of_message(id: &str, text: &str) -> Self {
        Self { field: MESSAGES, digits: id_digits(id) + &sha256_hex(text)[..TEXT_DIGITS] }
    }

    /// Returns the receipt for obeying a reset trigger.
    pub(crate) fn of_trigger(id: &str) -> Self {
        Self { field: TRIGGERS, digits: id_digits(id) }
    }
}

#[doc(hidden)]
impl Row {
    /// Returns whether the receipt is among the conversation's latest.
    pub fn has_receipt(&self, receipt: &Receipt) -> bool {
        self.receipts(receipt.field).any(|known| receipt.digits.starts_with(known))
    }

    /// Adds a receipt, unless the row has it, and forgets all but the newest 32 of its kind.
    pub fn add_receipt(&mut self, receipt: &Receipt) {
        if self.has_receipt(receipt) {
            return;
        }
        let all = Vec::from_iter(self.receipts(receipt.field).chain([receipt.digits.as_str()]));
        let newest = all[all.len().saturating_sub(MOST_RECEIPTS)..].join(" ");
        self.set_text(receipt.field, &newest);
    }

    /// Takes the text's digest, from which a short secret could be guessed, out of a message's receipt.
    pub fn redact_receipt(&mut self, id: &str) {
        let digits = id_digits(id);
        let redacted =
            |known: &str| if known.starts_with(&digits) { &digits } else { known }.to_owned();
        let all = Vec::from_iter(self.receipts(MESSAGES).map(redacted));
        self.set_or_remove(MESSAGES, (!all.is_empty()).then(|| all.join(" ")));
    }

    fn receipts(&self, field: &str) -> impl Iterator<Item = &str> {
        self.text(field).unwrap_or_default().split_whitespace()
    }
}

fn id_digits(id: &str) -> String {
    sha256_hex(id)[..ID_DIGITS].to_owned()
}
