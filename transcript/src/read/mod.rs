//! Sans-IO log reading: the scan protocol, and forward, backward and indexed readers.

mod forward;
mod indexing;
mod loader;
mod opening;
mod scan;
mod slice;
mod window;

pub(crate) use forward::{Forward, Line};
pub(crate) use indexing::parse_whole;
pub(crate) use loader::Loader;
pub(crate) use opening::FileStart;
pub(crate) use scan::{Log, Output};
pub use scan::{Scan, ScanStep};
pub(crate) use window::Window;
