//! Decides what a turn does next: send the prompt, shorten messages, flush or compact.
//!
//! The [`Planner`] holds a turn's policy and performs no I/O. Its caller carries out each
//! [`Action`], reports the result, and asks again.

mod ahead;
mod cache;
mod call;
mod compaction;
mod error;
mod flush;
mod recovery;
#[cfg(test)]
mod tests;

use std::time::Duration;

use turnkeep_compaction::{
    CompactOptions, Decision, EngineRole, Error as CompactionError, Governor, Load,
};
use turnkeep_providers::Model;
use turnkeep_transcript::{Message, Role, StopReason, Usage};

use self::recovery::Retries;
use crate::engine::{Assembly, TurnOutcome};
use crate::prompt::{BuiltPrompt, CutRecord, Prompt, PromptSize, Reduction, Request};

pub use ahead::{ReadySummary, SummaryBasis};
pub use cache::PromptCache;
pub use call::{Facts, ModelCall};
pub use error::PlanError;
pub use flush::FlushHistory;
pub use recovery::{Recovery, StatedLimits};

/// The state machine that plans the model calls of one turn.
///
/// Before each call, ask [`next`](Self::next) until it returns [`Action::Send`]. Afterwards, report
/// with [`on_reply`](Self::on_reply) or [`on_failure`](Self::on_failure). The [`Governor`] and the
/// retry counters bound every remedy, so both loops end.
#[derive(Debug)]
pub struct Planner {
    governor: Governor,
    /// The failures of each model that has been tried since the last good reply, the current one last.
    retries: Vec<Retries>,
    /// The model with the largest window that has failed in this turn.
    failed: Option<Model>,
    /// How long to wait before the next attempt.
    retry_delay: Duration,
    /// The prompt that awaits its reply.
    sent: Option<Prompt>,
    outcome: TurnOutcome,
    last_usage: Option<Usage>,
}

/// The next step towards a model call.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is matched as soon as it is made")]
pub enum Action {
    /// Store the prompt's record, if it has one, and send what [`Planner::hand_out`] returns.
    Send(BuiltPrompt),
    /// Append this record of cuts to the transcript, and ask again.
    Record(CutRecord),
    /// Compact, report with [`Planner::on_compaction`], and ask again.
    Compact(CompactOptions),
    /// Offer the host a memory flush, and ask again.
    Flush,
}

impl Planner {
    /// Creates the planner of a turn whose compaction triggers are those of `governor`.
    pub fn new(governor: Governor) -> Self {
        Self {
            governor,
            retries: Vec::new(),
            failed: None,
            retry_delay: Duration::ZERO,
            sent: None,
            outcome: TurnOutcome::Succeeded,
            last_usage: None,
        }
    }

    /// Builds a prompt from the engine's assembly, and returns what to do about it.
    ///
    /// # Errors
    ///
    /// Fails if the prompt is too large and no remedy is left.
    pub fn next(
        &mut self,
        cache: &mut PromptCache,
        facts: &Facts<'_>,
        assembly: Assembly,
        engine: EngineRole,
    ) -> Result<Action, PlanError> {
        self.follow_model(&facts.call.described);
        let built = cache.build(facts, assembly);
        let load = load(cache, facts, built.size(), engine);
        // A fallback model gets a shorter prompt. Only the usual model's needs change the history.
        let is_fallback = facts.call.request().is_stand_in();
        loop {
            match self.decide(facts, &load, built.size())? {
                Decision::Send => return Ok(Action::Send(built)),
                Decision::Truncate { excess_tokens, .. } => {
                    if let Some(record) = cache.reduce(Reduction::Tokens(excess_tokens)) {
                        return Ok(Action::Record(record));
                    }
                }
                Decision::Flush if is_fallback => {}
                Decision::Flush => return Ok(Action::Flush),
                Decision::Compact(order) if is_fallback => {
                    if let Some(record) = cache.reduce(Reduction::History(order.target_tokens())) {
                        self.governor.compacted();
                        return Ok(Action::Record(record));
                    }
                }
                Decision::Compact(order) => {
                    return Ok(Action::Compact(compaction::options(order, built.size())));
                }
                unknown => return Err(PlanError::UnknownDecision(unknown)),
            }
        }
    }

    /// Returns the compaction that is due at the end of the turn, for a context of this size.
    pub fn after_turn(
        &self,
        cache: &PromptCache,
        facts: &Facts<'_>,
        size: &PromptSize,
        engine: EngineRole,
    ) -> Option<CompactOptions> {
        if self.outcome() != TurnOutcome::Succeeded || facts.call.request().is_stand_in() {
            return None;
        }
        let order = self.governor.after_turn(&load(cache, facts, size, engine))?;
        Some(compaction::options(order, size))
    }

    /// Returns the summary to write in the background, if a compaction is near for a context of this size.
    pub fn ahead(
        &self,
        cache: &PromptCache,
        facts: &Facts<'_>,
        size: &PromptSize,
        engine: EngineRole,
    ) -> Option<CompactOptions> {
        let order = self.governor.ahead(&load(cache, facts, size, engine))?;
        Some(compaction::options(order, size))
    }

    /// Sets whether a summary is being written in the background, or will be. No compaction is then
    /// ordered for a prompt that can be sent without one.
    pub fn expect_summary(&mut self, is_coming: bool) {
        self.governor.expect_summary(is_coming);
    }

