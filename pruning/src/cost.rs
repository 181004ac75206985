//! Cost-aware pruning, which masks old tool traffic once keeping it has cost as much as removing it.
//!
//! This is the break-even rule for the [ski rental problem](https://en.wikipedia.org/wiki/Ski_rental_problem).
//! Every request pays rent, to read from the cache what a pass would free. A pass pays once, to write
//! the cache again from its first edit on. The rent so far follows from the history alone, so nothing
//! is stored for it, and every process reaches the same verdict.

use std::iter;

use turnkeep_transcript::{MessageView, Part, Role, StopReason};

use crate::measure::Measure;
use crate::{Change, Edit, Estimator, PruningSettings, Replacement};

/// The newest tool results, which stay whole with their calls.
const KEPT_RESULTS: usize = 10;
const MASK: Edit = Edit::Mask { max_chars: 48, id: None };
/// About what the reference to the original adds to a placeholder.
const REFERENCE_TOKENS: u64 = 8;
/// The price of an output token in cache writes. Anthropic's is 5 against 1.25.
const OUTPUT_PRICE_IN_WRITES: f64 = 4.0;
/// The share of the bill so far that a first pass may cost. Later ones are paid for by earlier savings.
const FIRST_PASS_SHARE: f64 = 0.05;

/// The state of the provider's cache, and what an edit does to the model's reasoning.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conditions {
    pub(crate) cache_is_cold: bool,
    /// An edit voids all the reasoning after it.
    pub(crate) binds_reasoning: bool,
}

/// A message that a pass would mask.
struct Candidate {
    index: usize,
    freed_tokens: u64,
    /// The requests that have carried it whole although it was old enough, the coming one included.
    requests: usize,
}

/// Returns the masks to apply, if a pass pays. `is_masked` tells whether an earlier pass took a message.
pub(crate) fn plan(
    messages: &[impl MessageView],
    settings: &PruningSettings,
    conditions: Conditions,
    is_masked: impl Fn(usize) -> bool,
) -> Vec<Change> {
    let estimator = Estimator::default();
    let candidates = candidates(messages, settings, &estimator, &is_masked);
    let Some(first) = candidates.first() else { return Vec::new() };
    let rewritten = &messages[first.index..];

    // All prices are in tokens read from the cache.
    let write_price = settings.cache_price_ratio();
    let freed: f64 = candidates.iter().map(|each| each.freed_tokens as f64).sum();
    let rent: f64 =
        candidates.iter().map(|each| each.freed_tokens as f64 * each.requests as f64).sum();
    let cache_price = if conditions.cache_is_cold {
        -write_price * freed
    } else {
        // The last reply and what follows it have yet to be written anyway.
        let cached = rewritten.iter().rposition(|message| message.role() == Role::Assistant);
        let cached = estimator.messages(&rewritten[..cached.unwrap_or(0)]) as f64;
        (write_price - 1.0) * (cached - freed).max(0.0)
    };
    let lost = match conditions.binds_reasoning {
        true => rewritten.iter().map(|message| reasoning_tokens(message, &estimator)).sum(),
        false => 0,
    };
    let price = cache_price + write_price * OUTPUT_PRICE_IN_WRITES * lost as f64;
    // The session may end before a pass has paid, and must then not be much dearer for it.
    let is_affordable = || {
        (0..first.index).any(&is_masked)
            || price - freed <= FIRST_PASS_SHARE * bill(messages, write_price, &estimator)
    };
    if rent < price || !is_affordable() {
        return Vec::new();
    }
    candidates.iter().map(|each| Change { index: each.index, edit: MASK }).collect()
}

/// Returns the least that the requests so far have cost: each message was written once, and then read.
fn bill(messages: &[impl MessageView], write_price: f64, estimator: &Estimator) -> f64 {
    let (mut bill, mut later_requests) = (0.0, 0.0);
    for message in messages.iter().rev() {
        bill += estimator.message(message) as f64 * (write_price + later_requests);
        later_requests += f64::from(u8::from(message.role() == Role::Assistant));
    }
    bill
}

fn candidates(
    messages: &[impl MessageView],
    settings: &PruningSettings,
    estimator: &Estimator,
    is_masked: impl Fn(usize) -> bool,
) -> Vec<Candidate> {
    let positions = |is_wanted: &dyn Fn(usize) -> bool| {
        Vec::from_iter((0..messages.len()).filter(|&index| is_wanted(index)))
    };
    let results = positions(&|index| messages[index].role() == Role::ToolResult);
    let replies = positions(&|index| {
        messages[index].role() == Role::Assistant
            && !messages[index].stop_reason().is_some_and(StopReason::is_failure)
    });
    // What precedes the first user message is the agent's start-up reading. A summary has replaced that.
    let start = (messages.iter())
        .position(|message| matches!(message.role(), Role::User | Role::CompactionSummary));

    let candidate = |index: usize| {
        let message = &messages[index];
        // A call grows old with the last of its results.
        let own_results = messages[index + 1..].iter();
        let last = match message.role() {
            Role::ToolResult => index,
            _ => index + own_results.take_while(|next| next.role() == Role::ToolResult).count(),
        };
        let tenth_newer =
            results.get(results.partition_point(|&at| at <= last) + KEPT_RESULTS - 1)?;
        // However many calls ran at once, the model sees each result before it is masked.
        let answer = replies.get(replies.partition_point(|&at| at <= last))?;
        let old_from = *tenth_newer.max(answer);
        let requests = replies.len() - replies.partition_point(|&at| at <= old_from) + 1;
        is_prunable(message, settings).then_some(requests)
    };
    (start.unwrap_or(messages.len())..messages.len())
        .filter(|&index| !is_masked(index))
        .filter_map(|index| {
            let freed_tokens = freed_tokens(&messages[index], estimator);
            let requests = (freed_tokens > 0).then(|| candidate(index))??;
            Some(Candidate { index, freed_tokens, requests })
        })
        .collect()
}

/// Returns whether the settings allow every tool of a message to be pruned. A provider's own content in
/// a result may be signed, or may load tools, so it stays.
fn is_prunable(message: &impl MessageView, settings: &PruningSettings) -> bool {
    let is_result = message.role() == Role::ToolResult;
    (!is_result || settings.prunes_tool(message.tool_name().unwrap_or_default()))
        && message.parts().all(|part| match part {
            Part::ToolCall { name, .. } => settings.prunes_tool(name),
            Part::Provider { .. } => !is_result,
            _ => true,
        })
}

fn freed_tokens(message: &impl MessageView, estimator: &Estimator) -> u64 {
    message.measured(Measure::FreedByMask.key(), || {
        let freed =
            |old: u64, new: &str| old.saturating_sub(estimator.text(new) + REFERENCE_TOKENS);
        match MASK.replacement(message) {
            None => 0,
            Some(Replacement::Whole(text)) => {
                freed(message.parts().map(|part| estimator.part(part)).sum(), &text)
            }
            Some(Replacement::Parts(parts)) => {
                let was_cut = |index| parts.binary_search_by_key(&index, |part| part.0).is_ok();
                let old = message.parts().enumerate().filter(|&(index, _)| was_cut(index));
                iter::zip(old, &parts)
                    .map(|((_, old), (_, new))| freed(estimator.part(old), new))
                    .sum()
            }
        }
    })
}

fn reasoning_tokens(message: &impl MessageView, estimator: &Estimator) -> u64 {
    let is_reasoning =
        |part: &Part<'_>| matches!(part, Part::Thinking { .. } | Part::RedactedThinking { .. });
    message.parts().filter(is_reasoning).map(|part| estimator.part(part)).sum()
}
