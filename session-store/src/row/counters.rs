//! The token counts and counters that turns, compactions and memory flushes leave in a row.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Row;

const CALL_FIELDS: [&str; 4] = ["inputTokens", "outputTokens", "cacheRead", "cacheWrite"];
const FLUSHED_AT_COUNT: &str = "memoryFlushCompactionCount";
const FLUSH_FAILURES: &str = "memoryFlushFailureCount";
const MAX_FLUSH_FAILURES: u64 = 3;

/// The model and token usage of a finished turn. Anything left unset stays in the row as it was.
#[derive(Debug, Default)]
pub struct TurnUsage<'a> {
    /// The provider and the model that answered last.
    pub model: Option<(&'a str, &'a str)>,
    /// That model's context window.
    pub window: Option<u64>,
    /// The input, output, cache-read and cache-write tokens of the turn's last call alone. A sum
    /// over a tool loop would overstate the context.
    pub last_call: Option<[u64; 4]>,
    /// The size of the context now. It defaults to the sum of the last call's figures.
    pub context_size: Option<u64>,
    /// Whether the turn was aborted.
    pub is_aborted: bool,
}

/// The trigger of a compaction, as a checkpoint records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CheckpointReason {
    /// The user or the host asked for the compaction.
    #[serde(rename = "manual")]
    Manual,
    /// The context neared the window.
    #[serde(rename = "auto-threshold")]
    Threshold,
    /// A request was, or would have been, too large.
    #[serde(rename = "overflow-retry")]
    Overflow,
    /// A large request timed out.
    #[serde(rename = "timeout-retry")]
    Timeout,
}

/// The outcome of a memory flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FlushOutcome {
    /// The flush's silent turn ran.
    Done,
    /// The flush failed, and is offered again, up to three times in all.
    Failed,
    /// The host chose not to run the flush.
    Declined,
}

impl Row {
    /// Records the end of a turn. With no figure for it, the context's size is marked as out of
    /// date.
    #[doc(hidden)]
    pub fn record_turn(&mut self, usage: &TurnUsage<'_>, now: SystemTime) {
        self.touch(now);
        self.set_value("abortedLastRun", usage.is_aborted);
        if let Some((provider, model)) = usage.model {
            self.set_value("systemSent", true);
            self.set_text("modelProvider", provider);
            self.set_text("model", model);
        }
        if let Some(window) = usage.window {
            self.set_value("contextTokens", window);
        }
        // Providers that do not count report zeros, which mean "unknown".
        let call = usage.last_call.filter(|call| *call != [0; 4]);
        let call_total = call.map(|call| call.into_iter().fold(0, u64::saturating_add));
        match usage.context_size.or(call_total) {
            Some(size) => {
                self.set_value("totalTokens", size);
                self.set_value("totalTokensFresh", true);
            }
            None => self.void_context_size(),
        }
        for (name, tokens) in CALL_FIELDS.into_iter().zip(call.into_iter().flatten()) {
            self.set_value(name, tokens);
        }
    }

    /// Records a compaction, which begins a new cycle for the memory flush. A manual one is not
    /// counted.
    #[doc(hidden)]
    pub fn record_compaction(
        &mut self,
        reason: CheckpointReason,
        tokens_after: Option<u64>,
        now: SystemTime,
    ) {
        if reason == CheckpointReason::Manual {
            self.remove(FLUSHED_AT_COUNT);
        } else {
            self.set_value("compactionCount", self.compactions().saturating_add(1));
        }
        self.set_time("updatedAt", now);
        self.set_context_size(tokens_after);
    }

    /// Marks [`Self::total_tokens`] as stale, because the history has changed.
    #[doc(hidden)]
    pub fn void_context_size(&mut self) {
        self.set_value("totalTokensFresh", false);
    }

    /// Records the outcome of a memory flush.
    #[doc(hidden)]
    pub fn record_flush(&mut self, outcome: FlushOutcome, now: SystemTime) {
        self.set_flag(super::RowFlag::FlushDeclined, outcome == FlushOutcome::Declined);
        let failures = self.count(FLUSH_FAILURES).unwrap_or(0).saturating_add(1);
        if outcome == FlushOutcome::Failed && failures < MAX_FLUSH_FAILURES {
            return self.set_value(FLUSH_FAILURES, failures);
        }
        self.remove(FLUSH_FAILURES);
        self.set_value(FLUSHED_AT_COUNT, self.compactions());
        if outcome != FlushOutcome::Declined {
            self.set_time("memoryFlushAt", now);
        }
    }

    /// Sets the size of a history that no model call has yet seen.
    pub(crate) fn set_context_size(&mut self, tokens: Option<u64>) {
        let Some(tokens) = tokens else { return self.void_context_size() };
        self.set_value("totalTokens", tokens);
        self.set_value("totalTokensFresh", true);
        self.remove_all(&CALL_FIELDS);
    }

    fn compactions(&self) -> u64 {
        self.compaction_count().unwrap_or(0)
    }
}
