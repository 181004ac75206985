//! The pruning pass, which trims and clears old tool results.

use std::time::SystemTime;

use turnkeep_transcript::{MessageView, Role};

use crate::cost::{self, Conditions};
use crate::measure::{CHARS_PER_TOKEN, char_size, char_size_without_thinking, weighted_length};
use crate::{Change, Edit, PruningMode, PruningSettings, Replacement};

/// A pass that gives up a warm cache must free this share of the window to be worth it.
const SMALLEST_BATCH: f64 = 0.1;

/// A pruning pass, which plans the old tool results to trim or clear.
///
/// Keep the changes that it plans and apply them to every later request. A request that went out
/// whole again would miss the provider's cache.
///
/// It plans nothing while the mode is off, which is the default, or while a warm cache is
/// worth more than what it would free. It does not know the model, so it treats [`PruningMode::EligibleModels`]
/// as [`PruningMode::AllModels`]: the caller decides which models to run it for.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "PruningPass")]
pub struct Pass<'a> {
    settings: &'a PruningSettings,
    window: u64,
    conditions: Conditions,
}

/// A tool result that the pass may shrink.
struct Candidate {
    index: usize,
    size: u64,
    edit: Option<Edit>,
}

impl<'a> Pass<'a> {
    /// Creates a pass for a context window of `window` tokens. The cache counts as warm.
    pub fn new(settings: &'a PruningSettings, window: u64) -> Self {
        Self { settings, window, conditions: Conditions::default() }
    }

    /// Sets when the provider's cache was last refreshed. If that is unknown, it counts as warm.
    #[must_use]
    pub fn with_clock(mut self, refreshed_at: Option<SystemTime>, now: SystemTime) -> Self {
        let ttl = self.settings.ttl();
        let idle = refreshed_at.and_then(|time| now.duration_since(time).ok());
        self.conditions.cache_is_cold |= !ttl.is_zero() && idle.is_some_and(|idle| idle >= ttl);
        self
    }

    /// Sets whether the cache is cold whatever the clock says, as it is after a compaction.
    #[must_use]
    pub fn with_cache_lost(mut self, is_lost: bool) -> Self {
        self.conditions.cache_is_cold |= is_lost;
        self
    }

    /// Sets whether an edit voids the reasoning after it. [`PruningMode::Cost`] then counts that
    /// reasoning in the price of a pass, as output to be paid for again.
    #[must_use]
    pub fn with_bound_reasoning(mut self, is_bound: bool) -> Self {
        self.conditions.binds_reasoning = is_bound;
        self
    }

    /// Returns the changes to make, in order of index. If there are any, the cache's TTL restarts.
    pub fn plan(&self, messages: &[impl MessageView]) -> Vec<Change> {
        self.plan_after(messages, |_| None)
    }

    /// Plans the changes to make after earlier passes, so that nothing is trimmed or cleared twice.
    /// `earlier` returns the last edit that a pass made to the message at an index.
    pub fn plan_after<'edit>(
        &self,
        messages: &[impl MessageView],
        earlier: impl Fn(usize) -> Option<&'edit Edit>,
    ) -> Vec<Change> {
        let is_cleared = |index| earlier(index).is_some_and(Edit::clears);
        if self.settings.mode() == PruningMode::Cost {
            return cost::plan(messages, self.settings, self.conditions, is_cleared);
        }
        let Some(least_ratio) = self.least_ratio() else { return Vec::new() };
        let size_before = self.size(messages);
        if self.ratio(size_before) < least_ratio {
            return Vec::new();
        }

        let mut size = size_before;
        let mut candidates = self.candidates(messages);
        let trim = Edit::Trim {
            max_chars: self.settings.soft_trim_max_chars(),
            head_chars: self.settings.soft_trim_head_chars(),
            tail_chars: self.settings.soft_trim_tail_chars(),
        };
        for candidate in candidates.iter_mut().filter(|each| earlier(each.index).is_none()) {
            candidate.shrink(&trim, messages, &mut size);
        }

        let prunable: u64 = candidates.iter().map(|candidate| candidate.size).sum();
        if self.settings.hard_clear() && prunable >= self.settings.min_prunable_tool_chars() {
            let clear = Edit::clear(self.settings.placeholder());
            for candidate in &mut candidates {
                if self.ratio(size) < self.settings.hard_clear_ratio() {
                    break;
                }
                if !is_cleared(candidate.index) {
                    candidate.shrink(&clear, messages, &mut size);
                }
            }
        }

        if !self.conditions.cache_is_cold
            && self.ratio(size_before.saturating_sub(size)) < SMALLEST_BATCH
        {
            return Vec::new();
        }
        let change = |Candidate { index, edit, .. }| Some(Change { index, edit: edit? });
        candidates.into_iter().filter_map(change).collect()
    }

    /// Returns how full the window must be for this pass to run, if it may run at all.
    fn least_ratio(&self) -> Option<f64> {
        if self.settings.mode() == PruningMode::Off || self.window == 0 {
            return None;
        }
        let waiver =
            if self.conditions.cache_is_cold { 0.0 } else { self.settings.pressure_ratio()? };
        Some(waiver.max(self.settings.soft_trim_ratio()))
    }

    fn ratio(&self, size: u64) -> f64 {
        size as f64 / (self.window as f64 * CHARS_PER_TOKEN as f64)
    }

    fn size(&self, messages: &[impl MessageView]) -> u64 {
        let last_reply = messages.iter().rposition(|message| message.role() == Role::Assistant);
        let sizes = messages.iter().enumerate().map(|(index, message)| {
            let is_old_reply = message.role() == Role::Assistant && Some(index) != last_reply;
            if is_old_reply && self.settings.drop_thinking() {
                char_size_without_thinking(message)
            } else {
                char_size(message)
            }
        });
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns the prunable results, except those before the first user message: start-up reads.
    fn candidates(&self, messages: &[impl MessageView]) -> Vec<Candidate> {
        let with_role = |role| (0..messages.len()).filter(move |&at| messages[at].role() == role);
        let start = with_role(Role::User).next();
        let end = match usize::try_from(self.settings.keep_last_assistants()) {
            Ok(0) => Some(messages.len()),
            Ok(kept) => with_role(Role::Assistant).nth_back(kept - 1),
            Err(_) => None,
        };
        let (Some(start), Some(end)) = (start, end) else { return Vec::new() };
        with_role(Role::ToolResult)
            .filter(|index| (start..end).contains(index))
            .filter(|&index| self.settings.prunes_tool(messages[index].tool_name().unwrap_or("")))
            .map(|index| Candidate { index, size: char_size(&messages[index]), edit: None })
            .collect()
    }
}

impl Candidate {
    fn shrink(&mut self, edit: &Edit, messages: &[impl MessageView], context_size: &mut u64) {
        if let Some(Replacement::Whole(text)) = edit.replacement(&messages[self.index]) {
            let size = weighted_length(&text);
            *context_size = context_size.saturating_sub(self.size).saturating_add(size);
            self.size = size;
            self.edit = Some(edit.clone());
        }
    }
}
