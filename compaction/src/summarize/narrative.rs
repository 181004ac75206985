//! The part of a summary that a summariser wrote.

use crate::carry::rules::RuleChange;

const TURN_CONTEXT: &str = "\n\n---\n\n**Turn Context (split turn):**\n\n";

/// A summary's body as a summariser wrote it, before code adds preserved text and file lists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "SummaryBody")]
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

    /// Replaces the text, such as with several summaries put together, and keeps the rule changes.
    #[must_use]
    pub fn with_text(self, text: &str) -> Self {
        Self { text: text.trim().to_owned(), ..self }
    }

    /// Returns the body's text.
    pub fn text(&self) -> &str {
        &self.text
    }
}
