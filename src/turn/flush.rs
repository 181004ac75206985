//! The memory flush that a turn offers its host before a compaction.

use std::fmt;
use std::sync::Arc;

use serde_json::json;
use turnkeep_compaction::FlushDirective;
use turnkeep_context::internal::{FlushHistory, StatedLimits};
use turnkeep_context::{Prompt, Request};
use turnkeep_session_store::FlushOutcome;
use turnkeep_transcript::{Draft, Message};

use super::Turn;
use crate::Error;
use crate::session::LeasedSession;
use crate::sessions::shared::Shared;

/// A silent exchange in which the model saves lasting notes before a compaction.
///
/// It sees the conversation up to the waiting message, and the conversation never sees it. Run it
/// like a turn: send its [`prompt`](Self::prompt), [`append`](Self::append) the reply and the
/// results of its tools, and go on until the model calls no more. Deliver none of it. Then call
/// [`Turn::report_flush`].
///
/// Once in each compaction cycle, at the start of a turn and before the cut, the host is offered a
/// silent turn that appends notes to `memory/YYYY-MM-DD.md`. It is due within `softThresholdTokens`
/// of the threshold, when the turn is about to compact, or when the transcript reaches
/// `forceFlushTranscriptBytes`. Heartbeats, CLI backends and sessions with no writable workspace
/// get none. Nor does a compaction in the middle of a tool loop, or after a provider's overflow or
/// timeout.
pub struct Flush {
    shared: Arc<Shared>,
    directive: FlushDirective,
    history: FlushHistory,
    limits: StatedLimits,
    exchange: Vec<Message>,
}

impl Flush {
    pub(super) fn new(session: &LeasedSession) -> Self {
        let shared = Arc::clone(session.shared());
        let directive = FlushDirective::new(shared.config.compaction(), &shared.today());
        Self {
            exchange: vec![Message::user(directive.prompt())],
            history: FlushHistory::new(session.prompts(), session.branch(), &directive),
            limits: session.prompts().stated_limits.clone(),
            directive,
            shared,
        }
    }

    /// Returns the flush's directive: the model to run it, and the one file that it may append to.
    pub fn directive(&self) -> &FlushDirective {
        &self.directive
    }

    /// Builds the prompt for the flush's next model call, with the directive in the system prompt.
    ///
    /// Where the window or the byte limit is too small for all the history, the newest is left out,
    /// since the compaction keeps that.
    ///
    /// # Errors
    ///
    /// [`Error::FlushTooLarge`] or [`Error::FlushTooManyBytes`] if none of the history fits, and
    /// [`Error::Compaction`] if the window is too small to use. Report the flush as failed.
    pub fn prompt(&self, request: &Request) -> Result<Prompt, Error> {
        let (shared, call) = (&self.shared, self.shared.model_call(request, &self.limits)?);
        let (pruning, now) = (shared.config.pruning(), shared.now());
        Ok(self.history.prompt(shared.prompt_builder(), &self.exchange, &call, pruning, now)?)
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
    /// Records the outcome of a memory flush.
    ///
    /// The exchange is stored where neither prompts nor history pages show it. A flush that failed
    /// is offered again in a later turn, twice at most.
    ///
    /// # Errors
    ///
    /// [`Error::Transcript`] if the exchange is too long to store, and [`Error::Storage`] if the
    /// backend fails. Preparing again then records the flush as declined.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::{Api, FlushOutcome, Message, Model, Request, Step};
    ///
    /// let small = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 16_000));
    /// turn.append(Message::user("And the day after?")).await?;
    /// let Step::Flush(mut flush) = turn.prepare(&small).await? else { unreachable!() };
    /// // Send `flush.prompt(&small)?` to the model, and run the tools that it calls.
    /// flush.append(Message::assistant("NO_REPLY"));
    /// turn.report_flush(flush, FlushOutcome::Done).await?;
    /// assert!(matches!(turn.prepare(&small).await?, Step::Send(_)));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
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
        self.session.update_row(|row| row.record_flush(outcome, now)).await?;
        (self.is_flush_out, self.state.flush) = (false, Some(outcome));
        Ok(())
    }
}
