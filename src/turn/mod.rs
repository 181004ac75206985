//! One turn of a conversation, from the lease to its release.

mod ahead;
mod append;
mod background;
mod compact;
mod finish;
mod flush;
mod navigation;
mod prepare;
mod report;
mod state;
mod subagent;

use std::fmt;
use std::sync::Arc;

use turnkeep_compaction::Governor;
use turnkeep_context::internal::{EngineTurn, Planner};
use turnkeep_context::{Assembly, RuntimeSettings};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{AgentId, OpenDecision, Row, SessionId, SessionKey, Start};
use turnkeep_storage::Progress;
use turnkeep_transcript::Branch;

use crate::session::{EngineView, LeasedSession};
use crate::sessions::open::{Opened, TurnKind};
use crate::summaries::ahead::Running;
use crate::{CompactionReport, Error, Reader};

pub use background::Background;
pub use flush::Flush;
pub use prepare::Step;
pub use report::TurnReport;
pub(crate) use state::TurnState;
pub use subagent::Subagent;

/// One exchange with the model, which holds the lease on its session.
///
/// [`append`](Self::append) what was said, [`prepare`](Self::prepare) before every model call,
/// [`recover`](Self::recover) when one fails, and [`finish`](Self::finish) at the end.
///
/// Dropping a turn, or any of its futures, frees the session and leaves storage valid. What was
/// appended stays; only the work of `finish` is left undone.
///
/// In the examples, `turn` has just been begun for `inbound`. The other variables are those of the
/// examples of [`Sessions`](crate::Sessions).
pub struct Turn {
    session: LeasedSession,
    opening: OpenDecision,
    engine: EngineTurn,
    planner: Planner,
    state: TurnState,
    /// The host has been handed a flush and has not reported on it.
    is_flush_out: bool,
    owes_reminder: bool,
    /// The summary that the host started during this turn. While this is held, the turn stores its result.
    summary_ahead: Option<Arc<Running>>,
}

