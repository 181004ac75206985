//! History repair: turns any history into one that its provider accepts, in memory only.
//!
//! Each message is first cleaned alone, and the result cached. The passes that follow put the
//! messages in order. They decide from what came before a message wherever the provider allows it,
//! so that the previous request is a prefix of the next.

mod assistant;
mod blocks;
mod call_id;
mod cleaned;
mod content;
mod image;
mod image_count;
mod pairing;
mod reasoning;
mod repair;
mod target;
#[cfg(test)]
mod tests;
mod turns;

use std::fmt;
use std::sync::Arc;

use turnkeep_transcript::{Item, Role};

use crate::model::{Api, Model};
use cleaned::{Line, Memo, RepairRun};
pub use image::{ImageResizer, ResizeRequest};
pub use repair::{Repair, RepairKind};
use target::Target;
#[cfg(feature = "wire")]
pub(crate) use {
    blocks::{is_blank, redacted_data},
    call_id::split_call_id,
    reasoning::TextSignature,
    target::{Family, is_openai},
};

/// A history that its provider accepts, with the repairs that were made to it.
#[derive(Debug)]
pub struct RepairedHistory {
    pub(crate) items: Vec<Item>,
    pub(crate) repairs: Vec<Repair>,
}

impl RepairedHistory {
    /// Returns the messages to send. There is at least one, and each is a user's, an assistant's or a
    /// tool result.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Returns the repairs that were made.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }

    /// Returns the messages and the repairs without copying them.
    pub fn into_parts(self) -> (Vec<Item>, Vec<Repair>) {
        (self.items, self.repairs)
    }
}

/// Repairs one session's history so that a provider accepts it, and caches the work between calls.
#[derive(Default)]
pub struct Hygiene {
    resizer: Option<Arc<dyn ImageResizer>>,
    /// The target that the cached messages were cleaned for.
    target: Option<Target>,
    memo: Memo,
}

impl Hygiene {
    /// Sets the resizer for images that are over the provider's limit.
    pub fn set_resizer(&mut self, resizer: Arc<dyn ImageResizer>) {
        self.resizer = Some(resizer);
        self.memo = Memo::default();
    }

    /// Returns `items` repaired for `model`. Set `has_tools` if the request declares any tool.
    pub fn apply(&mut self, items: &[Item], model: &Model, has_tools: bool) -> RepairedHistory {
        let mut messages = items.iter().map(Item::message);
        let summary = messages.rfind(|message| message.role() == Role::CompactionSummary);
        let compacted_at = summary.and_then(|summary| summary.timestamp());
        if self
            .target
            .take_if(|old| old.model != *model || old.compacted_at != compacted_at)
            .is_some()
        {
            self.memo = Memo::default();
        }
        let target = self.target.get_or_insert_with(|| Target::new(model, compacted_at));

        let mut pass = RepairRun::new(target, &mut self.memo);
        let lines =
            items.iter().map(|item| content::clean(&mut pass, item, self.resizer.as_deref()));
        let lines = lines.collect();
        let mut lines = pairing::pair(&mut pass, items, lines);
        if model.api() == Api::BedrockConverse && !has_tools {
            pairing::rewrite_as_text(&mut pass, &mut lines);
        }
        image_count::limit(&mut pass, &mut lines);
        let lines = image_count::move_out_of_results(&mut pass, lines);
        let mut lines = turns::arrange(&mut pass, lines);
        reasoning::drop_from_closed_turns(&mut pass, &mut lines);
        RepairedHistory { items: lines.iter().map(Line::to_item).collect(), repairs: pass.finish() }
    }
}

impl fmt::Debug for Hygiene {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hygiene").field("target", &self.target).finish_non_exhaustive()
    }
}
