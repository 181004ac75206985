use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use turnkeep_context::Quarantine;
use turnkeep_session_store::{SessionId, SessionKey, Start};
use turnkeep_storage::MaintenanceReport;
use turnkeep_transcript::Damage;

use crate::{CompactionReport, Error};

/// What happened in a turn, beside its messages.
#[derive(Debug)]
pub struct TurnReport {
    pub(super) key: SessionKey,
    pub(super) session_id: SessionId,
    pub(super) transcript: String,
    pub(super) start: Start,
    pub(super) is_second_sender: bool,
    pub(super) context_tokens: Option<u64>,
    pub(super) compactions: Vec<CompactionReport>,
    pub(super) damage: Vec<Damage>,
    pub(super) quarantine: Option<Quarantine>,
    pub(super) maintenance: Vec<MaintenanceReport>,
    pub(super) setbacks: Vec<Error>,
    pub(super) background: Option<Background>,
}

impl TurnReport {
    /// The conversation's key.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The session that the key now leads to.
    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    /// That session's transcript: a path on files, and a name on other backends.
    pub fn transcript(&self) -> &str {
        &self.transcript
    }

    /// Whether the session began with this turn, and if it replaced another, why.
    pub fn started(&self) -> Start {
        self.start
    }

    /// Whether the sender shares this session with someone else, and so can draw on what they said.
    /// A per-peer `dmScope` keeps people apart.
    pub fn is_second_sender(&self) -> bool {
        self.is_second_sender
    }

    /// The size of the context now, unless no model was named in the turn.
    pub fn context_tokens(&self) -> Option<u64> {
        self.context_tokens
    }

    /// The turn's compactions, in order.
    pub fn compactions(&self) -> &[CompactionReport] {
        &self.compactions
    }

    /// What was read around in the live part of the transcript.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Why the built-in engine stands in for the selected one, if it does.
    pub fn quarantine(&self) -> Option<&Quarantine> {
        self.quarantine.as_ref()
    }

    /// What the maintenance after the turn removed, or under `warn` would have removed.
    pub fn maintenance(&self) -> &[MaintenanceReport] {
        &self.maintenance
    }

    /// Failures that cost the turn nothing, such as a summariser that was down after the reply.
    pub fn setbacks(&self) -> &[Error] {
        &self.setbacks
    }

    /// Work that the engine put off, for the host to spawn. If it is never run, the session's next
    /// turn does it first.
    pub fn take_background(&mut self) -> Option<Background> {
        self.background.take()
    }
}

type Work = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

/// An engine's maintenance of one session, to be spawned on the host's executor.
#[must_use = "a future does nothing unless it is spawned or awaited"]
// The mutex is never locked: it makes a report that holds the future `Sync`.
pub struct Background(parking_lot::Mutex<Work>);

impl Background {
    pub(super) fn new(work: impl Future<Output = Result<(), Error>> + Send + 'static) -> Self {
        Self(parking_lot::Mutex::new(Box::pin(work)))
    }
}

impl Future for Background {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().0.get_mut().as_mut().poll(context)
    }
}

impl fmt::Debug for Background {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Background").finish_non_exhaustive()
    }
}
