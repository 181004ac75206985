use turnkeep_compaction::Budget;
use turnkeep_context::Request;
use turnkeep_pruning::Estimator;

use crate::Error;
use crate::sessions::shared::Shared;

/// A host's request, with what follows from its model.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// As the host gave it.
    pub(crate) described: Request,
    /// Held to the limits that the provider has stated.
    pub(crate) request: Request,
    pub(crate) budget: Budget,
    pub(crate) estimator: Estimator,
}

impl Call {
    pub(crate) fn new(shared: &Shared, described: &Request) -> Result<Self, Error> {
        let request = shared.stated_limits.read().apply(described);
        Ok(Self {
            budget: Budget::new(request.model().window(), shared.config.compaction())?,
            estimator: shared.estimator(request.model()),
            described: described.clone(),
            request,
        })
    }
}
