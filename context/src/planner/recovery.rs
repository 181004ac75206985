//! Recovery from a failed model call: the remedy, the retry limits, and the limits that were learnt.

use std::collections::VecDeque;

use turnkeep_compaction::{Budget, CompactionSettings};
use turnkeep_providers::{Diagnosis, Model};

use super::{ModelCall, Planner, PromptCache};
use crate::engine::TurnOutcome;
use crate::prompt::{CutRecord, Prompt, Reduction, Request};

const MAX_TRANSIENT_RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 10;
const MAX_REMEMBERED_MODELS: usize = 256;

/// The next step after a failed model call.
#[derive(Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Prepare the call again.
    Retry,
    /// Append this record of cuts to the transcript, and prepare the call again.
    RecordAndRetry(CutRecord),
    /// Return the provider's error, because no remedy or no retry is left.
    GiveUp,
}

impl Planner {
    /// Reports that the last prompt failed. Returns the diagnosis in the light of that prompt, and
    /// the next step, or `None` if no prompt awaits a reply.
    pub fn on_failure(
        &mut self,
        cache: &mut PromptCache,
        diagnosis: Diagnosis,
    ) -> Option<(Diagnosis, Recovery)> {
        let sent = self.sent.take()?;
        self.outcome = TurnOutcome::Failed;
        let diagnosis = if sent.has_images() { diagnosis.given_images() } else { diagnosis };
        let recovery = match self.retries.allow(&diagnosis) {
            true => self.choose_remedy(cache, diagnosis, &sent),
            false => Recovery::GiveUp,
        };
        self.has_given_up |= recovery == Recovery::GiveUp;
        Some((diagnosis, recovery))
    }

    /// Returns the remedy for a failure. Images that this model was not sent are not to blame.
    fn choose_remedy(
        &mut self,
        cache: &mut PromptCache,
        diagnosis: Diagnosis,
        sent: &Prompt,
    ) -> Recovery {
        let mut reduce = |reduction| cache.reduce(reduction).map(Recovery::RecordAndRetry);
        let remedy = match diagnosis {
            Diagnosis::Overflow(overflow) => Some(self.retry_smaller(overflow.observed_tokens())),
            Diagnosis::TooManyBytes { limit } => {
                let reduction = Reduction::for_refused_bytes(sent.report().size().bytes(), limit);
                let without_images = if sent.has_images() { reduce(reduction) } else { None };
                without_images.or_else(|| Some(self.retry_smaller(None)))
            }
            Diagnosis::RefusedImage if sent.has_images() => reduce(Reduction::RefusedImage),
            Diagnosis::RefusedHistory => reduce(Reduction::RefusedHistory),
            Diagnosis::Timeout => {
                let may_retry =
                    self.governor.timed_out() || self.retries.allow(&Diagnosis::Transient);
                may_retry.then_some(Recovery::Retry)
            }
            Diagnosis::Transient => Some(Recovery::Retry),
            _ => None,
        };
        remedy.unwrap_or(Recovery::GiveUp)
    }

    /// Makes the governor's next decision a truncation or a compaction.
    fn retry_smaller(&mut self, observed_tokens: Option<u64>) -> Recovery {
        self.governor.overflowed(observed_tokens);
        Recovery::Retry
    }
}

/// The retry counters, which count the failures since the last good reply. Compaction has
/// tighter bounds of its own.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Retries {
    all: u32,
    transient: u32,
}

impl Retries {
    /// Counts a failure, and returns whether the call may be retried.
    fn allow(&mut self, diagnosis: &Diagnosis) -> bool {
        self.all = self.all.saturating_add(1);
        let is_curable = match diagnosis {
            Diagnosis::Permanent => false,
            Diagnosis::Transient => {
                self.transient = self.transient.saturating_add(1);
                self.transient <= MAX_TRANSIENT_RETRIES
            }
            _ => true,
        };
        is_curable && self.all <= MAX_RETRIES
    }
}

/// The limits that providers have stated in their errors, where they are below a model's own.
#[derive(Clone, Debug, Default)]
pub struct StatedLimits(VecDeque<Stated>);

/// One model as the host described it, and with the limits that its provider stated.
#[derive(Clone, Debug)]
struct Stated {
    /// As the host described it, so that a host that changes its description is believed again.
    described: Model,
    actual: Model,
}

impl StatedLimits {
    /// Adopts the limit that the failure of a call states, if it states one.
    pub fn learn(&mut self, call: &ModelCall, diagnosis: &Diagnosis) {
        let model = &call.described;
        let known = self.actual(model).unwrap_or(model).clone();
        // A window that nothing can fit is more likely a misread number than the truth.
        let is_usable = |window| Budget::new(window, &CompactionSettings::default()).is_ok();
        // A limit in bytes holds whether or not this request had images to blame.
        let actual = match diagnosis.given_images() {
            Diagnosis::Overflow(overflow) => match overflow.limit() {
                Some(limit) if limit < known.window() && is_usable(limit) => {
                    known.with_window(limit)
                }
                _ => return,
            },
            Diagnosis::TooManyBytes { limit: Some(limit) } if limit < known.max_request_bytes() => {
                known.with_max_request_bytes(limit)
            }
            _ => return,
        };
        self.0.retain(|stated| stated.described != *model);
        self.0.truncate(MAX_REMEMBERED_MODELS - 1);
        self.0.push_front(Stated { described: model.clone(), actual });
    }

    /// Returns the request, held to the limits that are known for its model.
    pub(super) fn apply(&self, request: &Request) -> Request {
        match self.actual(request.model()) {
            Some(actual) => request.clone().with_model(actual.clone()),
            None => request.clone(),
        }
    }

    fn actual(&self, model: &Model) -> Option<&Model> {
        self.0.iter().find(|stated| stated.described == *model).map(|stated| &stated.actual)
    }
}
