//! BM25+, the variant of BM25 that puts a lower bound under each term that a message has.

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// The lower bound, by which a long message with every word beats a short one with some.
const DELTA: f64 = 1.0;
/// A message gains nothing by being shorter than this share of the mean, as "Thanks!" would.
const MIN_RELATIVE_LENGTH: f64 = 0.5;

/// The reason that a term counts for a message.
#[derive(Clone, Copy, Debug)]
pub(super) enum Evidence {
    /// A text of `bytes` has it `count` times. The `share` is 1 for the message's own text.
    Text { count: u32, bytes: usize, share: f64 },
    /// It names the sender, which counts for more than any mention does.
    Sender,
    /// It is the message's month or year, which counts as one mention does.
    Date,
}

/// The counts that BM25+ needs, over the messages so far.
#[derive(Debug)]
pub(super) struct Statistics {
    messages: u64,
    bytes: u64,
    /// For each term, how many messages have it.
    messages_with: Vec<u64>,
}

impl Statistics {
    pub(super) fn new(terms: usize) -> Self {
        Self { messages: 0, bytes: 0, messages_with: vec![0; terms] }
    }

    /// Counts a message with these distinct terms, and returns its position.
    pub(super) fn add(&mut self, bytes: usize, terms: impl Iterator<Item = usize>) -> u64 {
        terms.for_each(|term| self.messages_with[term] += 1);
        self.bytes = self.bytes.saturating_add(bytes as u64);
        self.messages += 1;
        self.messages
    }

    pub(super) fn is_in_every_message(&self, term: usize) -> bool {
        self.messages_with[term] == self.messages
    }

    /// Returns a term's inverse document frequency.
    pub(super) fn rarity(&self, term: usize) -> f64 {
        ((self.messages as f64 + 1.0) / (self.messages_with[term] as f64 + 0.5)).ln()
    }

    /// Returns the factor by which a term's rarity is multiplied.
    pub(super) fn strength(&self, evidence: Evidence) -> f64 {
        match evidence {
            Evidence::Text { count, bytes, share } => {
                let length = bytes as f64 * self.messages as f64 / self.bytes as f64;
                let damping = K1 * (1.0 - B + B * length.max(MIN_RELATIVE_LENGTH));
                let count = f64::from(count);
                share * (DELTA + (K1 + 1.0) * count / (count + damping))
            }
            Evidence::Sender => DELTA + K1 + 1.0,
            Evidence::Date => DELTA + 1.0,
        }
    }
}
