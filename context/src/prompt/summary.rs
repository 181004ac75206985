//! Lets a host answer a summariser's request with the client that it has for turns.

use std::time::{SystemTime, UNIX_EPOCH};

use turnkeep_compaction::{SummaryReply, SummaryRequest};
use turnkeep_providers::Model;
use turnkeep_pruning::{Estimator, PruningSettings};
use turnkeep_transcript::{Item, Message, Role};

use super::{CutLog, PrefixChange, Prompt, PromptBuilder, PromptFingerprint, PromptInput, Request};

/// A snapshot of all that the chat's last prompt was built from, taken while its provider has that cached.
pub(crate) struct WarmPrompt {
    builder: PromptBuilder,
    items: Vec<Item>,
    cut_log: CutLog,
    request: Request,
    settings: PruningSettings,
    estimator: Estimator,
    system_addition: String,
    fingerprint: PromptFingerprint,
    now: SystemTime,
}

impl WarmPrompt {
    /// Takes the snapshot, unless no prompt was sent within the life of the cache.
    pub(crate) fn new(builder: &PromptBuilder, input: &PromptInput<'_>) -> Option<Self> {
        let fingerprint =
            input.fingerprint.filter(|last| last.age(input.now) < input.settings.ttl())?;
        Some(Self {
            builder: builder.fresh(),
            items: input.items.to_vec(),
            cut_log: input.cut_log.clone(),
            request: input.request.clone(),
            settings: input.settings.clone(),
            estimator: input.estimator.clone(),
            system_addition: input.system_addition.to_owned(),
            fingerprint: fingerprint.clone(),
            now: input.now,
        })
    }

    /// Builds the prompt that ends in `instruction`, if it begins with the last one.
    fn followed_by(&self, instruction: &str) -> Option<Prompt> {
        let Self { items, cut_log, settings, estimator, now, .. } = self;
        let request = self.request.clone().with_one_off_messages([Message::user(instruction)]);
        let input = PromptInput {
            system_addition: &self.system_addition,
            fingerprint: Some(&self.fingerprint),
            threshold: u64::MAX,
            ..PromptInput::new(items, cut_log, &request, settings, estimator, *now)
        };
        let prompt = self.builder.fresh().build_with(&input, false).prompt;
        // A repair may join the instruction to a last message of the user's, whose blocks stay cached.
        matches!(prompt.report.prefix_change(), None | Some(PrefixChange::Repair)).then_some(prompt)
    }
}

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

    /// Creates a prompt that has the chat's own model summarise from its cache, if that is on offer.
    ///
    /// It is the chat's last prompt, what has been said since, and one instruction. Send it as you send
    /// the chat's prompts, with the same fields, and return [`summary_reply`](Self::summary_reply).
    /// That one call then replaces all the requests of the compaction. Ask before the summariser
    /// first awaits anything, or the other requests will have started.
    ///
    /// Returns `None` if the cache is cold, the prefix has changed or the window has no room.
    ///
    /// ```
    /// use turnkeep::{Model, Prompt, SummaryError, SummaryReply, SummaryRequest};
    ///
    /// # async fn call_model(_: &Prompt) -> Result<turnkeep::Message, turnkeep::Failure> { unimplemented!() }
    /// async fn summarize(model: &Model, request: SummaryRequest) -> Result<SummaryReply, SummaryError> {
    ///     let prompt =
    ///         Prompt::for_cached_summary(&request).unwrap_or_else(|| Prompt::for_summary(model, &request));
    ///     Ok(prompt.summary_reply(&call_model(&prompt).await?))
    /// }
    /// ```
    pub fn for_cached_summary(summary: &SummaryRequest) -> Option<Self> {
        let offer = summary.cache_offer()?;
        let prompt = offer.prefix.downcast_ref::<WarmPrompt>()?.followed_by(&offer.instruction)?;
        let (size, model) = (prompt.report.size(), prompt.model());
        let room = model.window().saturating_sub(size.context().total());
        if room < offer.max_output_tokens.min(offer.target_tokens * 2)
            || size.bytes() > model.max_request_bytes()
        {
            return None;
        }
        offer.take();
        let request = prompt.request.with_max_output_tokens(offer.max_output_tokens.min(room));
        Some(Self { request, is_cached_summary: true, ..prompt })
    }

    /// Returns the model's reply to this prompt as a summariser's answer, with its usage.
    pub fn summary_reply(&self, reply: &Message) -> SummaryReply {
        // The compaction's own check does not see the kept tail. A blank answer has the history quoted.
        let is_echo = self.is_cached_summary && self.has_reply_like(reply.text().trim());
        let reply = if is_echo { &reply.with_blocks([]) } else { reply };
        let answer = SummaryReply::from(reply).with_whole(self.is_cached_summary);
        match answer.model() {
            Some(_) => answer,
            None => answer.with_model(format!("{}/{}", self.model().provider(), self.model().id())),
        }
    }

    /// Returns whether `text` is little more than the start of one of this prompt's replies.
    fn has_reply_like(&self, text: &str) -> bool {
        let opening = &text[..text.floor_char_boundary(text.len() / 4 * 3)];
        let mut messages = self.messages();
        !opening.is_empty()
            && messages
                .any(|it| it.role() == Role::Assistant && it.text().trim().starts_with(opening))
    }
}
