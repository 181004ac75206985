//! The report of a finished turn.

use std::sync::Arc;

use turnkeep_context::{Miscount, Quarantine};
use turnkeep_session_store::{FlushOutcome, SessionId, SessionKey, Start};
use turnkeep_storage::MaintenanceReport;
use turnkeep_transcript::Damage;

use super::Background;
use crate::summaries::BackgroundHabit;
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
    pub(super) flush: Option<FlushOutcome>,
    pub(super) damage: Vec<Damage>,
    pub(super) quarantine: Option<Quarantine>,
    pub(super) maintenance: Vec<MaintenanceReport>,
    pub(super) setbacks: Vec<Error>,
    pub(super) background: Option<Background>,
    pub(super) habit: Arc<BackgroundHabit>,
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

    /// Returns what became of the memory flush, if the turn offered one.
    pub fn flush(&self) -> Option<FlushOutcome> {
        self.flush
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

    /// Takes the work to spawn after the turn: the session's next summary, and its engine's maintenance.
    ///
    /// Call it after every turn. A host that does so has no turn wait for a summary while its prompt
    /// fits. If the work is never run, later turns do it themselves.
    pub fn take_background(&mut self) -> Option<Background> {
        self.habit.note_asked();
        self.background.take()
    }
}
