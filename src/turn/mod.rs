//! One turn of a conversation, from the lease to its release.

mod append;
mod compact;
mod finish;
mod flush;
mod prepare;
mod report;
mod state;
mod subagent;

use std::fmt;

use turnkeep_compaction::Governor;
use turnkeep_context::internal::{EngineTurn, Planner};
use turnkeep_context::{Assembly, RuntimeSettings};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{AgentId, OpenDecision, Row, SessionId, SessionKey, Start};
use turnkeep_storage::Progress;
use turnkeep_transcript::Branch;

use crate::session::{EngineView, LeasedSession};
use crate::sessions::open::{Opened, TurnKind};
use crate::{CompactionReport, Error, Reader};

pub use flush::Flush;
pub use prepare::Step;
pub use report::{Background, TurnReport};
pub(crate) use state::TurnState;
pub use subagent::Subagent;

/// One exchange with the model, and the sole right to write to its session meanwhile.
///
/// [`append`](Self::append) what was said, [`prepare`](Self::prepare) before every model call,
/// [`recover`](Self::recover) when one fails, and [`finish`](Self::finish) at the end.
///
/// Dropping a turn, or any of its futures, frees the session and leaves storage valid. What was
/// appended stays; only the work of `finish` is left undone.
pub struct Turn {
    session: LeasedSession,
    opening: OpenDecision,
    engine: EngineTurn,
    planner: Planner,
    state: TurnState,
    /// The host has been handed a flush and has not reported on it.
    is_flush_out: bool,
    owes_reminder: bool,
}

impl Turn {
    pub(crate) async fn start(
        mut session: LeasedSession,
        Opened { opening, setbacks }: Opened,
        kind: TurnKind<'_>,
    ) -> Result<Self, Error> {
        let (shared, mut state) = (session.shared().clone(), TurnState::default());
        setbacks.into_iter().for_each(|error| state.note_setback(session.key(), error));
        session.recover_preserved().await?;
        let described = session.as_engine_session().with_heartbeat(kind.is_heartbeat());
        let mut view = EngineView::new(&mut session, &mut state);
        let engine = shared.engines.start(kind.operation(), described, &mut view).await?;
        let governor = Governor::new(shared.config.compaction())
            .with_heartbeat(kind.is_heartbeat())
            .with_cli_backend(session.row().is_cli_session())
            .with_flushes(true);
        Ok(Self {
            owes_reminder: session.row().has_flag(RowFlag::ReminderDue),
            session,
            opening,
            engine,
            planner: Planner::new(governor),
            state,
            is_flush_out: false,
        })
    }

    /// Splits the turn into its engine and the engine's view of the session, for one engine call.
    fn engine_and_view(&mut self) -> (&mut EngineTurn, EngineView<'_>) {
        (&mut self.engine, EngineView::new(&mut self.session, &mut self.state))
    }

    fn note_setback(&mut self, error: impl Into<Error>) {
        self.state.note_setback(self.session.key(), error.into());
    }

    /// The conversation's key.
    pub fn key(&self) -> &SessionKey {
        self.session.key()
    }

    pub(crate) fn agent(&self) -> &AgentId {
        self.session.lease().agent()
    }

    /// The session under that key. A compaction that moves to a successor changes it.
    pub fn session_id(&self) -> &SessionId {
        self.session.session_id()
    }

    /// Whether the session began with this turn, and if it replaced another, why.
    pub fn started(&self) -> Start {
        self.opening.started()
    }

    /// If the message was a reset trigger such as `/new`, the rest of it. Append that in place of
    /// the whole, or if it is empty, finish the turn.
    pub fn text_after_trigger(&self) -> Option<&str> {
        self.opening.text_after_trigger()
    }

    /// Whether the host should drop the system events that it has queued for this key.
    pub fn discards_system_events(&self) -> bool {
        self.opening.discards_system_events()
    }

    /// The session's row: its preferences, counters and delivery address.
    pub fn row(&self) -> &Row {
        self.session.row()
    }

    /// The transcript from the last compaction's first kept entry on, and any damage found in it.
    pub fn branch(&self) -> &Branch {
        self.session.branch()
    }

    /// The turn's compactions so far, in order.
    pub fn compactions(&self) -> &[CompactionReport] {
        &self.state.compactions
    }

    /// A view of the whole session, with what compaction has taken out of the branch.
    pub fn reader(&self) -> Reader {
        Reader::new(self.session.log().clone(), self.row().clone())
    }

    /// A handle by which a long model call or tool shows that the turn is alive.
    ///
    /// Other programs may take a transcript whose writer has shown no progress for `maxHoldMs`.
    /// Every call on the turn counts as progress.
    #[must_use = "the handle shows progress only when it is used"]
    pub fn progress_handle(&self) -> Progress {
        self.session.lease().progress_handle()
    }

    /// Gives the text of the workspace's `AGENTS.md`, from which `postCompactionSections` are taken.
    pub fn set_workspace_instructions(&mut self, markdown: impl Into<String>) {
        self.state.workspace_instructions = markdown.into();
    }

    /// What the engine chose for the last prompt, with its own estimate, and how often a backend
    /// with a thread of its own is to be given it.
    pub fn assembly(&self) -> Option<&Assembly> {
        self.session.prompts().assembly()
    }

    /// Tells the engine more about this run, such as the model that was asked for and why another
    /// stands in.
    pub fn update_runtime(&mut self, change: impl FnOnce(RuntimeSettings) -> RuntimeSettings) {
        self.engine.update_runtime(change);
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Turn");
        fields.field("key", self.key()).field("session_id", self.session_id());
        fields.finish_non_exhaustive()
    }
}
