//! The inputs of the planner: the model call that is being prepared, and the session as it is now.

use std::time::SystemTime;

use turnkeep_compaction::{Budget, CompactionSettings, Error, FlushState};
use turnkeep_providers::Model;
use turnkeep_providers::internal::ServerCompaction;
use turnkeep_pruning::{Estimator, PruningSettings};
use turnkeep_transcript::Branch;

use super::StatedLimits;
use crate::prompt::Request;

/// A host's request, with the token budget and the estimator that follow from its model.
#[derive(Clone, Debug)]
pub struct ModelCall {
    /// The model as the host described it, before any limit that its provider has stated.
    pub(super) described: Model,
    request: Request,
    budget: Budget,
    estimator: Estimator,
}

impl ModelCall {
    /// Creates a call, lowering the model's limits to any that its provider has stated. With no
    /// `estimator`, the model's name selects one.
    ///
    /// # Errors
    ///
    /// Fails if the model's window is too small to compact in.
    pub fn new(
        request: &Request,
        limits: &StatedLimits,
        settings: &CompactionSettings,
        estimator: Option<&Estimator>,
    ) -> Result<Self, Error> {
        let (described, mut request) = (request.model().clone(), limits.apply(request));
        let budget = Budget::new(request.model().window(), settings)?;
        // The provider goes first, so that our own compaction is only the backstop.
        request.server_compaction =
            ServerCompaction::new(request.model(), budget.ahead_threshold())
                .filter(|_| settings.server_side() && !request.is_stand_in());
        Ok(Self {
            budget,
            estimator: estimator.cloned().unwrap_or_else(|| Estimator::for_model(described.id())),
            described,
            request,
        })
    }

    /// Returns the request, held to the limits that its provider has stated.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Returns whether summaries are written ahead for this call. None is for a fallback model, or
    /// for one whose provider compacts.
    pub fn summarizes_ahead(&self) -> bool {
        !self.request.is_stand_in() && self.request.server_compaction.is_none()
    }

    /// Returns the token budget of the model's window.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Returns the estimator that counts this model's tokens.
    pub fn estimator(&self) -> &Estimator {
        &self.estimator
    }
}

/// A session at one moment, as the planner and the [`PromptCache`](super::PromptCache) see it.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The live part of the transcript.
    pub branch: &'a Branch,
    /// The model call that is being prepared, or was prepared last.
    pub call: &'a ModelCall,
    /// The pruning settings in force.
    pub pruning: &'a PruningSettings,
    /// The row's record of the last memory flush.
    pub flush_state: FlushState,
    /// The current time.
    pub now: SystemTime,
}
