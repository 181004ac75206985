//! Every trigger and retry rule of a turn.

#[cfg(test)]
mod tests;

use crate::error::{Error, Sizes, SummaryError};
use crate::settings::CompactionSettings;
use crate::trigger::budget::{ahead_of, share};
use crate::trigger::load::{EngineRole, Load, Route};
use crate::trigger::order::{CompactionReason, Depth, Order};

const MAX_TRUNCATIONS: u8 = 3;
const MAX_TIMEOUT_RETRIES: u8 = 2;
/// A timeout is blamed on the prompt's size above this share of the window.
const SLOW_PROMPT_PERCENT: u64 = 65;
/// A provider's count scales the room down, but not below this.
const LEAST_CORRECTED_ROOM: u64 = 768;

/// The trigger policy of one turn, which decides before each model call whether to send, flush,
/// truncate or compact.
///
/// Ask [`decide`](Self::decide), do what it says, and ask again until it says to send. Remedies
/// grow harsher, and each is tried a bounded number of times between two successful model calls,
/// so the asking always ends.
///
/// ```
/// use turnkeep_compaction::{Budget, CompactionSettings, Decision, Governor, Load};
/// use turnkeep_pruning::ContextSize;
///
/// let settings = CompactionSettings::default();
/// let budget = Budget::new(200_000, &settings)?;
/// let mut governor = Governor::new(&settings);
///
/// let full = Load::new(budget, ContextSize::new(185_000, 40));
/// assert!(matches!(governor.decide(&full)?, Decision::Compact(_)));
/// governor.compacted();
/// let compacted = Load::new(budget, ContextSize::new(0, 24_000));
/// assert_eq!(governor.decide(&compacted)?, Decision::Send);
/// # Ok::<(), turnkeep_compaction::Error>(())
/// ```
///
/// # Triggers
///
/// | Trigger | Condition | Reason recorded |
/// | --- | --- | --- |
/// | Preflight | A turn starts at the threshold or at the file size limit. Not for heartbeats or CLI backends | `auto-threshold` |
/// | Precheck | A turn's first prompt is over the threshold, with a fifth added to its estimated part | `overflow-retry` |
/// | Inside a tool loop | The prompt leaves no room for the output limit, or fails the precheck if that is on | `overflow-retry` |
/// | Overflow | The provider refuses the prompt as too large | `overflow-retry` |
/// | Timeout | A prompt over 65% of the window times out for the second time. At most twice in a row | `timeout-retry` |
/// | Threshold | A successful turn ends over the threshold, and no flush is owed to a host that runs them | `auto-threshold` |
/// | Manual | `/compact [focus]`: `Sessions::compact` or `Turn::compact` | `manual` |
///
/// A prompt that does not fit gets the usual cut, then a tighter one that keeps a quarter of the
/// usual tail, then truncated tool results, and last a hard checkpoint, which summarises the tail
/// too. If only the estimate says that it does not fit, truncation comes before the tighter cut,
/// and comes first if it frees plenty. The list starts afresh after each successful model call.
#[derive(Clone, Debug)]
#[doc(alias = "TriggerPolicy")]
pub struct Governor {
    settings: CompactionSettings,
    is_heartbeat: bool,
    is_cli_backend: bool,
    host_runs_flushes: bool,
    flush_was_offered: bool,
    preflight_was_run: bool,
    is_mid_turn: bool,
    is_summary_coming: bool,
    /// A compaction has failed in this turn, so only a prompt that does not fit gets another.
    is_summarizer_down: bool,
    last_load: Option<Load>,
    attempts: Attempts,
}

/// The remedies that have been tried since the last successful model call.
#[derive(Clone, Copy, Debug)]
struct Attempts {
    /// `None` once every depth has been tried, or a compaction has failed.
    next_depth: Option<Depth>,
    last_reason: Option<CompactionReason>,
    has_failed: bool,
    summarizer_overflowed: bool,
    truncations: u8,
    size_when_truncated: Option<u64>,
    truncated_for_provider: bool,
    timeouts: u8,
    pending_rejection: Option<ProviderRejection>,
}

impl Attempts {
    const NONE: Self = Self {
        next_depth: Some(Depth::Normal),
        last_reason: None,
        has_failed: false,
        summarizer_overflowed: false,
        truncations: 0,
        size_when_truncated: None,
        truncated_for_provider: false,
        timeouts: 0,
        pending_rejection: None,
    };
}

/// The way that the provider failed on the last prompt.
#[derive(Clone, Copy, Debug)]
enum ProviderRejection {
    Overflow { observed: Option<u64> },
    Timeout,
}

