//! The recall.
