//! The part of a summary that a summariser wrote.

use crate::carry::rules::RuleChange;

const TURN_CONTEXT: &str = "\n\n---\n\n**Turn Context (split turn):**\n\n";

/// What a summariser wrote, before code adds pins, rules and file lists to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Narrative {
    pub(crate) text: String,
    pub(crate) rule_changes: Vec<RuleChange>,
    pub(crate) omitted_messages: usize,
}

impl Narrative {
    pub(crate) fn new(history: &str, turn_prefix: Option<&str>) -> Self {
        let text = match turn_prefix {
            Some(prefix) => format!("{history}{TURN_CONTEXT}{prefix}").trim().to_owned(),
            None => history.trim().to_owned(),
        };
        Self { text, rule_changes: Vec::new(), omitted_messages: 0 }
    }

    /// The same rule changes under another text, such as several summaries put together.
    #[must_use]
    pub fn with_text(self, text: &str) -> Self {
        Self { text: text.trim().to_owned(), ..self }
    }

    /// The summary.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many very large messages the summariser never read, because it failed on them.
    pub fn omitted_messages(&self) -> usize {
        self.omitted_messages
    }
}
