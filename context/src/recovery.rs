//! What is learnt from a provider's refusals, and how often a call is tried again.

use std::collections::VecDeque;

use turnkeep_compaction::{Budget, CompactionSettings};
use turnkeep_providers::{Diagnosis, Model};

use crate::prompt::Request;

const MAX_TRANSIENT_RETRIES: u32 = 2;
const MAX_RETRIES: u32 = 10;
const MAX_REMEMBERED_MODELS: usize = 256;

/// Counts the failures since the last good reply. Compaction has tighter bounds of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    all: u32,
    transient: u32,
}

impl Retries {
    /// Counts a failure, and says whether the call may be made again.
    pub fn allow(&mut self, diagnosis: &Diagnosis) -> bool {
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

#[derive(Clone, Debug)]
struct Stated {
    /// As the host described it, so that a host that changes its description is believed again.
    described: Model,
    actual: Model,
}

impl StatedLimits {
    /// Adopts the limit that a failure of a call to `model` states, if it states one.
    pub fn learn(&mut self, model: &Model, diagnosis: &Diagnosis) {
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

    /// The request, held to the limits that are known for its model.
    pub fn apply(&self, request: &Request) -> Request {
        match self.actual(request.model()) {
            Some(actual) => request.clone().with_model(actual.clone()),
            None => request.clone(),
        }
    }

    fn actual(&self, model: &Model) -> Option<&Model> {
        self.0.iter().find(|stated| stated.described == *model).map(|stated| &stated.actual)
    }
}
