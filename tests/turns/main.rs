//! Whole turns through the public API, one module a subject.

mod basics;
mod harness;
