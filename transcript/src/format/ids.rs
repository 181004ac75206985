//! Generates entry ids that do not repeat, although a writer has seen only the end of its file.
//!
//! An id is a counter, scrambled by a permutation of 32 bits, so two counters never give one id.
//! The counter stays above that of every id seen, and above one for each line that could fit in
//! the file so far. The first bound covers a file that was shortened, the second a tail that
//! holds only other writers' ids. A copy starts its counter beyond its source's.

use super::Header;
use crate::message::EntryId;

/// No line that we write is shorter.
const MIN_LINE_BYTES: u64 = 64;
/// How far above the file's length a counter may be, and still be taken for one of ours.
const SLACK: u32 = 1 << 20;

/// A generator of entry ids: a counter behind a 32-bit permutation.
#[derive(Clone, Debug)]
pub(crate) struct IdSource {
    origin: u32,
    floor: u32,
    next: u32,
}

impl IdSource {
    pub(crate) fn new(header: Option<&Header>, log_len: u64) -> Self {
        let mut source = Self { origin: header.map_or(0, Header::id_origin), floor: 0, next: 0 };
        source.grow_to(log_len);
        source
    }

    pub(crate) fn grow_to(&mut self, log_len: u64) {
        self.floor = (log_len / MIN_LINE_BYTES) as u32;
        self.next = self.next.max(self.floor);
    }

    /// Advances the counter past an id that is in the file.
    pub(crate) fn observe(&mut self, id: &str) {
        if id.len() == 8
            && let Ok(number) = u32::from_str_radix(id, 16)
        {
            let counter = unscramble(number).wrapping_sub(self.origin);
            if counter < self.floor.saturating_add(SLACK) {
                self.next = self.next.max(counter + 1);
            }
        }
    }

    pub(crate) fn fresh(&mut self, is_taken: impl Fn(&str) -> bool) -> EntryId {
        loop {
            let id = self.id_at(self.next);
            self.next = self.next.wrapping_add(1);
            if !is_taken(id.as_str()) {
                return id;
            }
        }
    }

    pub(crate) fn id_at(&self, counter: u32) -> EntryId {
        EntryId::new(smol_str::format_smolstr!(
            "{:08x}",
            scramble(self.origin.wrapping_add(counter))
        ))
    }

    /// Returns an origin beyond every counter that this file can have used.
    pub(crate) fn origin_of_copy(&self) -> u32 {
        self.origin.wrapping_add(self.floor).wrapping_add(SLACK)
    }
}

/// Permutes a number with Chris Wellons's `lowbias32`. Each step can be undone, so no two inputs
/// share an output.
fn scramble(mut number: u32) -> u32 {
    number = (number ^ number >> 16).wrapping_mul(0x7feb_352d);
    number = (number ^ number >> 15).wrapping_mul(0x846c_a68b);
    number ^ number >> 16
}

fn unscramble(mut number: u32) -> u32 {
    number = (number ^ number >> 16).wrapping_mul(0x4302_1123);
    number = (number ^ number >> 15 ^ number >> 30).wrapping_mul(0x1d69_e2a5);
    number ^ number >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scrambling_can_be_undone() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in std::iter::repeat_with(|| random.u32(..)).take(10_000) {
            assert_eq!(unscramble(scramble(number)), number);
        }
    }

    #[test]
    fn a_shortened_file_does_not_reuse_its_ids() {
        let mut before = IdSource::new(None, 64_000);
        let last = before.fresh(|_| false);
        let mut after = IdSource::new(None, 640);
        after.observe(last.as_str());
        assert_eq!(after.fresh(|_| false), before.fresh(|_| false));
    }
}
