//! [`Sessions`], the handle that a host keeps, and its methods that begin turns.

mod builder;
mod checkpoints;
mod erase;
mod list;
pub(crate) mod maintenance;
pub(crate) mod open;
mod purge;
mod repair;
mod rows;
pub(crate) mod shared;
mod status;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use tracing::Span;
use turnkeep_compaction as compaction;
use turnkeep_context::{Engines, Request, SubagentEnd, Tool};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{AgentId, Inbound, Route, SessionId, SessionKey, Start};
use turnkeep_storage::Lease;

use crate::session::LeasedSession;
use crate::sessions::open::{Opened, TurnKind, cron, routing};
use crate::sessions::shared::Shared;
use crate::store::RowCell;
use crate::summaries::voiding;
use crate::{CompactionReport, Config, Error, Turn, trace};

pub use builder::SessionsBuilder;
pub use list::Listing;
pub use status::Status;

/// A handle to all the conversations in one backend. Clones share everything, so create one and
/// clone it.
///
/// [`begin`](Self::begin) starts a turn, and [`reader`](Self::reader) reads a conversation without
/// waiting for one. Turns on one key run in the order in which they were begun.
///
/// In the examples, `sessions` is in [`Memory`](crate::Memory) and reads the
/// [`ManualClock`](crate::ManualClock) `clock`. `inbound` is a direct message that routes to `key`,
/// where "What is the capital of Norway?" has been answered with "Oslo.". `request` names a model.
/// The examples that compact have a longer history.
#[derive(Clone)]
pub struct Sessions {
    shared: Arc<Shared>,
    default_agent: AgentId,
}

impl Sessions {
    /// Begins a turn for an inbound message. The message is not appended yet.
    ///
    /// It routes the message to its conversation, waits for the lease, resets the session if it has
    /// expired or the message asks for that, and resumes it.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the session stays `Busy` or the backend is `Unavailable`: retry later.
    /// [`Error::Row`] if an id is too long, [`Error::Engine`] if the engine needs what the host
    /// lacks. [`Error::Transcript`] if the transcript is unreadable: [`reset`](Self::reset) the
    /// session.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::{Inbound, Message, Start};
    ///
    /// let mut turn = sessions.begin(&Inbound::direct("telegram", "5550102")).await?;
    /// assert_eq!(turn.started(), Start::New);
    /// turn.append(Message::user("Hello")).await?;
    /// turn.finish().await?;
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn begin(&self, inbound: &Inbound) -> Result<Turn, Error> {
        let inbound = &self.addressed(inbound);
        self.start(&self.config().session().route(inbound), TurnKind::Message(inbound)).await
    }

