//! Preserved text: the pins, standing rules and open request that outlast every compaction.

pub(crate) mod pins;
pub(crate) mod preserved;
pub(crate) mod rules;
