//! The JSONL format: headers, entries, ids and line decoding.

mod damage;
mod entry;
mod header;
mod ids;
mod legacy;
mod line;
mod patch;
mod span;
mod time;

pub(crate) use damage::DamageList;
pub use damage::{Damage, DamageKind};
pub use entry::{Entry, EntryKind};
pub(crate) use entry::{ORIGIN, PURGED, Reference};
pub use header::Header;
pub(crate) use header::VERSION;
pub(crate) use ids::IdSource;
pub(crate) use legacy::{Upgrader, rename_hook_role};
pub(crate) use line::{MAX_LINE_BYTES, Record, decode, is_too_deep, trim};
pub(crate) use patch::Patch;
pub(crate) use span::Span;
pub(crate) use time::format_time;
