//! The memory flush: a silent turn that saves lasting notes before a compaction.

use crate::settings::CompactionSettings;

const PROMPT: &str = "The older part of this conversation is about to be summarised, and detail \
    will be lost. Save whatever should outlast it: decisions, preferences, facts and unfinished work.";
const SYSTEM_PROMPT: &str =
    "This turn is housekeeping before a compaction. The user did not write it and will not see it.";

/// The counters from a session's row that show whether this cycle's memory flush has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlushState {
    compaction_count: u64,
    flushed_at_count: Option<u64>,
    pub(crate) was_declined: bool,
}

impl FlushState {
    /// Creates the state from the number of compactions now, and the number at the last flush.
    pub fn new(compaction_count: u64, flushed_at_count: Option<u64>) -> Self {
        Self { compaction_count, flushed_at_count, was_declined: false }
    }

    /// Sets whether the host declined the last flush. No compaction then waits for the next.
    #[must_use]
    pub fn with_declined(self, was_declined: bool) -> Self {
        Self { was_declined, ..self }
    }

    pub(crate) fn is_done_this_cycle(self) -> bool {
        self.flushed_at_count == Some(self.compaction_count)
    }
}

/// The prompts, model and file with which the host runs a memory flush. Nothing of that turn is
/// delivered.
///
/// ```
/// use turnkeep_compaction::{CompactionSettings, FlushDirective};
///
/// let flush = FlushDirective::new(&CompactionSettings::default(), "2026-03-14");
/// assert_eq!(flush.path(), "memory/2026-03-14.md");
/// assert!(flush.prompt().contains("NO_REPLY"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlushDirective {
    prompt: String,
    system_prompt: String,
    model: Option<String>,
    path: String,
}

impl FlushDirective {
    /// Creates the directive for `today`, which is the user's date as `YYYY-MM-DD`.
    pub fn new(settings: &CompactionSettings, today: &str) -> Self {
        let settings = settings.memory_flush();
        let path = format!("memory/{today}.md");
        let with_rules = |text: &str| {
            format!(
                "{}\n\nAppend your notes to {path}, creating it if need be. Keep what it already \
                 holds, and change no other file. Then, or if there is nothing to save, answer \
                 NO_REPLY and nothing else.",
                text.replace("YYYY-MM-DD", today)
            )
        };
        Self {
            prompt: with_rules(settings.prompt().unwrap_or(PROMPT)),
            system_prompt: with_rules(settings.system_prompt().unwrap_or(SYSTEM_PROMPT)),
            model: settings.model().map(str::to_owned),
            path,
        }
    }

    /// Returns the user message of the flush turn.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// Returns the text to add to the system prompt for the flush turn.
    pub fn system_prompt(&self) -> &str {
        &self.system_prompt
    }

    /// Returns the model to run the flush with, with no fallback. `None` means the session's.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Returns the one file, relative to the workspace, that the flush may append to.
    pub fn path(&self) -> &str {
        &self.path
    }
}
