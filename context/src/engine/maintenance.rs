//! Engine maintenance that is deferred until after a turn.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{AbortHandle, Abortable};

use super::calls::SessionCall;
use super::error::EngineError;
use super::host::{EngineHost, Maintained};
use super::instance::{Instance, SessionState};
use super::registry::ignore_quarantined;
use super::session::EngineSession;
use super::supervisor::Engines;

/// Maintenance that an engine wants done after the reply has gone out.
///
/// If it has not run by the session's next turn, that turn does the work first. So it is safe to
/// run it late, or never.
#[must_use = "run it in the background, or the session's next turn will wait for the work"]
pub struct BackgroundMaintenance {
    pub(super) engines: Engines,
    pub(super) instance: Arc<Instance>,
    pub(super) state: Arc<SessionState>,
    pub(super) session: EngineSession,
}

impl BackgroundMaintenance {
    /// Returns the session whose lease the host must hold for [`run`](Self::run).
    pub fn session(&self) -> &EngineSession {
        &self.session
    }

    /// Waits for any run in progress, then does whatever maintenance is still owed. Returns `None`
    /// if there was none, or if a shutdown or a quarantine ended it.
    pub async fn run(self, host: &mut dyn EngineHost) -> Result<Option<Maintained>, EngineError> {
        let Self { engines, instance, state, session } = &self;
        let _one_at_a_time = state.maintaining.lock().await;
        let (cancel, cancellation) = AbortHandle::new_pair();
        // Stored before the check, so that a shutdown either is seen here or sees the handle.
        *state.cancel_maintenance.lock() = Some(cancel);
        if instance.is_stopped() || !state.is_maintenance_owed.swap(false, Ordering::SeqCst) {
            return Ok(None);
        }
        let call = SessionCall { session, host };
        let work = engines.call(instance, "maintain", |engine| engine.maintain(call));
        Abortable::new(work, cancellation).await.map_or(Ok(None), ignore_quarantined)
    }
}

impl fmt::Debug for BackgroundMaintenance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("BackgroundMaintenance");
        fields.field("session", &self.session.id()).finish_non_exhaustive()
    }
}
