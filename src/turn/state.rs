//! The state of a turn that its compactions and its engine read and add to.

use turnkeep_compaction::CompactionReport;
use turnkeep_compaction::internal::Summarized;
use turnkeep_context::Miscount;
use turnkeep_context::internal::{ModelCall, SummaryBasis};
use turnkeep_session_store::FlushOutcome;
use turnkeep_session_store::internal::Receipt;
use turnkeep_transcript::Usage;

use crate::Error;

/// A long tool loop could meet the same failure at every step.
const MAX_SETBACKS: usize = 16;

/// The state that a turn lends to a compaction or to its engine, beside the session.
#[derive(Default)]
pub(crate) struct TurnState {
    /// The model call that was last prepared.
    pub(crate) call: Option<ModelCall>,
    /// The text of the workspace's `AGENTS.md`.
    pub(crate) workspace_instructions: String,
    pub(crate) compactions: Vec<CompactionReport>,
    /// A summary that the user asked for, and that was written before this turn took the lease.
    pub(crate) supplied_summary: Option<(Summarized, SummaryBasis)>,
    /// The turn has just waited for a summary in the background, which timed out.
    pub(crate) has_waited_in_vain: bool,
    pub(crate) flush: Option<FlushOutcome>,
    /// The last of the provider's counts that was not believed.
    pub(crate) miscount: Option<Miscount>,
    /// The receipts of the user's messages that were given to `append_once`.
    pub(crate) receipts: Vec<Receipt>,
    /// The sum over the turn's replies.
    pub(crate) usage: Usage,
    /// The turn's non-fatal errors.
    pub(crate) setbacks: Vec<Error>,
}

impl TurnState {
    /// Logs a failure that does not stop the turn, and keeps it for the report.
    pub(crate) fn note_setback(&mut self, error: Error) {
        tracing::warn!(error.type = error.kind(), "the turn goes on after a failure");
        if self.setbacks.len() < MAX_SETBACKS {
            self.setbacks.push(error);
        }
    }
}
