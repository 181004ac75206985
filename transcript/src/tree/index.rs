//! The index of a whole transcript.

use super::Tree;
use crate::format::{DamageList, EntryKind, Header, IdSource, Span};
use crate::message::EntryId;

/// An index of each transcript entry's offset and parent, in about 45 bytes an entry.
///
/// Readers that need more than the end of a log ask for one with [`ScanStep::Index`](crate::ScanStep).
/// Keep it for as long as the log only grows, and [`extend`](Self::extend) it when it has.
#[derive(Clone, Debug)]
pub struct Index {
    pub(crate) tree: Tree,
    pub(crate) header: Option<Header>,
    /// Objects that have no place in the tree.
    pub(crate) loose: Vec<Span>,
    pub(crate) damage: DamageList,
    pub(crate) log_len: u64,
    pub(crate) line_count: u64,
    /// Whether the last line lacks its newline.
    pub(crate) is_torn: bool,
}

impl Index {
    /// Returns the length of the log that the index covers.
    pub fn log_len(&self) -> u64 {
        self.log_len
    }

    /// Returns the number of entries on all branches.
    pub fn entry_count(&self) -> usize {
        self.tree.entries().count()
    }

    /// Returns whether an entry has this id.
    pub fn contains(&self, id: &EntryId) -> bool {
        self.tree.find(id.as_str()).is_some()
    }

    /// Returns the ids on the active branch from its root, compacted history too.
    pub fn active_branch(&self) -> impl Iterator<Item = EntryId> {
        let branch = self.tree.branch_to(self.tree.leaf());
        branch.into_iter().filter_map(|node| self.tree.id(node).map(EntryId::new))
    }

    /// Returns the id of the last reset entry on the active branch.
    #[doc(hidden)]
    pub fn last_reset(&self) -> Option<EntryId> {
        let mut ancestry = self.tree.ancestry(self.tree.leaf());
        let reset = ancestry.find(|&node| self.tree.kind(node) == Some(EntryKind::Reset))?;
        self.tree.id(reset).map(EntryId::new)
    }

    /// Returns the approximate memory use in bytes, for bounding a cache.
    #[doc(hidden)]
    pub fn bytes_held(&self) -> u64 {
        self.tree.bytes_held() + (size_of::<Self>() + size_of_val(self.loose.as_slice())) as u64
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.header.as_ref().is_some_and(Header::is_legacy)
    }

    pub(crate) fn id_source(&self) -> IdSource {
        let mut ids = IdSource::new(self.header.as_ref(), self.log_len);
        self.tree.entries().filter_map(|node| self.tree.id(node)).for_each(|id| ids.observe(id));
        ids
    }
}
