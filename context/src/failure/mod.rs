//! The failure.
