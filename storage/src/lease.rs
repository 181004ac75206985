//! Leases, a backend's state for one, and keep-alive signals.

use std::any::Any;
use std::fmt::Debug;
use std::sync::{Arc, Weak};

use turnkeep_session_store::{AgentId, SessionKey};

/// The exclusive right to write one conversation. Dropping it lets the next writer in.
///
/// A lease is on the key and not on a log, because a reset or a compaction changes the log.
#[derive(Debug)]
pub struct Lease {
    agent: AgentId,
    key: SessionKey,
    hold: Arc<dyn Hold>,
}

/// A backend's guard for one lease, wrapped by [`Lease::new`]. Its `Drop` frees the lease and must
/// not block.
///
/// ```
/// use std::sync::mpsc::{Sender, channel};
/// use turnkeep::storage::{Hold, Lease};
/// use turnkeep::{AgentId, SessionKey};
///
/// /// Leaves the release to a background worker, so that dropping never blocks.
/// #[derive(Debug)]
/// struct Token {
///     id: u64,
///     to_release: Sender<u64>,
/// }
///
/// impl Hold for Token {}
///
/// impl Drop for Token {
///     fn drop(&mut self) {
///         let _ = self.to_release.send(self.id);
///     }
/// }
///
/// // `Backend::lease` wraps the guard, and each write gets it back to check it.
/// let (to_release, worker) = channel();
/// let key = SessionKey::new("agent:main:main");
/// let lease = Lease::new(AgentId::default(), key, Token { id: 7, to_release });
/// assert_eq!(lease.hold::<Token>().map(|token| token.id), Some(7));
///
/// drop(lease);
/// assert_eq!(worker.try_recv(), Ok(7));
/// ```
#[doc(alias = "guard", alias = "LeaseGuard")]
pub trait Hold: Any + Debug + Send + Sync {
    /// Receives a keep-alive signal from the holder. Must not block. The default does nothing.
    fn progress(&self) {}
}

impl Lease {
    /// Creates the lease that a backend grants, around that backend's guard.
    pub fn new(agent: AgentId, key: SessionKey, hold: impl Hold) -> Self {
        Self { agent, key, hold: Arc::new(hold) }
    }

    /// Returns the agent whose logs the lease may write.
    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    /// Returns the key that is leased.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the backend's guard, or `None` if another kind of backend granted the lease.
    pub fn hold<T: Hold>(&self) -> Option<&T> {
        let hold: &dyn Any = &*self.hold;
        hold.downcast_ref()
    }

    /// Sends the backend a keep-alive signal for this lease. Every write does so too.
    pub fn progress(&self) {
        self.hold.progress();
    }

    /// Returns a handle for sending keep-alive signals from another task, such as a slow tool's.
    pub fn progress_handle(&self) -> Progress {
        Progress(Arc::downgrade(&self.hold))
    }
}

/// A keep-alive handle for a lease, which does not prevent the lease from being dropped.
#[doc(alias = "keep-alive", alias = "heartbeat")]
#[derive(Clone, Debug)]
pub struct Progress(Weak<dyn Hold>);

impl Progress {
    /// Sends the backend a keep-alive signal. Does nothing once the lease has ended.
    pub fn signal(&self) {
        if let Some(hold) = self.0.upgrade() {
            hold.progress();
        }
    }
}
