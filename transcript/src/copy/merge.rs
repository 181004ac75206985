//! Joins a transcript and its successors into one again.

use std::sync::Arc;

use serde_json::json;

use super::writer::Writer;
use crate::format::{Header, VERSION, format_time};
use crate::read::{Loader, Scan};
use crate::tree::Index;

/// Copies the entries of all branches that none of the `earlier` logs has, in the current format.
///
/// Run it on a conversation's files, oldest first, and the outputs together are one transcript. The
/// first opens with `header`, or else its own.
pub fn merge(earlier: Vec<Arc<Index>>, header: Option<Header>) -> Scan<(), Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        let index = log.index().await?;
        let tree = &index.tree;
        let (mut loader, mut writer) = (Loader::new(&mut log, index.log_len), Writer::new(output));
        if earlier.is_empty() {
            if let Some(header) = header.or_else(|| index.header.clone()) {
                let version = header.version().max(VERSION);
                writer.line(header.with_version(version).to_json().as_bytes());
            }
            // Every successor copies these.
            for &span in &index.loose {
                writer.line(loader.bytes(span).await?);
                writer.flush_if_full().await;
            }
        }
        let is_earlier = |id: &str| earlier.iter().any(|index| index.tree.find(id).is_some());
        let mut last = None;
        for node in tree.in_file_order(|_| true) {
            if !tree.id(node).is_some_and(is_earlier) {
                writer.line(&loader.line(&index, node).await?);
                writer.flush_if_full().await;
                last = Some(node);
            }
        }
        if let Some(header) = index.header.as_ref().filter(|_| !earlier.is_empty())
            && last != Some(tree.leaf())
        {
            let id = index.id_source().fresh(|id| is_earlier(id) || tree.find(id).is_some());
            let (leaf, timestamp) = (tree.id(tree.leaf()), format_time(header.timestamp()));
            let line = json!({"type": "leaf", "id": id, "parentId": leaf, "timestamp": timestamp, "targetId": leaf});
            writer.line(line.to_string().as_bytes());
        }
        writer.flush().await;
        Ok(())
    })
}
