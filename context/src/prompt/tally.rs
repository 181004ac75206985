//! Running hashes and sizes of a prompt's messages, so that a request measures only what is new in it.

use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Item, Message};

use super::fingerprint::mix;
use super::size::message_bytes;

/// The hash and the size of each prefix of a list of messages.
#[derive(Debug, Default)]
pub(super) struct Tally(Vec<(Message, Prefix)>);

/// The hash and the size of the first so many messages.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prefix {
    pub(super) hash: u64,
    pub(super) tokens: u64,
    pub(super) bytes: u64,
}

impl Tally {
    /// Brings the tally in line with `items`, from the first that differs. With no `estimator` it keeps
    /// only hashes. Another estimator needs a new tally.
    pub(super) fn follow(&mut self, items: &[Item], estimator: Option<&Estimator>) {
        let pairs = self.0.iter().zip(items);
        let kept = pairs.take_while(|((old, _), new)| old.is_same(new.message())).count();
        self.0.truncate(kept);
        for message in items[kept..].iter().map(Item::message) {
            let mut prefix = self.whole();
            prefix.hash = mix(prefix.hash, message.fingerprint());
            if let Some(estimator) = estimator {
                prefix.tokens = prefix.tokens.saturating_add(estimator.message(message));
                prefix.bytes += message_bytes(message);
            }
            self.0.push((message.clone(), prefix));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the figures of the first `count` messages, if there are that many.
    pub(super) fn first(&self, count: usize) -> Option<Prefix> {
        match count.checked_sub(1) {
            Some(last) => self.0.get(last).map(|(_, prefix)| *prefix),
            None => Some(Prefix::default()),
        }
    }

    pub(super) fn whole(&self) -> Prefix {
        self.first(self.len()).unwrap_or_default()
    }
}

/// The tallies of a history as it was given, as its cuts show it, and as it is sent.
#[derive(Debug, Default)]
pub(super) struct Tallies {
    pub(super) history: Tally,
    pub(super) shown: Tally,
    pub(super) sent: Tally,
}
