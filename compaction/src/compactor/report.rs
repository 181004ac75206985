//! The report of a committed compaction.

use serde_json::Value;
use turnkeep_transcript::{EntryId, Usage};

use super::finished::{FinishedCompaction, SummarySource};
use crate::CompactionReason;

/// The report of a committed compaction. An engine that compacts in a store of its own makes one
/// itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompactionReport {
    reason: CompactionReason,
    tokens_before: u64,
    tokens_after: Option<u64>,
    summary: Option<String>,
    first_kept: Option<EntryId>,
    details: Option<Value>,
    successor: Option<SessionTarget>,
    source: Option<SummarySource>,
    usage: Option<Usage>,
    rules_left_out: usize,
    omitted_messages: usize,
}

impl CompactionReport {
    /// Creates a report for a context that had `tokens_before`.
    pub fn new(tokens_before: u64) -> Self {
        Self {
            reason: CompactionReason::Threshold,
            tokens_before,
            tokens_after: None,
            summary: None,
            first_kept: None,
            details: None,
            successor: None,
            source: None,
            usage: None,
            rules_left_out: 0,
            omitted_messages: 0,
        }
    }

    /// Sets what triggered the compaction.
    #[must_use]
    #[doc(hidden)]
    pub fn with_reason(self, reason: CompactionReason) -> Self {
        Self { reason, ..self }
    }

    /// Sets the size of the context after the compaction, in tokens.
    #[must_use]
    pub fn with_tokens_after(self, tokens: u64) -> Self {
        Self { tokens_after: Some(tokens), ..self }
    }

    /// Sets the summary.
    #[must_use]
    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    /// Sets the first entry that stayed in view.
    #[must_use]
    pub fn with_first_kept(self, entry_id: EntryId) -> Self {
        Self { first_kept: Some(entry_id), ..self }
    }

    /// Sets any other details that the engine wants reported.
    #[must_use]
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Sets the session that the retry and later turns must use.
    #[must_use]
    pub fn with_successor(self, successor: SessionTarget) -> Self {
        Self { successor: Some(successor), ..self }
    }

    /// Returns what triggered the compaction.
    pub fn reason(&self) -> CompactionReason {
        self.reason
    }

    /// Returns the size of the context before the compaction, in tokens.
    pub fn tokens_before(&self) -> u64 {
        self.tokens_before
    }

    /// Returns the size of the context after the compaction, unless an engine did not report it.
    pub fn tokens_after(&self) -> Option<u64> {
        self.tokens_after
    }

    /// Returns the summary, unless an engine keeps it to itself.
    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// Returns the first entry that stayed in view.
    pub fn first_kept(&self) -> Option<&EntryId> {
        self.first_kept.as_ref()
    }

    /// Returns the details stored with the summary, or those that an engine reported.
    pub fn details(&self) -> Option<&Value> {
        self.details.as_ref()
    }

    /// Returns the session that the retry and later turns use, if it is another.
    pub fn successor(&self) -> Option<&SessionTarget> {
        self.successor.as_ref()
    }

    /// Returns who wrote the summary, which shows any fallback. `None` if an engine did all the
    /// work.
    pub fn source(&self) -> Option<&SummarySource> {
        self.source.as_ref()
    }

    /// Returns the tokens that the summariser's calls were billed for, if its replies gave them.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Returns how many of the user's standing rules had no room in the summary's text.
    pub fn rules_left_out(&self) -> usize {
        self.rules_left_out
    }

    /// Returns how many very large messages the summariser failed on, and so never read.
    pub fn omitted_messages(&self) -> usize {
        self.omitted_messages
    }
}

impl FinishedCompaction {
    /// Returns the report, for the facade to complete with what it stores.
    pub fn report(&self) -> CompactionReport {
        CompactionReport {
            source: Some(self.source.clone()),
            usage: self.usage.map(|[input, output, read, written]| {
                Usage::new(input, output).with_cache_read(read).with_cache_write(written)
            }),
            rules_left_out: self.summary.rules_left_out(),
            omitted_messages: self.summary.omitted_messages(),
            ..CompactionReport::new(self.tokens_before).with_reason(self.reason)
        }
    }
}

/// The session that a compaction moved the conversation to. It stays under its key and agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionTarget {
    session_id: String,
    file: Option<String>,
}

impl SessionTarget {
    /// Creates a target for the session with this id, in the transcript that is named after it.
    pub fn new(session_id: impl Into<String>) -> Self {
        Self { session_id: session_id.into(), file: None }
    }

    /// Sets the transcript's file, in place of the one named after the session.
    #[must_use]
    pub fn with_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Returns the session's id.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// Returns the transcript's file, if one was set.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }
}
