//! The pins that a branch holds.

use turnkeep_compaction::{Budget, Carried, Error, PinChange};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, Entry};

/// The texts that are pinned on this branch, oldest first.
pub fn pins(branch: &Branch) -> Vec<String> {
    carried(branch).pins().to_vec()
}

/// Fails if pinning `text` on this branch would leave a compacted conversation no room.
pub fn check_pin(
    branch: &Branch,
    text: &str,
    budget: Budget,
    estimator: &Estimator,
) -> Result<(), Error> {
    carried(branch).check_pin(text, budget, estimator)
}

fn carried(branch: &Branch) -> Carried {
    let mut carried = Carried::from_details(branch.compaction().and_then(Entry::details).as_ref());
    changes(branch).for_each(|change| carried.apply(&change));
    carried
}

/// Those in the kept tail are read again, which does no harm. One of them may have been appended
/// while the last summary was being written.
pub(super) fn changes(branch: &Branch) -> impl Iterator<Item = PinChange> {
    let entries = branch.entries().iter();
    entries
        .filter(|entry| entry.custom_type() == Some(PinChange::CUSTOM_TYPE))
        .filter_map(Entry::data)
}
