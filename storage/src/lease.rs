use std::any::Any;
use std::fmt::Debug;
use std::sync::{Arc, Weak};

use turnkeep_session_store::{AgentId, SessionKey};

/// The sole right to write one conversation. Dropping it lets the next writer in.
///
/// A lease is on the key and not on a log, because a reset or a compaction changes the log.
#[derive(Debug)]
pub struct Lease {
    agent: AgentId,
    key: SessionKey,
    hold: Arc<dyn Hold>,
}

/// A backend's own state for one lease. Its `Drop` frees the lease and must not block.
pub trait Hold: Any + Debug + Send + Sync {
    /// Notes that the holder is still at work. Must not block.
    fn progress(&self) {}
}

impl Lease {
    /// The lease that a backend grants, around that backend's state.
    pub fn new(agent: AgentId, key: SessionKey, hold: impl Hold) -> Self {
        Self { agent, key, hold: Arc::new(hold) }
    }

    /// The agent whose logs the lease may write.
    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    /// The key that is leased.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The backend's state, or `None` if another kind of backend granted the lease.
    pub fn hold<T: Hold>(&self) -> Option<&T> {
        let hold: &dyn Any = &*self.hold;
        hold.downcast_ref()
    }

    /// Tells the backend that the holder is still at work. Every write does so too.
    pub fn progress(&self) {
        self.hold.progress();
    }

    /// A way to do the same from another task, such as one that runs a slow tool.
    pub fn progress_handle(&self) -> Progress {
        Progress(Arc::downgrade(&self.hold))
    }
}

/// Signals progress on a lease without keeping it alive.
#[derive(Clone, Debug)]
pub struct Progress(Weak<dyn Hold>);

impl Progress {
    /// Tells the backend that the holder is still at work. Does nothing once the lease has ended.
    pub fn signal(&self) {
        if let Some(hold) = self.0.upgrade() {
            hold.progress();
        }
    }
}
