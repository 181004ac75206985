//! Messages, and the append-only tree that stores a conversation. A transcript is a log with one
//! JSON object a line, in the format that OpenClaw uses. This crate reads the context back from the
//! end of one, pages through its history, forks it, and reads around its damage.
//!
//! It never touches a file, a clock or a source of randomness. A reader is a [`Scan`], which asks
//! for ranges of bytes and is fed them. A writer returns the bytes to append, and nothing changes
//! in memory until the caller says that they were written.
//!
//! A [`Message`] is one message of a conversation, and an [`Entry`] is one line of the log. A
//! [`Branch`] holds the entries that are in context, and a [`Draft`] is a new entry to append.
//!
//! ```
//! use std::time::SystemTime;
//! use turnkeep_transcript::{Branch, CommitStatus, Draft, Header, Message};
//!
//! let now = SystemTime::now();
//! let header = Header::new("7f3a", "/srv/garden", now);
//! let mut log = Vec::new();
//!
//! let mut branch = Branch::empty();
//! let turn = [Message::user("What grows in March?"), Message::assistant("Peas.")];
//! let batch = branch.stage(turn.map(Draft::message), now, &header)?;
//! log.extend_from_slice(batch.bytes());
//! assert_eq!(branch.commit(batch), CommitStatus::Current);
//!
//! let resumed = Branch::resume().run(&log)?;
//! assert_eq!(resumed.items(), branch.items());
//! assert_eq!(resumed.items()[1].message().text(), "Peas.");
//! # Ok::<(), turnkeep_transcript::Error>(())
//! ```
//!
//! # Adding an entry type or a reader
//!
//! A host's own data needs no new type: use [`Draft::custom`]. A new entry type is an [`EntryKind`]
//! in `format/entry.rs` and a constructor in `branch/draft.rs`. A new reader is a function in
//! `history/` that returns a [`Scan`].

mod branch;
mod copy;
mod error;
mod format;
mod history;
mod mend;
mod message;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod tree;

pub use branch::{Batch, Branch, CommitStatus, Draft, ModelRef, Rewrite};
pub use copy::{
    Copied, Repaired, bare_successor, fork, fork_through, migrate, repair, restore_header,
    successor,
};
pub use error::Error;
pub use format::{Damage, DamageKind, Entry, EntryKind, Header};
pub use history::{
    Outline, OutlineBranch, OutlineCompaction, Page, PageCursor, TailLimits, find_entry,
    find_header, last_usage, outline, page_before, tail, walk,
};
pub use message::{
    Block, EntryId, Item, MediaSource, Message, MessageView, Part, Role, Sender, StopReason,
    ToolCall, Usage,
};
pub use read::{Scan, ScanStep};
pub use search::{Search, SearchHit};
pub use tree::Index;

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::copy::{Purge, Purged, merge};
    pub use crate::history::{
        Ledger, Totals, alternatives, branch_end, branch_tail, custom_entries, entry_before,
        lost_replacements, newest_copies,
    };
    pub use crate::mend::is_space;
    pub use crate::message::is_text_type;
    pub use crate::message::json_text::mend_surrogates;
    pub use crate::search::Repeats;
}
