//! History repair: turns any history into one that its provider accepts, in memory only.
//!
//! Each message is first cleaned alone, and the result cached. The passes that follow put the
//! messages in order. They decide from what came before a message wherever the provider allows it,
//! so that the previous request is a prefix of the next.

mod assistant;
mod binding;
mod blocks;
mod call_id;
mod cleaned;
mod content;
mod image;
mod media;
mod media_count;
mod pairing;
mod provider_content;
mod reasoning;
mod repair;
mod segment;
mod settled;
mod target;
#[cfg(test)]
mod tests;
mod tools;
mod turns;

use std::fmt;
use std::sync::Arc;

use turnkeep_transcript::{Item, Role};

use crate::model::{Api, Model};
pub use binding::{Preamble, PrefixDigest};
use cleaned::{Memo, RepairRun};
pub use image::{ImageResizer, ResizeRequest};
pub use provider_content::plain;
pub use repair::{Repair, RepairKind};
use segment::{Conditions, Segment};
use settled::Settled;
use target::Target;
pub use tools::RepairedTools;
#[cfg(feature = "wire")]
pub(crate) use {
    assistant::IMPORTED,
    blocks::{is_blank, redacted_data},
    call_id::split_call_id,
    reasoning::TextSignature,
};

/// A history that its provider accepts, with the repairs that were made to it.
#[derive(Debug)]
pub struct RepairedHistory {
    pub(crate) items: Arc<Vec<Item>>,
    pub(crate) repairs: Vec<Repair>,
    digest: Option<PrefixDigest>,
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

    /// Returns the digest to stamp the reply with, if the model binds its reasoning to its prefix.
    #[doc(hidden)]
    pub fn digest(&self) -> Option<PrefixDigest> {
        self.digest
    }

    /// Returns the messages and the repairs.
    pub fn into_parts(self) -> (Vec<Item>, Vec<Repair>) {
        (Arc::unwrap_or_clone(self.items), self.repairs)
    }

    /// Returns the messages, which the [`Hygiene`] may share, and the repairs.
    #[doc(hidden)]
    pub fn into_shared(self) -> (Arc<Vec<Item>>, Vec<Repair>) {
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
    preamble: Preamble,
    settled: Option<Settled>,
    /// A history has been repaired for this target, and the next may be repaired in segments.
    is_worth_settling: bool,
}

impl Hygiene {
    /// Sets the resizer for images that are over the provider's limit.
    pub fn set_resizer(&mut self, resizer: Arc<dyn ImageResizer>) {
        *self = Self { resizer: Some(resizer), preamble: self.preamble, ..Self::default() };
    }

    /// Describes the rest of the next request, for a model that binds its reasoning to its prefix.
    #[doc(hidden)]
    pub fn set_preamble(&mut self, preamble: Preamble) {
        self.preamble = preamble;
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
            (self.memo, self.settled, self.is_worth_settling) = Default::default();
        }
        let target = self.target.get_or_insert_with(|| Target {
            model: model.clone(),
            compacted_at,
            is_export: false,
        });

        let allows_calls = has_tools || model.api() != Api::BedrockConverse;
        let conditions = Conditions { allows_calls, preamble: self.preamble };
        let (mut pass, resizer) = (RepairRun::new(target, &mut self.memo), self.resizer.as_deref());

        let kept = self.settled.take().filter(|settled| settled.begins(items, conditions));
        let is_whole_pass = kept.is_none();
        if let Some(mut settled) =
            kept.or_else(|| self.is_worth_settling.then(|| Settled::new(conditions)))
        {
            if let Some(repaired) = settled.extend(&mut pass, items, resizer) {
                self.settled = Some(settled);
                if is_whole_pass {
                    pass.finish();
                }
                return repaired;
            }
            pass.take_repairs();
        }
        let whole =
            Segment { items, after: None, is_last: true }.repair(&mut pass, conditions, resizer);
        let (items, carry) = whole.expect("nothing precedes the first segment");
        self.is_worth_settling = !carry.is_entangled;
        RepairedHistory { items: Arc::new(items), repairs: pass.finish(), digest: carry.digest }
    }
}

/// Returns `items` in a form that the API of `model` can spell, with all that it can hold. Unlike a
/// request, it may have any number and size of images, and begin and end with any role.
#[cfg(feature = "wire")]
pub(crate) fn for_export(items: &[Item], model: &Model) -> RepairedHistory {
    let target = Target { model: model.clone(), compacted_at: None, is_export: true };
    let mut memo = Memo::default();
    let mut pass = RepairRun::new(&target, &mut memo);
    let lines = items.iter().map(|item| content::clean(&mut pass, item, None)).collect();
    let (earlier, mut taken, mut strays) = Default::default();
    let lines = pairing::pair(&mut pass, items, lines, true, (&earlier, &mut taken), &mut strays);
    let lines = media_count::move_out_of_results(&mut pass, lines);
    let items = turns::merge(&mut pass, lines).iter().map(cleaned::Line::to_item).collect();
    RepairedHistory { items: Arc::new(items), repairs: pass.finish(), digest: None }
}

impl fmt::Debug for Hygiene {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Hygiene").field("target", &self.target).finish_non_exhaustive()
    }
}
