//! The input of a plan, apart from the messages.

use serde::Deserialize;
use serde_json::Value;
use turnkeep_pruning::Estimator;

use crate::carry::preserved::{PinChange, PreservedText};
use crate::settings::CompactionSettings;
use crate::trigger::order::Order;

/// Two lengths in bytes: of the start of a summary, which a summariser wrote, and of the whole.
/// Code wrote the rest. The second shows whether the text is still the one that was measured.
pub(super) const NARRATIVE_BYTES_KEY: &str = "turnkeepNarrativeBytes";

/// The input of a [`Plan`](crate::Plan) apart from the messages: settings, order and previous
/// summary.
#[derive(Clone, Debug)]
#[doc(alias = "PlanInput")]
pub struct Brief<'a> {
    pub(super) settings: &'a CompactionSettings,
    pub(super) estimator: &'a Estimator,
    pub(super) order: Order,
    pub(super) previous_summary: Option<&'a str>,
    pub(super) previous_details: Option<&'a Value>,
    pub(super) pin_changes: Vec<PinChange>,
    /// The rules that are not to be learnt from the messages, since the host has removed them.
    pub(crate) ended_rules: Vec<String>,
    pub(super) tokens_before: Option<u64>,
    pub(super) focus: Option<&'a str>,
    pub(super) agents_md: &'a str,
}

impl<'a> Brief<'a> {
    /// Creates the input for the first compaction of a conversation with nothing pinned.
    pub fn new(settings: &'a CompactionSettings, estimator: &'a Estimator, order: Order) -> Self {
        Self {
            settings,
            estimator,
            order,
            previous_summary: None,
            previous_details: None,
            pin_changes: Vec::new(),
            ended_rules: Vec::new(),
            tokens_before: None,
            focus: None,
            agents_md: "",
        }
    }

    /// Sets the text and the details of the summary that is now in view.
    #[must_use]
    pub fn with_previous(self, summary: &'a str, details: Option<&'a Value>) -> Self {
        Self { previous_summary: Some(summary), previous_details: details, ..self }
    }

    /// Sets the pin changes since the previous summary, oldest first.
    #[must_use]
    pub fn with_pin_changes(self, changes: impl IntoIterator<Item = PinChange>) -> Self {
        Self { pin_changes: changes.into_iter().collect(), ..self }
    }

    /// Sets the size of the whole context, where more is known of it than its messages' sizes.
    #[must_use]
    pub fn with_tokens_before(self, tokens_before: u64) -> Self {
        Self { tokens_before: Some(tokens_before), ..self }
    }

    /// Sets the summary's focus, in place of the configured instructions.
    #[must_use]
    pub fn with_focus(self, focus: &'a str) -> Self {
        Self { focus: Some(focus), ..self }
    }

    /// Sets the text of the workspace's `AGENTS.md`.
    #[must_use]
    pub fn with_workspace_instructions(self, agents_md: &'a str) -> Self {
        Self { agents_md, ..self }
    }

    pub(super) fn preserved(&self) -> PreservedText {
        let mut preserved =
            self.previous_details.and_then(PreservedText::from_details).unwrap_or_default();
        self.pin_changes.iter().for_each(|change| preserved.apply(change));
        preserved
    }

    /// Returns the previous summary's body, without what code adds afresh. Left in, an unpinned
    /// text or an answered request would live on in the summariser's words.
    pub(super) fn previous_narrative(&self) -> Option<&'a str> {
        let summary = self.previous_summary?;
        let narrative = self
            .previous_details
            .and_then(|details| <(usize, usize)>::deserialize(&details[NARRATIVE_BYTES_KEY]).ok())
            // Someone else may have copied the details to a summary of their own.
            .filter(|(_, whole_bytes)| *whole_bytes == summary.len())
            .and_then(|(narrative_bytes, _)| summary.get(..narrative_bytes));
        Some(narrative.unwrap_or(summary).trim()).filter(|narrative| !narrative.is_empty())
    }
}
