//! Streams the active branch, and looks up the header or one entry.

use std::mem;

use crate::format::{Entry, Header};
use crate::message::EntryId;
use crate::read::{FileStart, Loader, Scan};

const BATCH_PAGES: u64 = 128;

/// Streams the entries of the active branch from its root, compacted history too, in batches of
/// bounded size.
pub fn walk() -> Scan<(), Vec<Entry>> {
    Scan::streaming(|mut log, output| async move {
        let index = log.index().await?;
        let max_batch_bytes = log.pages(BATCH_PAGES);
        let mut loader = Loader::new(&mut log, index.log_len);
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for node in index.tree.branch_to(index.tree.leaf()) {
            batch.extend(loader.entry(&index, node).await?);
            batch_bytes += index.tree.span(node).len;
            if batch_bytes >= max_batch_bytes {
                output.send(mem::take(&mut batch)).await;
                batch_bytes = 0;
            }
        }
        if !batch.is_empty() {
            output.send(batch).await;
        }
        Ok(())
    })
}

/// Reads only the header of a log. `None` for an empty log, and for one that has lost it.
pub fn find_header() -> Scan<Option<Header>> {
    Scan::new(|mut log| async move { Ok(FileStart::read(&mut log).await?.header().cloned()) })
}

/// Reads the entry with this id, whichever branch it is on.
pub fn find_entry(id: EntryId) -> Scan<Option<Entry>> {
    Scan::new(|mut log| async move {
        let index = log.index().await?;
        let Some(node) = index.tree.find(id.as_str()) else { return Ok(None) };
        Loader::new(&mut log, index.log_len).entry(&index, node).await
    })
}
