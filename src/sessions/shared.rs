//! The state that all clones of a `Sessions` share with their turns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use turnkeep_compaction::{CompactionHook, CompactionProvider, Notice, Summarizer};
use turnkeep_context::internal::{ModelCall, PromptBuilder, StatedLimits};
use turnkeep_context::{Engines, Request};
use turnkeep_providers::{Classifier, ImageResizer};
use turnkeep_pruning::Estimator;
use turnkeep_session_store::internal::{MaintenanceSchedule, RowSignal};
use turnkeep_session_store::{AgentId, Row, SessionId, SessionKey, StoreFolder, Zone};
use turnkeep_storage::{Backend, Lease, LeaseRequest};
use turnkeep_transcript::Header;
use uuid::Uuid;

use crate::Error;
use crate::cache::Cache;
use crate::clock::{Clock, local_date};
use crate::config::Config;
use crate::session::CachedSession;
use crate::store::{LogId, Storage};
use crate::summaries::BackgroundHabit;
use crate::summaries::ahead::Runs;

/// The host's callback for compaction notices.
pub(crate) type NoticeListener = dyn Fn(&SessionKey, Notice) + Send + Sync;

/// The host's implementations of the extension points, apart from the backend.
#[derive(Default)]
pub(crate) struct Plugins {
    pub(crate) summarizer: Option<Arc<dyn Summarizer>>,
    pub(crate) compaction_providers: Vec<(String, Arc<dyn CompactionProvider>)>,
    pub(crate) compaction_hook: Option<Arc<dyn CompactionHook>>,
    pub(crate) estimator: Option<Estimator>,
    pub(crate) classifier: Classifier,
    pub(crate) image_resizer: Option<Arc<dyn ImageResizer>>,
    pub(crate) notice_listener: Option<Box<NoticeListener>>,
}

/// The backend, settings and caches that all clones of a `Sessions` share with their turns.
pub(crate) struct Shared {
    pub(crate) storage: Arc<Storage>,
    pub(crate) config: Config,
    pub(crate) plugins: Plugins,
    pub(crate) engines: Engines,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) zone: Box<dyn Zone + Send + Sync>,
    /// The working directory that new transcripts name in their header.
    pub(crate) workspace: String,
    pub(crate) sessions: Cache<LogId, CachedSession>,
    /// The name under which this `Sessions` raises signals in rows.
    pub(crate) process: String,
    pub(crate) summaries_ahead: Runs,
    pub(crate) background_habit: Arc<BackgroundHabit>,
    pub(crate) schedules: Mutex<HashMap<AgentId, MaintenanceSchedule>>,
    pub(crate) spared_keys: Mutex<HashSet<SessionKey>>,
}

impl Shared {
    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.storage.backend
    }

    pub(crate) fn prompt_builder(&self) -> PromptBuilder {
        self.plugins
            .image_resizer
            .iter()
            .cloned()
            .fold(PromptBuilder::default(), PromptBuilder::with_resizer)
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub(crate) fn today(&self) -> String {
        local_date(self.now(), &*self.zone)
    }

    pub(crate) async fn lease(
        &self,
        agent: &AgentId,
        key: &SessionKey,
    ) -> Result<Lease, turnkeep_storage::Error> {
        self.backend().lease(LeaseRequest::new(agent, key, self.config.lock())).await
    }

    pub(crate) fn note_row_added(&self, agent: &AgentId, key: &SessionKey, row: &Row) {
        let settings = self.config.maintenance();
        self.schedules.lock().entry(agent.clone()).or_default().row_added(settings, key, row);
    }

    /// Returns whether another replica is writing the summary of this row's session.
    pub(crate) fn is_summarized_elsewhere(&self, row: &Row) -> bool {
        row.signal(RowSignal::Summarizing, self.now())
            .is_some_and(|process| process != self.process)
    }

    pub(crate) fn folder(&self, agent: &AgentId) -> StoreFolder {
        StoreFolder::of_store(self.backend().layout(agent).store_path())
    }

    /// Returns the header for a transcript that this key and row begin at `now`.
    pub(crate) fn header(
        &self,
        key: &SessionKey,
        row: &Row,
        session: &SessionId,
        now: SystemTime,
    ) -> Header {
        let header =
            Header::new(session.as_str(), &self.workspace, now).with_session_key(key.as_str());
        key.parent(row).iter().map(SessionKey::as_str).fold(header, Header::with_parent_key)
    }

    pub(crate) fn model_call(
        &self,
        request: &Request,
        limits: &StatedLimits,
    ) -> Result<ModelCall, Error> {
        let (settings, estimator) = (self.config.compaction(), self.plugins.estimator.as_ref());
        Ok(ModelCall::new(request, limits, settings, estimator)?)
    }
}

pub(crate) fn new_uuid() -> String {
    Uuid::new_v4().to_string()
}

pub(crate) fn new_session_id() -> SessionId {
    SessionId::parse(&new_uuid()).expect("a UUID is a valid session id")
}
