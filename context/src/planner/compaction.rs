//! The decisions around a compaction that need the prompt's real size.

use std::sync::Arc;

use turnkeep_compaction::internal::{CachedPrefix, CompactionTask};
use turnkeep_compaction::{CompactOptions, CompactionSettings, Order};
use turnkeep_transcript::{Branch, CommitStatus, Draft, Header, Item, Role, StopReason};

use super::{Facts, PromptCache, cache};
use crate::prompt::{Pins, PromptInput, PromptSize, WarmPrompt};

pub(super) fn options(order: Order, size: &PromptSize) -> CompactOptions {
    CompactOptions::new(order).with_current_tokens(size.context().total())
}

impl PromptCache {
    /// Returns the options of a compaction that the user asked for.
    pub fn manual_compaction(
        &mut self,
        facts: &Facts<'_>,
        settings: &CompactionSettings,
    ) -> CompactOptions {
        let size = self.measure(facts);
        let order = Order::manual(facts.call.budget(), settings);
        options(order.with_overhead(size.overhead_tokens()), &size)
    }

    /// Takes the snapshot that the compactor works from.
    pub fn snapshot(
        &mut self,
        facts: &Facts<'_>,
        options: CompactOptions,
        workspace_instructions: &str,
    ) -> CompactionTask {
        let history = facts.branch.repaired();
        let (builder, input) = self.input(facts, &history);
        CompactionTask {
            branch: facts.branch.clone(),
            shown: builder.view(&input),
            options,
            tokens_before: Some(self.measure(facts).context().total()),
            workspace_instructions: workspace_instructions.to_owned(),
            model_output_limit: facts.call.request().model().max_output_tokens(),
            cached_prefix: self.warm_prompt(facts, &history),
        }
    }

    /// Returns the whole history as the start of a prompt, if the provider may have that cached.
    fn warm_prompt(&mut self, facts: &Facts<'_>, items: &[Item]) -> Option<CachedPrefix> {
        // The model would be told that a tool which is still running has failed.
        if has_open_calls(facts.branch) {
            return None;
        }
        let (history, addition) = (self.history(facts, items), self.system_addition());
        let (builder, input) = self.input(facts, &history);
        let warm = WarmPrompt::new(builder, &PromptInput { system_addition: &addition, ..input });
        Some(Arc::new(warm.filter(|_| !facts.call.request().is_stand_in())?))
    }

    /// Returns whether appending a compaction entry would make the prompt smaller.
    ///
    /// The plan weighs what it summarises as it is stored. Some of that is never sent, such as a
    /// reply that broke off, and cuts of what is kept may ease, so only the prompts can be compared.
    /// An entry that cannot be staged counts as smaller, so that storing it reports the cause.
    pub fn would_shrink(&mut self, facts: &Facts<'_>, compaction: &Draft, header: &Header) -> bool {
        let mut compacted = facts.branch.clone();
        let staged = compacted.stage([compaction.clone()], facts.now, header);
        if !staged.is_ok_and(|batch| compacted.commit(batch) == CommitStatus::Current) {
            return true;
        }
        self.message_tokens(facts, &compacted) < self.message_tokens(facts, facts.branch)
    }

    /// Returns whether a successor transcript would use too much of the room that a compaction
    /// freed. It brings the last summarised reply and its tool results back into view.
    pub fn undoes_compaction(
        &mut self,
        facts: &Facts<'_>,
        successor: &Branch,
        tokens_before: u64,
    ) -> bool {
        let with_successor = self.message_tokens(facts, successor);
        let regained = with_successor.saturating_sub(self.message_tokens(facts, facts.branch));
        let tokens_after = self.measure(facts).context().total();
        regained > facts.call.budget().regainable(tokens_before, tokens_after)
    }

    /// Estimates the history of `branch` as it would be sent.
    fn message_tokens(&mut self, facts: &Facts<'_>, branch: &Branch) -> u64 {
        self.read_cuts(facts.branch);
        let items = branch.repaired();
        let history = cache::history(&items, facts.call, &self.cut_log, &Pins::of(branch));
        self.measure_items(facts, &history).message_tokens()
    }
}

fn has_open_calls(branch: &Branch) -> bool {
    let newest_first = branch.items().iter().rev().map(Item::message);
    let results = newest_first.clone().take_while(|last| last.role() == Role::ToolResult).count();
    newest_first.skip(results).take(1).any(|reply| {
        reply.tool_calls().count() > results || reply.stop_reason() == Some(StopReason::Paused)
    })
}
