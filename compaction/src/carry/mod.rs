//! Text that outlasts every compaction word for word: pins, standing rules and the open request.

pub(crate) mod carried;
pub(crate) mod pins;
pub(crate) mod rules;
