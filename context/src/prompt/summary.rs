//! Lets a host answer a summariser's request with the client that it has for turns.

use std::time::UNIX_EPOCH;

use turnkeep_compaction::SummaryRequest;
use turnkeep_providers::Model;
use turnkeep_pruning::{Estimator, PruningSettings};
use turnkeep_transcript::{Item, Message};

use super::{CutLog, Prompt, PromptBuilder, PromptInput, Request};

impl Prompt {
    /// Creates a prompt for `model` from a summariser's request, to be sent like any other.
    ///
    /// ```
    /// use turnkeep::{Api, Model, Prompt, SummaryRequest};
    ///
    /// let request = SummaryRequest::new("Summarise this.", "Peas were sown.", 200);
    /// let prompt = Prompt::for_summary(&Model::new(Api::OpenAiChat, "gpt-4o", 128_000), &request);
    /// assert_eq!((prompt.system(), prompt.max_output_tokens()), ("Summarise this.", 200));
    /// assert!(prompt.messages().map(|message| message.text()).eq(["Peas were sown."]));
    /// ```
    pub fn for_summary(model: &Model, summary: &SummaryRequest) -> Self {
        let request = Request::new(model.clone())
            .with_system(summary.system())
            .with_max_output_tokens(summary.max_output_tokens());
        let items = [Item::from(Message::user(summary.user()))];
        let (cut_log, settings) = (CutLog::default(), PruningSettings::default());
        let estimator = Estimator::for_model(model.id());
        let input = PromptInput::new(&items, &cut_log, &request, &settings, &estimator, UNIX_EPOCH);
        PromptBuilder::default().build(&input).prompt
    }
}
