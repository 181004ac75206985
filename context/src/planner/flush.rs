//! The prompts of a memory flush, which see the conversation and leave no trace in it.

use std::time::SystemTime;

use turnkeep_compaction::FlushDirective;
use turnkeep_pruning::PruningSettings;
use turnkeep_transcript::{Branch, Item, Message, Role};

use super::{ModelCall, PlanError, PromptCache, cache};
use crate::engine::Assembly;
use crate::prompt::{CutLog, Pins, Prompt, PromptBuilder, PromptFingerprint, PromptInput};

/// A snapshot of the conversation up to the waiting message, as a memory flush sees it.
#[derive(Debug)]
pub struct FlushHistory {
    items: Vec<Item>,
    pins: Pins,
    system_addition: String,
    cut_log: CutLog,
    fingerprint: Option<PromptFingerprint>,
}

impl FlushHistory {
    /// Takes the snapshot from the engine's last assembly.
    pub fn new(cache: &PromptCache, branch: &Branch, directive: &FlushDirective) -> Self {
        let assembly = cache.assembly();
        let additions =
            [assembly.and_then(Assembly::system_prompt_addition), Some(directive.system_prompt())];
        // A model that saw the waiting request would act on it here, and again in the turn.
        let items = assembly.map(Assembly::items).unwrap_or_default();
        let is_waiting = |item: &&Item| matches!(item.message().role(), Role::User | Role::Custom);
        let answered = items.len() - items.iter().rev().take_while(is_waiting).count();
        Self {
            items: items[..answered].to_vec(),
            pins: cache.pins.clone(),
            system_addition: additions.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            cut_log: CutLog::of(branch),
            fingerprint: cache.fingerprint.clone(),
        }
    }

    /// Builds the prompt of the history and the flush's `exchange` so far. Where not all of the
    /// history fits, the newest is left out, since the compaction keeps that.
    ///
    /// # Errors
    ///
    /// Fails if none of the history fits.
    pub fn prompt(
        &self,
        mut builder: PromptBuilder,
        exchange: &[Message],
        call: &ModelCall,
        pruning: &PruningSettings,
        now: SystemTime,
    ) -> Result<Prompt, PlanError> {
        let (request, estimator, mut history) = (call.request(), call.estimator(), &self.items[..]);
        loop {
            let exchange = exchange.iter().cloned().map(Item::from);
            let shown = cache::history(history, call, &self.cut_log, &self.pins);
            let items: Vec<Item> = shown.iter().cloned().chain(exchange).collect();
            let input = PromptInput {
                system_addition: &self.system_addition,
                fingerprint: self.fingerprint.as_ref(),
                threshold: call.budget().threshold(),
                ..PromptInput::new(&items, &self.cut_log, request, pruning, estimator, now)
            };
            let built = builder.build(&input);

            let size = built.size();
            let tokens = size.context().total().saturating_add(request.max_output_tokens());
            let bytes = size.bytes();
            let (window, limit) = (request.model().window(), request.model().max_request_bytes());
            let (mut excess, too_large) = if tokens > window {
                (tokens - window, PlanError::FlushTooLarge { tokens, window })
            } else if bytes > limit {
                let share = size.message_tokens().saturating_mul(bytes - limit).div_ceil(bytes);
                (share.max(1), PlanError::FlushTooManyBytes { bytes, limit })
            } else {
                return Ok(built.prompt);
            };
            while excess > 0
                && let Some((newest, older)) = history.split_last()
            {
                (excess, history) = (excess.saturating_sub(estimator.message(newest)), older);
            }
            if history.is_empty() {
                return Err(too_large);
            }
        }
    }
}
