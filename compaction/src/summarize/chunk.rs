//! Divides messages into runs, never parting a call from its result.

use std::collections::HashSet;
use std::ops::Range;

use turnkeep_transcript::{MessageView, Role};

use crate::content::{broke_off, calls_of};
use crate::trigger::budget::{less_margin, total};

/// Returns the runs that must stay whole: single messages, and blocks. A block lasts from an
/// assistant message with calls until its last result, or else until the next assistant message.
fn runs(messages: &[impl MessageView]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut unanswered = HashSet::new();
    for (index, message) in messages.iter().enumerate() {
        let is_assistant = message.role() == Role::Assistant;
        if let Some(block) = runs.last_mut().filter(|_| !unanswered.is_empty()) {
            if is_assistant {
                block.kind = RunKind::Abandoned;
                unanswered.clear();
            } else {
                block.range.end = index + 1;
                if let Some(id) = message.tool_call_id() {
                    unanswered.remove(id);
                }
                continue;
            }
        }
        if is_assistant && !broke_off(message) {
            unanswered.extend(calls_of(message).map(|call| call.id));
        }
        let kind = if unanswered.is_empty() { RunKind::Single } else { RunKind::Block };
        runs.push(Run { range: index..index + 1, kind });
    }
    runs
}

/// A range of messages that must stay in one chunk.
struct Run {
    range: Range<usize>,
    kind: RunKind,
}

/// The shape of a run: one message, or tool calls with their results.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RunKind {
    Single,
    Block,
    /// A block that the next assistant message ended before all its results had come.
    Abandoned,
}

/// Splits into at most `parts` ranges of about equal size. `sizes` has one size a message.
pub(crate) fn by_share(
    messages: &[impl MessageView],
    sizes: &[u64],
    parts: usize,
) -> Vec<Range<usize>> {
    let parts = parts.min(messages.len());
    let whole = u128::from(total(sizes.iter().copied()));
    let is_over_share = |tokens: u64| u128::from(tokens) * parts as u128 > whole;
    let mut chunks: Vec<Range<usize>> = Vec::new();
    let mut filled: u64 = 0;
    let mut follows_abandoned = false;
    for Run { range, kind } in runs(messages) {
        let size = total(sizes[range.clone()].iter().copied());
        // No cut falls while a block is open, and an abandoned one is open until the next
        // assistant message is in.
        let deciding = match (kind, follows_abandoned) {
            (RunKind::Block, _) => Some(size),
            (RunKind::Single | RunKind::Abandoned, false) => Some(sizes[range.start]),
            (RunKind::Single | RunKind::Abandoned, true) => None,
        };
        let cuts = chunks.len() < parts
            && deciding.is_some_and(|tokens| is_over_share(filled.saturating_add(tokens)));
        match chunks.last_mut() {
            Some(chunk) if !cuts => {
                chunk.end = range.end;
                filled = filled.saturating_add(size);
            }
            _ => {
                chunks.push(range);
                filled = size;
            }
        }
        follows_abandoned = kind == RunKind::Abandoned;
    }
    chunks
}

/// Fills each range up to `max_tokens`, less the margin. A larger message or block stands alone.
pub(crate) fn by_maximum(
    messages: &[impl MessageView],
    sizes: &[u64],
    max_tokens: u64,
) -> Vec<Range<usize>> {
    let runs = runs(messages);
    let run_sizes = runs.iter().map(|run| total(sizes[run.range.clone()].iter().copied()));
    pack(run_sizes, less_margin(max_tokens).max(1))
        .into_iter()
        .map(|group| runs[group.start].range.start..runs[group.end - 1].range.end)
        .collect()
}

/// Groups neighbours greedily up to `limit`.
pub(crate) fn pack(sizes: impl IntoIterator<Item = u64>, limit: u64) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut filled: u64 = 0;
    for (index, size) in sizes.into_iter().enumerate() {
        filled = filled.saturating_add(size);
        match groups.last_mut() {
            Some(group) if filled <= limit => group.end = index + 1,
            _ => {
                groups.push(index..index + 1);
                filled = size;
            }
        }
    }
    groups
}