    /// Begins a turn of background work, such as a subagent's, a hook's or a cron job's.
    ///
    /// It creates the session if there is none, and neither resets it nor keeps it from expiring.
    ///
    /// # Errors
    ///
    /// The same as [`begin`](Self::begin): [`Error::Storage`], [`Error::Row`], [`Error::Engine`]
    /// and [`Error::Transcript`]. Retry later if the session is `Busy`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::{AgentId, SessionKey};
    ///
    /// let hook = SessionKey::hook(&AgentId::default(), "deploys");
    /// let turn = sessions.begin_key(&hook).await?;
    /// assert_eq!(turn.key(), &hook);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn begin_key(&self, key: &SessionKey) -> Result<Turn, Error> {
        self.start(&self.route_key(key), TurnKind::Background).await
    }

    /// Begins one run of a cron job in a fresh session, which keeps only the job's preferences.
    ///
    /// # Errors
    ///
    /// The same as [`begin`](Self::begin): [`Error::Storage`], [`Error::Row`], [`Error::Engine`]
    /// and [`Error::Transcript`]. Retry later if the session is `Busy`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// let agent = AgentId::default();
    /// let first = sessions.begin_cron_run(&agent, "digest").await?.finish().await?;
    /// let second = sessions.begin_cron_run(&agent, "digest").await?;
    /// assert_ne!(second.session_id(), first.session_id());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn begin_cron_run(&self, agent: &AgentId, job: &str) -> Result<Turn, Error> {
        let route = self.route_key(&SessionKey::cron(agent, job));
        let turn = self.start(&route, TurnKind::CronRun).await?;
        cron::list_run(&self.shared, turn.agent(), turn.key(), turn.session_id(), turn.row())
            .await?;
        Ok(turn)
    }

    /// Resets the key's session as `/new` does, archives its transcript, and returns the new id.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the session stays `Busy` or the backend is `Unavailable`: retry later.
    /// [`Error::Row`] if the key is new and too long.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::SessionId;
    ///
    /// let id: SessionId = sessions.reset(&key).await?;
    /// let turn = sessions.begin(&inbound).await?;
    /// assert_eq!(turn.session_id(), &id);
    /// assert!(turn.branch().items().is_empty());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn reset(&self, key: &SessionKey) -> Result<SessionId, Error> {
        let route = self.route_key(key);
        let (lease, mut row) = self.lease_to_reset(&route).await?;
        let Opened { opening, setbacks } =
            open::open(&self.shared, &lease, &mut row, &route, TurnKind::Reset).await?;
        for error in setbacks {
            tracing::warn!(error.type = error.kind(), "the archiving of a session is left to its key's next turn");
        }
        self.shared.backend().release(lease).await?;
        Ok(opening.session_id().clone())
    }

    /// Compacts a session that has no turn under way, as [`Turn::compact`] does.
    ///
    /// The lease is not held while the summary is written, so turns go on meanwhile and are kept.
    /// A host that uses `postCompactionSections` compacts in a turn instead, where it can supply
    /// their text.
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] if the key has no session. [`Error::Compaction`] if no summary could be
    /// made, or a reset or another compaction came first. Otherwise as [`begin`](Self::begin).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_history)]
    /// use turnkeep::CompactionReason;
    ///
    /// let report = sessions.compact(&key, &request, None).await?.expect("a long history");
    /// assert_eq!(report.reason(), CompactionReason::Manual);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn compact(
        &self,
        key: &SessionKey,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<Option<CompactionReport>, Error> {
        let route = self.route_key(key);
        let mut turn = self.start(&route, TurnKind::Compaction).await?;
        if let Some((run, basis)) = turn.manual_summary(request, focus).await? {
            let session = turn.session_id().clone();
            turn.release().await?;
            let summarized = Box::pin(run.run()).await?;
            turn = self.start(&route, TurnKind::Compaction).await?;
            if *turn.session_id() != session {
                return Err(compaction::Error::HistoryChanged.into());
            }
            turn.supply_summary(summarized, basis);
        }
        let report = turn.compact(request, focus).await?;
        turn.release().await.map(|()| report)
    }

    /// Returns the context engine registry, to register, select, check and shut down engines.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::context::RecallEngine;
    ///
    /// sessions.engines().select(RecallEngine::ID);
    /// assert_eq!(sessions.engines().health().selected(), "recall");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn engines(&self) -> &Engines {
        &self.shared.engines
    }

    /// Returns the tools that the active engine offers the model, and under cost-aware pruning the
    /// recall tools.
    ///
    /// Add them to the request, and pass their calls to [`Turn::run_engine_tool`].
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::context::RecallEngine;
    ///
    /// sessions.engines().select(RecallEngine::ID);
    /// let request = request.with_tools(sessions.engine_tools());
    /// assert!(request.tools().iter().any(|tool| tool.name() == "recall_search"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn engine_tools(&self) -> Vec<Tool> {
        self.shared.engines.tools()
    }

    /// Notifies the engine that a subagent from [`Turn::spawn`] has ended.
    ///
    /// Its session stays until it is erased or expires, and the engine is then notified without
    /// this call.
    ///
    /// # Errors
    ///
    /// [`Error::Engine`] or [`Error::Compaction`] if the engine fails in a way that does not
    /// quarantine it. The session is unchanged, so log the error and go on.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Subagent, context::SubagentEnd};
    ///
    /// let child = turn.spawn(Subagent::isolated()).await?.finish().await?;
    /// sessions.end_subagent(child.key(), SubagentEnd::Completed).await?;
    /// assert!(sessions.row(child.key()).await?.is_some());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn end_subagent(&self, key: &SessionKey, reason: SubagentEnd) -> Result<(), Error> {
        Ok(self.shared.engines.end_subagent(key.as_str(), reason).await?)
    }

    /// Returns the configuration in force.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::session_store::DmScope;
    ///
    /// assert_eq!(sessions.config().session().dm_scope(), DmScope::PerAccountChannelPeer);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Returns a handle to the same sessions with another default agent.
    ///
    /// A message or a key that names no agent, such as `global`, belongs to the default agent.
    /// Without this call that is the configured one.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// let support = sessions.with_default_agent(AgentId::new("support"));
    /// assert_eq!(support.route(&inbound).await?.agent(), Some(AgentId::new("support")));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[must_use]
    pub fn with_default_agent(&self, default_agent: AgentId) -> Self {
        Self { shared: Arc::clone(&self.shared), default_agent }
    }

    fn addressed(&self, inbound: &Inbound) -> Inbound {
        inbound.clone().with_agent(inbound.agent().unwrap_or(&self.default_agent).clone())
    }

    fn route_key(&self, key: &SessionKey) -> Route<'_> {
        self.config().session().route_key(&self.default_agent, key)
    }

    /// Returns a key's row, with the agent whose store holds it and the key as it is stored.
    async fn look_up(&self, key: &SessionKey) -> Result<RowCell, Error> {
        routing::follow(&self.shared, &self.route_key(key)).await
    }

    /// Takes the lease for a reset, which waits for no summary.
    async fn lease_to_reset(&self, route: &Route<'_>) -> Result<(Lease, RowCell), Error> {
        let find = async { Ok(vec![routing::follow(&self.shared, route).await?]) };
        Box::pin(voiding::ending(&self.shared, find, routing::lease(&self.shared, route))).await
    }

    async fn start(&self, route: &Route<'_>, kind: TurnKind<'_>) -> Result<Turn, Error> {
        let span = trace::begin(route.agent());
        trace::traced(span.clone(), self.open_turn(route, kind, &span), trace::begun).await
    }

    async fn open_turn(
        &self,
        route: &Route<'_>,
        kind: TurnKind<'_>,
        span: &Span,
    ) -> Result<Turn, Error> {
        let asked_at = Instant::now();
        let leased = match kind {
            TurnKind::Message(inbound)
                if inbound.text_after_trigger(self.config().session()).is_some() =>
            {
                self.lease_to_reset(route).await
            }
            _ => routing::lease(&self.shared, route).await,
        };
        trace::lease_wait(span, asked_at.elapsed());
        let (lease, mut row) = leased?;
        if matches!(kind, TurnKind::Compaction) {
            row.existing()?;
        }
        // A turn that the engine refuses must not have reset the session.
        self.shared.engines.check(kind.operation())?;
        let was_finished = row.get().is_none_or(|row| !row.has_flag(RowFlag::TurnUnfinished));
        let opened = open::open(&self.shared, &lease, &mut row, route, kind).await?;
        let mut session = LeasedSession::resume(&self.shared, lease, row).await?;
        if opened.opening.started() == Start::Continued {
            let fingerprint = session.row().prompt_fingerprint();
            session.prompts_mut().follow_turn(was_finished, fingerprint);
        }
        Turn::start(session, opened, kind).await
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Sessions")
            .field("backend", &self.shared.backend())
            .finish_non_exhaustive()
    }
}