/// The action that a [`Governor`] chooses before the next model call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Send the prompt.
    Send,
    /// Run the memory flush, then ask again.
    Flush,
    /// Truncate tool results, then ask again.
    #[non_exhaustive]
    Truncate {
        /// The number of tokens by which the prompt should shrink.
        excess_tokens: u64,
    },
    /// Compact, then ask again. Unless there was nothing to compact, first report with
    /// [`Governor::compacted`] or [`Governor::can_go_on_after`].
    Compact(Order),
}

impl Governor {
    /// Creates a governor for one turn.
    pub fn new(settings: &CompactionSettings) -> Self {
        Self {
            settings: settings.clone(),
            is_heartbeat: false,
            is_cli_backend: false,
            host_runs_flushes: false,
            flush_was_offered: false,
            preflight_was_run: false,
            is_mid_turn: false,
            is_summary_coming: false,
            is_summarizer_down: false,
            last_load: None,
            attempts: Attempts::NONE,
        }
    }

    /// Sets whether the turn is a heartbeat, which gets no memory flush and no early compaction.
    #[must_use]
    pub fn with_heartbeat(self, is_heartbeat: bool) -> Self {
        Self { is_heartbeat, ..self }
    }

    /// Sets whether a command-line agent runs the turn. Such a turn gets no memory flush and no
    /// early compaction.
    #[must_use]
    pub fn with_cli_backend(self, is_cli_backend: bool) -> Self {
        Self { is_cli_backend, ..self }
    }

    /// Sets whether the host runs memory flushes and has a workspace to write to. Off by default.
    #[must_use]
    pub fn with_flushes(self, host_runs_flushes: bool) -> Self {
        Self { host_runs_flushes, ..self }
    }

    /// Sets whether a summary is being written in the background, or will be. A prompt that fits the
    /// window is then sent without waiting for a compaction.
    pub fn expect_summary(&mut self, is_coming: bool) {
        self.is_summary_coming = is_coming && self.settings.enabled();
    }

    /// Returns the next action for this prompt.
    ///
    /// It never says to send a prompt that leaves the window no room for the output limit, unless
    /// the engine is an [`EngineRole::Owner`].
    ///
    /// # Errors
    ///
    /// [`Error::ContextOverflow`] if no remedy is left, or [`Error::CompactionFailure`] if the
    /// summariser overflowed too. Both hold the size of each part of the prompt.
    pub fn decide(&mut self, load: &Load) -> Result<Decision, Error> {
        self.last_load = Some(*load);
        match self.attempts.pending_rejection {
            Some(ProviderRejection::Overflow { observed }) => return self.recover(load, observed),
            Some(ProviderRejection::Timeout) => return Ok(self.compact_after_timeout(load)),
            None => {}
        }
        let is_checked = load.engine != EngineRole::Owner;
        if is_checked && !load.fits_window() && load.overhead >= load.ceiling() {
            return Err(self.give_up(load, None));
        }

        // Nothing is cut for good because a summary is late, or because the summariser is down.
        let can_wait = load.fits_window() && (self.is_summary_coming || self.is_summarizer_down);
        let needs_preflight = !can_wait && self.needs_preflight(load);
        let excess = if is_checked && !can_wait { self.excess(load) } else { 0 };
        let is_cut_next = needs_preflight || excess > 0;
        if !self.is_mid_turn && !self.flush_was_offered && self.owes_flush(load, is_cut_next) {
            self.flush_was_offered = true;
            return Ok(Decision::Flush);
        }
        if needs_preflight {
            self.preflight_was_run = true;
            self.attempts.last_reason = Some(CompactionReason::Threshold);
            let order = Order::new(CompactionReason::Threshold, Depth::Normal, load);
            return Ok(Decision::Compact(order));
        }
        self.reduce(load, excess)
    }

    /// Returns the next action for a prompt with more bytes than its provider takes. That needs
    /// what an overflow needs, however few its tokens are.
    ///
    /// # Errors
    ///
    /// The same as for [`Self::decide`].
    pub fn decide_oversized(&mut self, load: &Load) -> Result<Decision, Error> {
        match self.decide(load)? {
            Decision::Send => {
                self.overflowed(None);
                self.decide(load)
            }
            remedy => Ok(remedy),
        }
    }

    /// Reports that the compaction that was last ordered made the context smaller.
    pub fn compacted(&mut self) {
        let attempts = &mut self.attempts;
        attempts.pending_rejection = None;
        if attempts.last_reason == Some(CompactionReason::Threshold) {
            attempts.next_depth = attempts.next_depth.and_then(Depth::deeper);
        }
    }

