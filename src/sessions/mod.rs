//! The handle that a host keeps.

mod builder;
mod checkpoints;
mod erase;
pub(crate) mod maintenance;
pub(crate) mod open;
mod repair;
mod rows;
pub(crate) mod shared;
mod status;

use std::fmt;
use std::sync::Arc;

use turnkeep_context::{Engines, Request, SubagentEnd, Tool};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{AgentId, Inbound, Route, SessionId, SessionKey, Start};
use turnkeep_storage::Lease;

use crate::session::LeasedSession;
use crate::sessions::open::{Opened, TurnKind, cron, routing};
use crate::sessions::shared::Shared;
use crate::store::RowCell;
use crate::{CompactionReport, Config, Error, Turn};

pub use builder::SessionsBuilder;
pub use status::Status;

/// All the conversations in one backend. Clones share everything, so make one and hand it round.
///
/// [`begin`](Self::begin) starts a turn, and [`reader`](Self::reader) looks at a conversation
/// without waiting for one. Turns on one key run in the order in which they were begun.
#[derive(Clone)]
pub struct Sessions {
    shared: Arc<Shared>,
    default_agent: AgentId,
}

impl Sessions {
    /// Routes a message to its conversation, waits for that to be free, resets it if it has
    /// expired or the message asks for that, and resumes it. The message is not appended yet.
    pub async fn begin(&self, inbound: &Inbound) -> Result<Turn, Error> {
        let inbound = &self.addressed(inbound);
        self.start(&self.config().session().route(inbound), TurnKind::Message(inbound)).await
    }

    /// Begins a turn of background work, such as a subagent's, a hook's or a cron job's. It
    /// creates the session if need be, and neither resets it nor keeps it from expiring.
    pub async fn begin_key(&self, key: &SessionKey) -> Result<Turn, Error> {
        self.start(&self.route_key(key), TurnKind::Background).await
    }

    /// Begins one run of a cron job in a fresh session, which keeps only the job's preferences.
    pub async fn begin_cron_run(&self, agent: &AgentId, job: &str) -> Result<Turn, Error> {
        let route = self.route_key(&SessionKey::cron(agent, job));
        let turn = self.start(&route, TurnKind::CronRun).await?;
        cron::list_run(&self.shared, turn.agent(), turn.key(), turn.session_id(), turn.row())
            .await?;
        Ok(turn)
    }

    /// Ends the key's session as `/new` does, archives its transcript, and gives the new one's id.
    pub async fn reset(&self, key: &SessionKey) -> Result<SessionId, Error> {
        let route = self.route_key(key);
        let (lease, mut row) = routing::lease(&self.shared, &route).await?;
        let Opened { opening, setbacks } =
            open::open(&self.shared, &lease, &mut row, &route, TurnKind::Reset).await?;
        for error in setbacks {
            tracing::warn!(%key, %error, "the archiving of a session is left to its key's next turn");
        }
        self.shared.backend().release(lease).await?;
        Ok(opening.session_id().clone())
    }

    /// [`Turn::compact`] for a session with no turn under way. A host that uses
    /// `postCompactionSections` compacts in a turn instead, where it can give their text.
    pub async fn compact(
        &self,
        key: &SessionKey,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<Option<CompactionReport>, Error> {
        let mut turn = self.start(&self.route_key(key), TurnKind::Compaction).await?;
        let report = turn.compact(request, focus).await?;
        turn.release().await.map(|()| report)
    }

    /// Where context engines are registered, selected, asked for their health, and shut down.
    pub fn engines(&self) -> &Engines {
        &self.shared.engines
    }

    /// The tools that the active engine offers the model. Add them to the request, and hand their
    /// calls to [`Turn::run_engine_tool`].
    pub fn engine_tools(&self) -> Vec<Tool> {
        self.shared.engines.tools()
    }

    /// Tells the engine that a child of [`Turn::spawn`] is over. Its session stays until it is
    /// erased or expires, which the engine is told of without this.
    pub async fn end_subagent(&self, key: &SessionKey, reason: SubagentEnd) -> Result<(), Error> {
        Ok(self.shared.engines.end_subagent(key.as_str(), reason).await?)
    }

    /// The configuration in force.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// A handle on the same sessions for which a message or a key that names no agent, such as
    /// `global`, is this agent's. Otherwise it is the configured default agent's.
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

    /// Returns whose store a key is in, its form there, and its row.
    async fn look_up(&self, key: &SessionKey) -> Result<RowCell, Error> {
        routing::follow(&self.shared, &self.route_key(key)).await
    }

    async fn lease(&self, key: &SessionKey) -> Result<(Lease, RowCell), Error> {
        routing::lease(&self.shared, &self.route_key(key)).await
    }

    async fn start(&self, route: &Route<'_>, kind: TurnKind<'_>) -> Result<Turn, Error> {
        let (lease, mut row) = routing::lease(&self.shared, route).await?;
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
