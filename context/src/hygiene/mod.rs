//! The hygiene.
