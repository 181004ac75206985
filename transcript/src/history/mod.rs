//! History reads that need no lease: pages, single entries, walks and outlines.

mod ledger;
mod navigation;
mod outline;
mod page;
mod tail;
mod walk;

pub use ledger::{Ledger, Totals};
pub use navigation::{
    alternatives, branch_end, branch_tail, custom_entries, entry_before, lost_replacements,
    newest_copies,
};
pub use outline::{Outline, OutlineBranch, OutlineCompaction, outline};
pub use page::{Page, PageCursor, page_before};
pub use tail::{TailLimits, last_usage, tail};
pub use walk::{find_entry, find_header, walk};
