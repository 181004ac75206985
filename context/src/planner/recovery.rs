//! Recovery from a failed model call: the remedy, the retry limits, and the limits that were learnt.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use turnkeep_compaction::{Budget, CompactionSettings};
use turnkeep_providers::{Diagnosis, Failure, Model};

use super::{ModelCall, Planner, PromptCache};
use crate::engine::TurnOutcome;
use crate::prompt::{CutRecord, Miscount, Prompt, Reduction, Request};

const MAX_TRANSIENT_RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 10;
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The turn holds its session while it waits, so a provider that asks for longer is given up on.
const MAX_RETRY_DELAY: Duration = Duration::from_mins(1);
const MAX_REMEMBERED_MODELS: usize = 8;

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
        (failure, diagnosis): (&Failure, Diagnosis),
        now: SystemTime,
    ) -> Option<(Diagnosis, Recovery)> {
        let sent = self.take_unanswered()?;
        self.outcome = TurnOutcome::Failed;
        let diagnosis = if sent.has_images() { diagnosis.given_images() } else { diagnosis };
        let recovery = match self.retries.last_mut()?.allow_any() {
            true => self.choose_remedy(cache, diagnosis, &sent),
            false => Recovery::GiveUp,
        };
        if matches!(diagnosis, Diagnosis::Transient | Diagnosis::Timeout) {
            self.retry_delay =
                failure.retry_after(now).unwrap_or(self.retries.last()?.backoff(now));
        }
        Some((
            diagnosis,
            if self.retry_delay > MAX_RETRY_DELAY { Recovery::GiveUp } else { recovery },
        ))
    }

    /// Returns how long to wait after the last failure, before the call is prepared again.
    pub fn retry_delay(&self) -> Duration {
        self.retry_delay
    }

    /// Returns the remedy for a failure. Images that this model was not sent are not to blame.
    fn choose_remedy(
        &mut self,
        cache: &mut PromptCache,
        diagnosis: Diagnosis,
        sent: &Prompt,
    ) -> Recovery {
        // One timeout is more likely the network's fault than the prompt's.
        let has_timed_out_before = diagnosis == Diagnosis::Timeout
            && self
                .retries
                .last_mut()
                .is_some_and(|model| std::mem::replace(&mut model.has_timed_out, true));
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
            Diagnosis::Timeout if has_timed_out_before && self.governor.timed_out() => {
                Some(Recovery::Retry)
            }
            Diagnosis::Timeout | Diagnosis::Transient => self
                .retries
                .last_mut()
                .is_some_and(Retries::allow_transient)
                .then_some(Recovery::Retry),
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

/// Returns whether two descriptions are of one model, whatever limits they give it.
pub(super) fn is_same_model(one: &Model, other: &Model) -> bool {
    (one.api(), one.provider(), one.id()) == (other.api(), other.provider(), other.id())
}

/// One model's failures since the last good reply. Compaction has tighter bounds of its own.
#[derive(Clone, Debug)]
pub(super) struct Retries {
    model: Model,
    all: u32,
    transient: u32,
    has_timed_out: bool,
}

impl Retries {
    pub(super) fn new(model: &Model) -> Self {
        Self { model: model.clone(), all: 0, transient: 0, has_timed_out: false }
    }

    pub(super) fn is_for(&self, model: &Model) -> bool {
        is_same_model(&self.model, model)
    }

    /// Counts a failure, and returns whether the model may be tried again.
    fn allow_any(&mut self) -> bool {
        self.all = self.all.saturating_add(1);
        self.all <= MAX_RETRIES
    }

    /// Counts a failure that only time can cure, and returns whether the call may be repeated.
    fn allow_transient(&mut self) -> bool {
        self.transient += 1;
        self.transient <= MAX_TRANSIENT_RETRIES
    }

    /// Returns a delay that doubles with each failure. Up to a quarter more, drawn from the clock, keeps
    /// the sessions that one outage hit from coming back together.
    fn backoff(&self, now: SystemTime) -> Duration {
        let delay =
            FIRST_RETRY_DELAY * (1 << self.transient.saturating_sub(1).min(MAX_TRANSIENT_RETRIES));
        let micros = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().subsec_micros();
        delay + delay * (micros % 250) / 1000
    }
}

/// The limits that providers have stated to one session, where they are below a model's own.
///
/// They bind no other session, since a limit may be that of one tenant's account or one server.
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
        // A limit in bytes holds whether or not this request had images to blame.
        match diagnosis.given_images() {
            Diagnosis::Overflow(overflow) => _ = self.lower_window(call, overflow.limit()),
            Diagnosis::TooManyBytes { limit: Some(limit) }
                if limit < self.known(call).max_request_bytes() =>
            {
                self.remember(call, self.known(call).clone().with_max_request_bytes(limit));
            }
            _ => {}
        }
    }

    /// Adopts the window to which a server has been cutting prompts, and returns whether that is news.
    pub fn learn_from_cut(&mut self, call: &ModelCall, miscount: Miscount) -> bool {
        self.lower_window(call, miscount.server_window)
    }

    fn lower_window(&mut self, call: &ModelCall, limit: Option<u64>) -> bool {
        // A window that nothing can fit is more likely a misread number than the truth.
        let is_usable = |window| Budget::new(window, &CompactionSettings::default()).is_ok();
        let known = self.known(call).clone();
        let lower = limit.filter(|&limit| limit < known.window() && is_usable(limit));
        lower.map(|limit| self.remember(call, known.with_window(limit))).is_some()
    }

    fn known<'a>(&'a self, call: &'a ModelCall) -> &'a Model {
        self.actual(&call.described).unwrap_or(&call.described)
    }

    fn remember(&mut self, call: &ModelCall, actual: Model) {
        self.0.retain(|stated| stated.described != call.described);
        self.0.truncate(MAX_REMEMBERED_MODELS - 1);
        self.0.push_front(Stated { described: call.described.clone(), actual });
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
