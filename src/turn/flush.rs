use std::fmt;
use std::sync::Arc;

use serde_json::json;
use turnkeep_compaction::FlushDirective;
use turnkeep_context::{Assembly, CutLog, Prompt, PromptFingerprint, PromptInput, Request};
use turnkeep_session_store::FlushOutcome;
use turnkeep_transcript::{Draft, Item, Message, Role};

use super::Turn;
use crate::Error;
use crate::session::{Call, LeasedSession};
use crate::sessions::shared::Shared;

/// A silent exchange in which the model saves lasting notes before a compaction.
///
/// It sees the conversation up to the waiting message, and the conversation never sees it. Run it
/// like a turn: send its [`prompt`](Self::prompt), [`append`](Self::append) the reply and the
/// results of its tools, and go on until the model calls no more. Deliver none of it. Then call
/// [`Turn::report_flush`].
pub struct Flush {
    shared: Arc<Shared>,
    directive: FlushDirective,
    history: Vec<Item>,
    system_addition: String,
    cut_log: CutLog,
    mark: Option<PromptFingerprint>,
    exchange: Vec<Message>,
}

impl Flush {
    pub(super) fn new(session: &LeasedSession) -> Self {
        let shared = Arc::clone(session.shared());
        let directive = FlushDirective::new(shared.config.compaction(), &shared.today());
        let assembly = session.assembly();
        let additions =
            [assembly.and_then(Assembly::system_prompt_addition), Some(directive.system_prompt())];
        // A model that saw the waiting request would act on it here, and again in the turn.
        let items = assembly.map(Assembly::items).unwrap_or_default();
        let is_waiting = |item: &&Item| matches!(item.message().role(), Role::User | Role::Custom);
        let answered = items.len() - items.iter().rev().take_while(is_waiting).count();
        Self {
            exchange: vec![Message::user(directive.prompt())],
            history: items[..answered].to_vec(),
            system_addition: additions.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            cut_log: CutLog::of(session.branch()),
            mark: session.mark().cloned(),
            directive,
            shared,
        }
    }

    /// Which model is to run it, and the one file that it may append to.
    pub fn directive(&self) -> &FlushDirective {
        &self.directive
    }

    /// The prompt for the next call of the exchange, with the directive added to the system prompt.
    ///
    /// Where the window or the byte limit is too small for all the history, the newest is left out,
    /// since the compaction keeps that. Fails if none of it fits.
    pub fn prompt(&self, request: &Request) -> Result<Prompt, Error> {
        let Call { request, estimator, .. } = Call::new(&self.shared, request)?;
        let (settings, now) = (self.shared.config.pruning(), self.shared.now());
        let (mut builder, mut history) = (self.shared.prompt_builder(), &self.history[..]);
        loop {
            let exchange = self.exchange.iter().cloned().map(Item::from);
            let items: Vec<Item> = history.iter().cloned().chain(exchange).collect();
            let input =
                PromptInput::new(&items, &self.cut_log, &request, settings, &estimator, now)
                    .with_system_addition(&self.system_addition)
                    .with_fingerprint(self.mark.as_ref());
            let built = builder.shape(&input);

            let size = built.size();
            let tokens = size.context().total().saturating_add(request.max_output_tokens());
            let bytes = size.bytes();
            let (window, limit) = (request.model().window(), request.model().max_request_bytes());
            let (mut excess, too_large) = if tokens > window {
                (tokens - window, Error::FlushTooLarge { tokens, window })
            } else if bytes > limit {
                let share = size.message_tokens().saturating_mul(bytes - limit).div_ceil(bytes);
                (share.max(1), Error::FlushTooManyBytes { bytes, limit })
            } else {
                return Ok(built.into_prompt());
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

    /// Adds the model's reply, or a tool's result, to the exchange.
    pub fn append(&mut self, message: Message) {
        let timestamp = message.timestamp().unwrap_or_else(|| self.shared.now());
        self.exchange.push(message.with_timestamp(timestamp));
    }
}

impl fmt::Debug for Flush {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Flush")
            .field("path", &self.directive.path())
            .finish_non_exhaustive()
    }
}

impl Turn {
    /// Says how a memory flush went. The exchange is stored where neither prompts nor history
    /// pages show it. One that failed is offered again in a later turn, twice at most.
    pub async fn report_flush(&mut self, flush: Flush, outcome: FlushOutcome) -> Result<(), Error> {
        if flush.exchange.len() > 1 {
            let exchange = json!({"messages": flush.exchange});
            self.session.append(Draft::custom("turnkeep.flush", exchange)).await?;
        }
        if self.is_flush_out {
            self.record_flush(outcome).await?;
        }
        Ok(())
    }

    pub(super) async fn record_flush(&mut self, outcome: FlushOutcome) -> Result<(), Error> {
        let now = self.session.shared().now();
        self.session
            .update_row(|row| {
                row.record_flush(outcome, now);
                Ok(())
            })
            .await?;
        self.is_flush_out = false;
        Ok(())
    }
}
