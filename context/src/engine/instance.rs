//! One live engine, with what the supervisor remembers on its behalf.

use std::any::Any;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::AbortHandle;
use parking_lot::Mutex;

use super::contract::ContextEngine;
use super::error::EngineError;
use super::info::EngineInfo;
use super::legacy::LegacyEngine;

/// An instance remembers at least this many recent visits. A session that it has forgotten is
/// bootstrapped again, as after a restart.
pub(super) const REMEMBERED_VISITS: u64 = 1 << 14;

/// A running engine, with its description and its state for each session.
pub(super) struct Instance {
    /// The id that it is registered under.
    pub(super) id: String,
    /// Tells this registration of the id from a later one.
    pub(super) registration: u64,
    pub(super) engine: Box<dyn ContextEngine>,
    pub(super) info: EngineInfo,
    is_stopped: AtomicBool,
    sessions: Mutex<Sessions>,
}

/// The sessions that an instance has seen, each with the number of its last visit.
#[derive(Default)]
struct Sessions {
    visits: u64,
    by_id: HashMap<String, (u64, Arc<SessionState>)>,
}

/// The progress of one session's bootstrap and deferred maintenance.
#[derive(Default)]
pub(super) struct SessionState {
    pub(super) is_bootstrapped: AtomicBool,
    /// Requests for maintenance merge into this one flag.
    pub(super) is_maintenance_owed: AtomicBool,
    /// Held during deferred maintenance, so that there is one run at a time.
    pub(super) maintaining: futures_util::lock::Mutex<()>,
    pub(super) cancel_maintenance: Mutex<Option<AbortHandle>>,
}

impl Instance {
    pub(super) fn new(
        id: &str,
        registration: u64,
        engine: Box<dyn ContextEngine>,
        info: EngineInfo,
    ) -> Arc<Self> {
        let (is_stopped, sessions) = Default::default();
        Arc::new(Self { id: id.to_owned(), registration, engine, info, is_stopped, sessions })
    }

    pub(super) fn legacy() -> Arc<Self> {
        Self::new(LegacyEngine::ID, 0, Box::new(LegacyEngine), LegacyEngine.info())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// Takes the instance out of service and cancels its deferred maintenance.
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        for (_, state) in std::mem::take(&mut self.sessions.lock().by_id).into_values() {
            state.cancel_maintenance.lock().iter().for_each(AbortHandle::abort);
        }
    }

    /// Has these sessions bootstrapped again when they are next used.
    pub(super) fn unbootstrap(&self, ids: &[String]) {
        let sessions = self.sessions.lock();
        for (_, state) in ids.iter().filter_map(|id| sessions.by_id.get(id)) {
            state.is_bootstrapped.store(false, Ordering::SeqCst);
        }
    }

    /// Returns the state of a session. One that is new to the instance starts as `inherited`.
    pub(super) fn visit(&self, id: &str, inherited: Arc<SessionState>) -> Arc<SessionState> {
        let mut sessions = self.sessions.lock();
        sessions.visits += 1;
        let now = sessions.visits;
        if now.is_multiple_of(REMEMBERED_VISITS) && sessions.by_id.len() as u64 > REMEMBERED_VISITS
        {
            sessions.by_id.retain(|_, (visited, state)| {
                now - *visited <= REMEMBERED_VISITS || Arc::strong_count(state) > 1
            });
        }
        let (visited, state) = sessions.by_id.entry(id.to_owned()).or_insert((now, inherited));
        *visited = now;
        Arc::clone(state)
    }
}

/// Runs an engine's code, turning a panic into its error.
pub(super) fn contain<T>(work: impl FnOnce() -> Result<T, EngineError>) -> Result<T, EngineError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(&*panic)))
}

pub(super) fn panicked(panic: &(dyn Any + Send)) -> EngineError {
    let literal = panic.downcast_ref::<&str>().copied();
    let message = literal.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    EngineError::new(format!("panicked: {}", message.unwrap_or("no message")))
}
