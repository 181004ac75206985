//! Spawns a subagent's session from a turn.

use std::time::Duration;

use turnkeep_context::{ContextMode, EngineSession, SubagentSpawn};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{OpenInput, SessionKey};

use super::Turn;
use crate::Error;
use crate::session::LeasedSession;
use crate::sessions::open::fork::Parent;
use crate::sessions::open::{Opened, TurnKind, new_row, store_row};
use crate::sessions::shared::{new_session_id, new_uuid};
use crate::store::RowCell;

/// The options for a subagent's session, for [`Turn::spawn`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subagent {
    wants_fork: bool,
    time_to_live: Option<Duration>,
    has_light_context: bool,
}

impl Subagent {
    /// Creates the options for a subagent that starts with no history.
    pub fn isolated() -> Self {
        Self::default()
    }

    /// Creates the options for a subagent that starts with a copy of its parent's history.
    pub fn forked() -> Self {
        Self { wants_fork: true, ..Self::default() }
    }

    /// Sets the subagent's time to live, which is passed to the engine.
    #[must_use]
    pub fn with_ttl(self, time_to_live: Duration) -> Self {
        Self { time_to_live: Some(time_to_live), ..self }
    }

    /// Sets whether an isolated subagent starts without the engine's preparation.
    #[must_use]
    pub fn with_light_context(self, has_light_context: bool) -> Self {
        Self { has_light_context, ..self }
    }
}

impl Turn {
    /// Creates a subagent's session under a new key, and returns its first turn.
    ///
    /// Its later turns use [`Sessions::begin_key`](crate::Sessions::begin_key), and
    /// [`Sessions::end_subagent`](crate::Sessions::end_subagent) tells the engine when it is over.
    ///
    /// # Errors
    ///
    /// [`Error::Engine`] if the engine cannot prepare the subagent, and [`Error::Transcript`] if
    /// the history cannot be forked. [`Error::Storage`] if the backend fails. Retry, or go on
    /// without the subagent.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Subagent;
    ///
    /// let child = turn.spawn(Subagent::forked()).await?;
    /// assert!(child.key().is_subagent());
    /// assert_eq!(child.branch().items()[1].message().text(), "Oslo.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn spawn(&mut self, subagent: Subagent) -> Result<Turn, Error> {
        self.session.reconcile().await?;
        self.session.complete_move().await?;
        let shared = self.session.shared().clone();
        let agent = self.session.lease().agent().clone();
        let (key, session_id) = (SessionKey::subagent(&agent, &new_uuid()), new_session_id());
        let parent = match subagent.wants_fork {
            true => Parent::of(self.session.log().clone()).await?,
            false => None,
        };

        let now = shared.now();
        let (mode, name) = match parent {
            Some(_) => (ContextMode::Fork, session_id.fork_name(now)),
            None => (ContextMode::Isolated, session_id.transcript_name(None)),
        };
        let child = EngineSession::new(session_id.as_str())
            .with_key(key.as_str())
            .with_agent_id(agent.as_str())
            .with_file(shared.backend().layout(&agent).session_file(&name));
        let spawn = SubagentSpawn::new(self.session.as_engine_session(), child, mode)
            .with_light_context(subagent.has_light_context);
        let spawn = subagent.time_to_live.into_iter().fold(spawn, SubagentSpawn::with_ttl);
        let prepared = shared.engines.prepare_spawn(&spawn).await?;

        let opening =
            OpenInput::new(&key, None, session_id, now).open_subagent(self.key(), Some(self.row()));
        let child = async {
            let lease = shared.lease(&agent, &key).await?;
            let mut row = RowCell::read(&shared.storage, &agent, &key).await?;
            let mut first_row = new_row(&shared, &lease, &opening);
            first_row.set_flag(RowFlag::TurnUnfinished, true);
            if let Some(parent) = &parent {
                parent.fork_into(&shared, &lease, &mut first_row, now).await?;
            }
            store_row(&shared, &lease, &mut row, first_row).await?;
            let session = LeasedSession::resume(&shared, lease, row).await?;
            Turn::start(session, Opened { opening, setbacks: Vec::new() }, TurnKind::Background)
                .await
        };
        let child = child.await;
        if child.is_err() {
            prepared.roll_back().await;
        }
        child
    }
}