    /// Reports that a compaction failed, and returns whether the turn can continue. Only a
    /// cancellation ends it at once. After any other failure, a prompt that fits is still sent.
    #[must_use = "when it is false, the error is the turn's"]
    pub fn can_go_on_after(&mut self, error: &Error) -> bool {
        if matches!(error, Error::NoGain | Error::HistoryChanged) {
            return true;
        }
        self.attempts.next_depth = None;
        (self.attempts.has_failed, self.is_summarizer_down) = (true, true);
        self.attempts.summarizer_overflowed = *error == SummaryError::Overflow.into();
        *error != SummaryError::Cancelled.into()
    }

    /// Reports that the model answered. Every remedy may then be used afresh, so a long tool loop
    /// compacts as often as it must.
    pub fn call_succeeded(&mut self) {
        self.is_mid_turn = true;
        self.attempts = Attempts::NONE;
    }

    /// Forgets the remedies that were tried and the provider's last refusal, for another model.
    pub fn forget_attempts(&mut self) {
        self.attempts = Attempts::NONE;
    }

    /// Reports that the provider refused the prompt as too large, with its count if it gave one.
    /// The next decision is a remedy, or the end.
    pub fn overflowed(&mut self, observed: Option<u64>) {
        self.attempts.pending_rejection = Some(ProviderRejection::Overflow { observed });
    }

    /// Reports that the call timed out. Returns whether a smaller prompt may help, in which case
    /// the next decision is to compact.
    #[must_use = "when it is false, the timeout is the caller's to handle"]
    pub fn timed_out(&mut self) -> bool {
        let was_large = self.last_load.is_some_and(|load| {
            load.size() > share(load.budget.window(), SLOW_PROMPT_PERCENT, 100)
        });
        let retries = was_large && self.attempts.timeouts < MAX_TIMEOUT_RETRIES;
        if retries {
            self.attempts.timeouts += 1;
            self.attempts.pending_rejection = Some(ProviderRejection::Timeout);
        }
        retries
    }

    /// Returns the compaction to run after a successful turn, if any. While a memory flush is owed
    /// it is left to the next turn, which can hand the flush out first.
    pub fn after_turn(&self, load: &Load) -> Option<Order> {
        let waits = self.is_summary_coming
            || (self.is_flush_pending(load) && !load.flush_state.was_declined);
        (self.times_compaction(load) && load.size_for_thresholds() > load.limit() && !waits)
            .then(|| Order::new(CompactionReason::Threshold, Depth::Normal, load))
    }

    /// Returns the order for a summary to write in the background, if a compaction is near.
    pub fn ahead(&self, load: &Load) -> Option<Order> {
        let is_near = load.size_for_thresholds() >= ahead_of(load.limit())
            || (load.can_meet_threshold() && load.over_threshold() > 0)
            || (self.settings.byte_guard())
                .is_some_and(|limit| load.transcript_bytes >= ahead_of(limit));
        let order = Order::new(CompactionReason::Threshold, Depth::Normal, load);
        // Whatever is said until the summary is due stays in view beside its tail.
        let growth = load.limit().saturating_sub(load.size()).min(order.room / 2);
        (self.times_compaction(load) && is_near)
            .then_some(Order { room: order.room - growth, ..order })
    }

    fn times_compaction(&self, load: &Load) -> bool {
        self.settings.enabled() && !load.engine.owns_compaction() && !self.is_summarizer_down
    }

    fn is_interactive(&self) -> bool {
        !self.is_heartbeat && !self.is_cli_backend
    }

    /// Returns whether this cycle's flush has yet to run, in this turn or in a later one.
    fn is_flush_pending(&self, load: &Load) -> bool {
        self.host_runs_flushes
            && !self.is_cli_backend
            && self.settings.memory_flush().enabled()
            && !load.flush_state.is_done_this_cycle()
    }

    /// Returns whether a flush is due now. The margin on estimates can call for a cut below the
    /// flush threshold. The flush still comes first.
    fn owes_flush(&self, load: &Load, is_cut_next: bool) -> bool {
        let byte_limit = self.settings.memory_flush().force_transcript_bytes();
        let is_long = byte_limit > 0 && load.transcript_bytes >= byte_limit;
        let is_near = load.size_for_thresholds() >= load.budget.flush_threshold();
        self.is_interactive() && self.is_flush_pending(load) && (is_cut_next || is_near || is_long)
    }

