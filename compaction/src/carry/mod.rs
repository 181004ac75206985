//! Text that outlasts every compaction word for word: pins, standing rules and the open request.

pub(crate) mod pins;
pub(crate) mod preserved;
pub(crate) mod rules;