    /// Reports that the host prepares another call, and so awaits no reply to the last prompt.
    ///
    /// Returns the request to plan for. A model with a smaller window than one that has failed in this
    /// turn is a fallback, so that a passing fault does not cost the usual model its history.
    pub fn on_prepare(&mut self, request: &Request) -> Request {
        self.take_unanswered();
        self.retry_delay = Duration::ZERO;
        let model = request.model();
        let is_fallback = self.failed.as_ref().is_some_and(|failed| {
            model.window() < failed.window() && !recovery::is_same_model(model, failed)
        });
        request.clone().with_stand_in(request.is_stand_in() || is_fallback)
    }

    /// Takes the prompt that has had no good reply, and notes that its model failed.
    fn take_unanswered(&mut self) -> Option<Prompt> {
        let sent = self.sent.take()?;
        let failed = self.failed.take().into_iter().chain([sent.model().clone()]);
        self.failed = failed.max_by_key(Model::window);
        Some(sent)
    }

    /// Reports that a prompt's record is stored, and returns the prompt for the host to send.
    pub fn hand_out(&mut self, cache: &mut PromptCache, built: BuiltPrompt) -> Prompt {
        (cache.fingerprint, cache.has_unrecorded_requests) = (Some(built.fingerprint), false);
        self.sent.insert(built.prompt).clone()
    }

    /// Returns a message as it is to be stored. A reply to the last prompt gets the stamp by which
    /// later prompts know whether its reasoning still holds.
    pub fn stamp(&self, message: Message) -> Message {
        match self.sent.as_ref().and_then(|prompt| prompt.digest) {
            Some(digest) if message.role() == Role::Assistant && !message.is_mirror() => {
                digest.stamp(&message)
            }
            _ => message,
        }
    }

    /// Reports a stored message. A model's reply completes the last call, and a good one lets every
    /// remedy be used afresh.
    pub fn on_reply(&mut self, message: &Message) {
        if message.role() != Role::Assistant || message.is_mirror() {
            return;
        }
        self.outcome = match message.stop_reason() {
            Some(StopReason::Error) => TurnOutcome::Failed,
            Some(StopReason::Aborted) => TurnOutcome::Aborted,
            _ => TurnOutcome::Succeeded,
        };
        if self.outcome == TurnOutcome::Succeeded {
            self.last_usage = message.usage().filter(|usage| usage.total() > 0);
            (self.retries, self.sent) = (Vec::new(), None);
            self.governor.call_succeeded();
        }
    }

    /// Reports whether an ordered compaction changed the history, or why it failed. Returns whether
    /// the turn can go on.
    #[must_use = "when it is false, the compaction's error is the turn's"]
    pub fn on_compaction(&mut self, result: Result<bool, &CompactionError>) -> bool {
        match result {
            Ok(true) => self.governor.compacted(),
            Ok(false) => {}
            Err(error) => return self.governor.can_go_on_after(error),
        }
        true
    }

    /// Reports that a summary has replaced some history, which outdates the provider's last count.
    pub fn on_history_replaced(&mut self) {
        self.last_usage = None;
    }

    /// Overrides the outcome, when no prompt could be prepared or the host broke the turn off.
    pub fn set_outcome(&mut self, outcome: TurnOutcome) {
        self.outcome = outcome;
    }

    /// Returns how the turn would end now. A prompt that has had no reply counts as a failure.
    pub fn outcome(&self) -> TurnOutcome {
        match self.outcome {
            TurnOutcome::Succeeded if self.sent.is_some() => TurnOutcome::Failed,
            outcome => outcome,
        }
    }

    /// Returns the provider's token count for the last good reply, unless it is outdated.
    pub fn last_usage(&self) -> Option<Usage> {
        self.last_usage
    }

    /// Gives each model retries of its own, and spares it the remedies that another's failure called
    /// for. A host that alternates two models still comes to an end, since each keeps its count.
    fn follow_model(&mut self, model: &Model) {
        let known = self.retries.iter().position(|retries| retries.is_for(model));
        if !self.retries.is_empty() && known != Some(self.retries.len() - 1) {
            self.governor.forget_attempts();
        }
        let retries = known.map_or_else(|| Retries::new(model), |known| self.retries.remove(known));
        self.retries.push(retries);
    }

    /// Asks the governor, which counts tokens, and holds the prompt to the limit in bytes too.
    fn decide(
        &mut self,
        facts: &Facts<'_>,
        load: &Load,
        size: &PromptSize,
    ) -> Result<Decision, PlanError> {
        let limit = facts.call.request().model().max_request_bytes();
        let (bytes, message_bytes) = (size.bytes(), size.message_bytes());
        if bytes <= limit {
            return self.governor.decide(load).map_err(PlanError::TooManyTokens);
        }
        let too_many_bytes = PlanError::TooManyBytes { bytes, message_bytes, limit };
        // A compaction would lose history for nothing.
        if size.overhead_bytes() >= limit {
            return Err(too_many_bytes);
        }
        self.governor.decide_oversized(load).map_err(|_| too_many_bytes)
    }
}

/// Describes a prompt to the governor.
fn load(cache: &PromptCache, facts: &Facts<'_>, size: &PromptSize, engine: EngineRole) -> Load {
    let request = facts.call.request();
    // A long transcript calls for a compaction, which a fallback model leaves to the usual one.
    let transcript_bytes = if request.is_stand_in() { 0 } else { facts.branch.log_len() };
    Load::new(facts.call.budget(), size.context())
        .with_overhead(size.overhead_tokens())
        .with_output_limit(request.max_output_tokens())
        .with_freeable_chars(size.freeable_chars())
        .with_transcript_bytes(transcript_bytes)
        .with_flush_state(facts.flush_state)
        .with_engine_estimate(cache.engine_estimate(facts.branch))
        .with_engine(engine)
}
