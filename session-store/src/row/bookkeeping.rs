//! The fields in which one turn leaves notes for the next, whichever process runs it.

use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Row;
use crate::epoch;
use crate::error::Error;

const PROMPT_FINGERPRINT: &str = "turnkeepPrompt";
const UNARCHIVED: &str = "turnkeepUnarchived";

/// A flag that turnkeep keeps in a row. A flag that is off has no field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFlag {
    /// A turn has begun since the prompt's fingerprint was stored, and may have sent other prompts.
    TurnUnfinished,
    /// The next turn is to be reminded of the workspace's rules, after a compaction.
    ReminderDue,
    /// The transcript holds pins or standing rules. Sessions without the flag are never searched
    /// for them.
    HasPreservedText,
    /// The host declined the last memory flush that it was offered.
    FlushDeclined,
    /// The leaf may have moved to a branch on which the host's exclusions and rewrites have yet to be repeated.
    MoveUnfinished,
}

impl RowFlag {
    fn field(self) -> &'static str {
        match self {
            Self::TurnUnfinished => "turnkeepTurnUnfinished",
            Self::ReminderDue => "turnkeepReminderDue",
            Self::HasPreservedText => "turnkeepCarries",
            Self::FlushDeclined => "turnkeepFlushDeclined",
            Self::MoveUnfinished => "turnkeepMoveUnfinished",
        }
    }
}

/// A notice between replicas about work on a session that holds no lease. It lapses by itself, at its
/// time or with the session, so a process that dies leaves nothing blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowSignal {
    /// A summary is being written in the background.
    Summarizing,
    /// A reset or an erase waits for the lease, so a summary is no longer wanted.
    Ending,
}

impl RowSignal {
    fn field(self) -> &'static str {
        match self {
            Self::Summarizing => "turnkeepSummarizing",
            Self::Ending => "turnkeepEnding",
        }
    }
}

#[doc(hidden)]
impl Row {
    /// Returns whether the flag is on.
    pub fn has_flag(&self, flag: RowFlag) -> bool {
        self.contains(flag.field())
    }

    /// Turns the flag on or off.
    pub fn set_flag(&mut self, flag: RowFlag, is_on: bool) {
        self.set_or_remove(flag.field(), is_on.then_some(true));
    }

    /// Returns who has raised the signal, if it holds for the row's present session at `now`.
    pub fn signal(&self, signal: RowSignal, now: SystemTime) -> Option<String> {
        let (session, until, process) = self.get::<(String, i64, String)>(signal.field())?;
        (self.text("sessionId") == Some(&session) && epoch::millis(now) < until).then_some(process)
    }

    /// Raises the signal in the name of `process`, until a time.
    pub fn raise_signal(&mut self, signal: RowSignal, process: &str, until: SystemTime) {
        let value = serde_json::json!([self.text("sessionId"), epoch::millis(until), process]);
        self.set_value(signal.field(), value);
    }

    /// Removes the signal, and returns whether the row had it.
    pub fn lower_signal(&mut self, signal: RowSignal) -> bool {
        self.remove(signal.field())
    }

    /// Returns the fingerprint of the last finished turn's last prompt, from which another process
    /// can tell whether its next prompt extends that one.
    pub fn prompt_fingerprint<Fingerprint: DeserializeOwned>(&self) -> Option<Fingerprint> {
        self.get(PROMPT_FINGERPRINT)
    }

    /// Stores the fingerprint of a turn's last prompt.
    pub fn set_prompt_fingerprint(&mut self, fingerprint: impl Serialize) -> Result<(), Error> {
        self.set(PROMPT_FINGERPRINT, fingerprint)
    }

    /// Returns the transcripts of ended sessions that have yet to be archived.
    pub fn unarchived(&self) -> Vec<String> {
        self.get(UNARCHIVED).unwrap_or_default()
    }

    /// Replaces the list of transcripts that have yet to be archived.
    pub fn set_unarchived(&mut self, names: &[String]) {
        self.set_or_remove(UNARCHIVED, (!names.is_empty()).then_some(names));
    }
}
