//! The silent.
