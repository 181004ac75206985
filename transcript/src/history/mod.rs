//! History reads that need no lease: pages, single entries, walks and outlines.

mod outline;
mod page;
mod tail;
mod walk;

pub use outline::{Outline, OutlineBranch, OutlineCompaction, outline};
pub use page::{Page, PageCursor, page_before};
pub use tail::{TailLimits, last_usage, tail};
pub use walk::{find_entry, find_header, walk};