impl Turn {
    pub(crate) async fn start(
        mut session: LeasedSession,
        Opened { opening, setbacks }: Opened,
        kind: TurnKind<'_>,
    ) -> Result<Self, Error> {
        let (shared, mut state) = (session.shared().clone(), TurnState::default());
        setbacks.into_iter().for_each(|error| state.note_setback(error));
        session.complete_move().await?;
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
            summary_ahead: None,
        })
    }

    /// Splits the turn into its engine and the engine's view of the session, for one engine call.
    fn engine_and_view(&mut self) -> (&mut EngineTurn, EngineView<'_>) {
        (&mut self.engine, EngineView::new(&mut self.session, &mut self.state))
    }

    fn note_setback(&mut self, error: impl Into<Error>) {
        self.state.note_setback(error.into());
    }

    /// Returns the conversation's key.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::AgentId;
    ///
    /// assert_eq!(turn.key(), &sessions.route(&inbound).await?);
    /// assert_eq!(turn.key().agent(), Some(AgentId::new("main")));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn key(&self) -> &SessionKey {
        self.session.key()
    }

    pub(crate) fn agent(&self) -> &AgentId {
        self.session.lease().agent()
    }

    /// Returns the id of the current session. A compaction that moves to a successor changes it.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::SessionId;
    ///
    /// let before: SessionId = turn.session_id().clone();
    /// turn.finish().await?;
    /// assert_eq!(sessions.begin(&inbound).await?.session_id(), &before);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn session_id(&self) -> &SessionId {
        self.session.session_id()
    }

    /// Returns whether the session is new, continued or reset in this turn, with a reset's reason.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Start;
    ///
    /// assert_eq!(turn.started(), Start::Continued);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn started(&self) -> Start {
        self.opening.started()
    }

    /// Returns the rest of a message that was a reset trigger such as `/new`, and otherwise `None`.
    ///
    /// Append that in place of the whole message, or if it is empty, finish the turn.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// let inbound = Inbound::direct("telegram", "5550101").with_authorized(true);
    /// let turn = sessions.begin(&inbound.with_text("/new Where is Bergen?")).await?;
    /// assert_eq!(turn.text_after_trigger(), Some("Where is Bergen?"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn text_after_trigger(&self) -> Option<&str> {
        self.opening.text_after_trigger()
    }

    /// Returns whether the host should drop the system events that it has queued for this key.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// let inbound = Inbound::direct("telegram", "5550101").with_authorized(true);
    /// let turn = sessions.begin(&inbound.with_text("/new")).await?;
    /// assert!(turn.discards_system_events());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn discards_system_events(&self) -> bool {
        self.opening.discards_system_events()
    }

    /// Returns the session's row: its preferences, counters and delivery address.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Row;
    ///
    /// let row: &Row = turn.row();
    /// assert_eq!(row.session_id().as_ref(), Some(turn.session_id()));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn row(&self) -> &Row {
        self.session.row()
    }

    /// Returns the live branch, from the last compaction's first kept entry on, with any damage in
    /// it.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Role;
    ///
    /// let roles = turn.branch().items().iter().map(|item| item.message().role());
    /// assert!(roles.eq([Role::User, Role::Assistant]));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn branch(&self) -> &Branch {
        self.session.branch()
    }

    /// Returns the reports of the turn's compactions so far, in order.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::CompactionReason;
    ///
    /// turn.compact(&request, None).await?;
    /// assert_eq!(turn.compactions()[0].reason(), CompactionReason::Manual);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn compactions(&self) -> &[CompactionReport] {
        &self.state.compactions
    }

    /// Returns a read-only view of the whole session, including what compaction has summarised.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::Reader;
    ///
    /// turn.compact(&request, None).await?;
    /// let reader: Reader = turn.reader();
    /// assert!(reader.search("Oslo", 5).await?.iter().any(|hit| hit.excerpt() == "Oslo."));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn reader(&self) -> Reader {
        Reader::new(self.session.log().clone(), self.key().clone(), self.row().clone())
    }

    /// Returns a keep-alive handle, by which a long model call or tool shows that the turn is
    /// alive.
    ///
    /// Other programs may take a transcript whose writer has shown no progress for `maxHoldMs`.
    /// Every call on the turn counts as progress.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::storage::Progress;
    ///
    /// let progress: Progress = turn.progress_handle();
    /// let tool = std::thread::spawn(move || progress.signal());
    /// assert!(tool.join().is_ok());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[must_use = "the handle shows progress only when it is used"]
    pub fn progress_handle(&self) -> Progress {
        self.session.lease().progress_handle()
    }

    /// Sets the text of the workspace's `AGENTS.md`, the source of `postCompactionSections`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::{Config, Extractive, Memory, Message, Sessions};
    ///
    /// let compaction = "{ postCompactionSections: ['Red Lines'] }";
    /// let config = format!("{{ agents: {{ defaults: {{ compaction: {compaction} }} }} }}");
    /// let builder = Sessions::builder(Memory::new()).config(Config::parse(&config).unwrap());
    /// let mut turn = builder.summarizer(Extractive).build()?.begin(&inbound).await?;
    /// # for _ in 0..20 {
    /// #     turn.append(Message::user("Plan the next day.")).await?;
    /// #     turn.append(Message::assistant("Walk along the fjord. ".repeat(200))).await?;
    /// # }
    ///
    /// turn.set_workspace_instructions("## Red Lines\nNever book without asking.");
    /// let report = turn.compact(&request, None).await?.expect("a long history");
    /// assert!(report.summary().unwrap().contains("Never book without asking."));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn set_workspace_instructions(&mut self, markdown: impl Into<String>) {
        self.state.workspace_instructions = markdown.into();
    }

    /// Returns the messages that the engine chose for the last prompt, with its token estimate.
    ///
    /// For a model service that keeps its own history, its `projection` says when to resend them.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.prepare(&request).await?;
    /// assert_eq!(turn.assembly().map(|assembly| assembly.items().len()), Some(3));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn assembly(&self) -> Option<&Assembly> {
        self.session.prompts().assembly()
    }

    /// Updates the runtime settings that the engine sees, such as the reason for a fallback model.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::context::RuntimeReason;
    ///
    /// turn.update_runtime(|runtime| {
    ///     runtime.with_requested_model("gpt-5").with_fallback_reason(RuntimeReason::RateLimited)
    /// });
    /// # turn.update_runtime(|runtime| {
    /// #     assert_eq!(runtime.fallback_reason(), Some(RuntimeReason::RateLimited));
    /// #     runtime
    /// # });
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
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
