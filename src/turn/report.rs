//! The report of a finished turn, and the background work that it hands to the host.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use turnkeep_context::{Miscount, Quarantine};
use turnkeep_session_store::{SessionId, SessionKey, Start};
use turnkeep_storage::MaintenanceReport;
use turnkeep_transcript::Damage;

use crate::{CompactionReport, Error};

/// The report of a finished turn: its session, compactions, maintenance and warnings.
#[derive(Debug)]
pub struct TurnReport {
    pub(super) key: SessionKey,
    pub(super) session_id: SessionId,
    pub(super) transcript: String,
    pub(super) start: Start,
    pub(super) is_second_sender: bool,
    pub(super) context_tokens: Option<u64>,
    pub(super) miscount: Option<Miscount>,
    pub(super) compactions: Vec<CompactionReport>,
    pub(super) damage: Vec<Damage>,
    pub(super) quarantine: Option<Quarantine>,
    pub(super) maintenance: Vec<MaintenanceReport>,
    pub(super) setbacks: Vec<Error>,
    pub(super) background: Option<Background>,
}

impl TurnReport {
    /// Returns the conversation's key.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the id of the key's session at the end of the turn.
    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    /// Returns the location of the session's transcript: a path on files, a name on other backends.
    pub fn transcript(&self) -> &str {
        &self.transcript
    }

    /// Returns whether the session was new, continued or reset in this turn, with a reset's reason.
    pub fn started(&self) -> Start {
        self.start
    }

    /// Returns whether the sender shares this session with someone else, and so can draw on what
    /// they said. A per-peer `dmScope` keeps people apart.
    pub fn is_second_sender(&self) -> bool {
        self.is_second_sender
    }

    /// Returns the size of the context in tokens, or `None` if no model was named in the turn.
    pub fn context_tokens(&self) -> Option<u64> {
        self.context_tokens
    }

    /// Returns the last of the provider's token counts that was too far from our estimate to be believed.
    /// It may show that the server cuts prompts.
    pub fn miscount(&self) -> Option<Miscount> {
        self.miscount
    }

    /// Returns the reports of the turn's compactions, in order.
    pub fn compactions(&self) -> &[CompactionReport] {
        &self.compactions
    }

    /// Returns the damage that reading worked around in the live part of the transcript.
    pub fn damage(&self) -> &[Damage] {
        &self.damage
    }

    /// Returns why the turn fell back from the selected engine to the built-in one, if it did.
    pub fn quarantine(&self) -> Option<&Quarantine> {
        self.quarantine.as_ref()
    }

    /// Returns what the maintenance after the turn removed, or under `warn` would have removed.
    pub fn maintenance(&self) -> &[MaintenanceReport] {
        &self.maintenance
    }

    /// Returns the turn's non-fatal errors, such as a summariser that was down after the reply.
    #[doc(alias = "warnings")]
    pub fn setbacks(&self) -> &[Error] {
        &self.setbacks
    }

    /// Takes the engine's deferred work, for the host to spawn. If it is never run, the session's
    /// next turn does it first.
    pub fn take_background(&mut self) -> Option<Background> {
        self.background.take()
    }
}

/// The boxed future inside a [`Background`].
type Work = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

/// A future that runs an engine's maintenance of one session, to spawn on the host's executor.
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
