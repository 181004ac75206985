//! Decides when to flush, truncate or compact, and within what budget.

pub(crate) mod budget;
pub(crate) mod flush;
pub(crate) mod flush_settings;
pub(crate) mod governor;
pub(crate) mod load;
pub(crate) mod notice;
pub(crate) mod order;