    /// Returns whether a preflight is due: a compaction before the turn's first model call, because
    /// the context has reached the threshold or the transcript its limit in bytes.
    fn needs_preflight(&self, load: &Load) -> bool {
        let is_full =
            load.can_meet_threshold() && load.size_for_thresholds() >= load.budget.threshold();
        let is_long =
            self.settings.byte_guard().is_some_and(|limit| load.transcript_bytes >= limit);
        !self.is_mid_turn
            && !self.preflight_was_run
            && self.attempts.last_reason.is_none()
            && self.is_interactive()
            && !load.engine.owns_compaction()
            && (is_full || is_long)
    }

    /// Returns how many tokens should come out of the prompt.
    fn excess(&self, load: &Load) -> u64 {
        let over_window = load.size().saturating_sub(load.ceiling());
        let guards_reserve = !self.is_mid_turn || self.settings.mid_turn_precheck();
        if guards_reserve && load.can_meet_threshold() {
            over_window.max(load.over_threshold())
        } else {
            over_window.max(u64::from(!load.fits_window()))
        }
    }

    /// Picks the next remedy for a prompt that is too large by the estimate.
    fn reduce(&mut self, load: &Load, excess_tokens: u64) -> Result<Decision, Error> {
        let route = Route::choose(excess_tokens, load.freeable_chars);
        let attempts = &mut self.attempts;
        let truncation_helps = attempts.truncations < MAX_TRUNCATIONS
            && attempts.size_when_truncated.is_none_or(|before| load.size() < before);
        let truncates = match route {
            Route::Fits => return Ok(Decision::Send),
            Route::CompactOnly => false,
            Route::TruncateOnly => true,
            Route::CompactThenTruncate => attempts.next_depth != Some(Depth::Normal),
        };
        if truncates && truncation_helps {
            attempts.truncations += 1;
            attempts.size_when_truncated = Some(load.size());
            return Ok(Decision::Truncate { excess_tokens });
        }
        // Using some of the reserve costs less than losing the recent messages would.
        match attempts.next_depth {
            Some(depth) if depth == Depth::Normal || !load.fits_window() => {
                Ok(Decision::Compact(self.overflow_order(depth, load)))
            }
            _ if load.fits_window() => Ok(Decision::Send),
            _ => Err(self.give_up(load, None)),
        }
    }

    /// Picks the next remedy for a prompt that the provider refused.
    fn recover(&mut self, load: &Load, observed: Option<u64>) -> Result<Decision, Error> {
        let counted = observed.unwrap_or(load.budget.window().saturating_add(1));
        // The provider has just shown by how much the estimate falls short.
        let room = share(load.room(), load.size().min(counted), counted)
            .max(load.room().min(LEAST_CORRECTED_ROOM));
        let attempts = &mut self.attempts;
        let can_keep_tail = matches!(attempts.next_depth, Some(Depth::Normal | Depth::Tight));
        if !can_keep_tail && !attempts.truncated_for_provider && load.freeable_chars > 0 {
            attempts.truncated_for_provider = true;
            attempts.pending_rejection = None;
            let excess_tokens =
                load.size().saturating_sub(load.overhead).saturating_sub(room).max(1);
            return Ok(Decision::Truncate { excess_tokens });
        }
        let depth = self.attempts.next_depth.ok_or_else(|| self.give_up(load, observed))?;
        Ok(Decision::Compact(Order {
            room,
            observed_tokens: Some(counted),
            ..self.overflow_order(depth, load)
        }))
    }

    fn compact_after_timeout(&mut self, load: &Load) -> Decision {
        self.attempts.pending_rejection = None;
        self.attempts.last_reason = Some(CompactionReason::Timeout);
        let depth = if self.attempts.timeouts > 1 { Depth::Tight } else { Depth::Normal };
        Decision::Compact(Order::new(CompactionReason::Timeout, depth, load))
    }

    fn overflow_order(&mut self, depth: Depth, load: &Load) -> Order {
        self.attempts.next_depth = depth.deeper();
        self.attempts.last_reason = Some(CompactionReason::Overflow);
        Order::new(CompactionReason::Overflow, depth, load)
    }

    fn give_up(&self, load: &Load, observed: Option<u64>) -> Error {
        let sizes = Sizes {
            window: load.budget.window(),
            overhead: load.overhead,
            messages: load.size().saturating_sub(load.overhead),
            output_limit: load.output_limit,
            observed,
            compaction_failed: self.attempts.has_failed,
        };
        if self.attempts.summarizer_overflowed {
            Error::CompactionFailure(sizes)
        } else {
            Error::ContextOverflow(sizes)
        }
    }
}
