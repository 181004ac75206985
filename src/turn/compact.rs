//! Carries out an order to compact, through whichever engine is active.

use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use turnkeep_compaction::{self as compaction, Notice, Order, Outcome, Reason, SummaryError};
use turnkeep_context::{CompactOptions, CompactOutcome, EngineError, Request, SessionTarget};

use super::Turn;
use crate::conversation::Call;
use crate::{CompactionReport, Error};

/// Built-in compaction keeps the timeout itself. This gives it time to fall back and to commit.
const TIMEOUT_GRACE: Duration = Duration::from_secs(2);

impl Turn {
    /// Compacts now, as `/compact` does, for the model of `request`. `focus` says what the summary
    /// should dwell on. Gives `None` if there was nothing to compact, or a hook vetoed it.
    ///
    /// Everything is summarised, unless `keepRecentTokens` is configured.
    pub async fn compact(
        &mut self,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<Option<CompactionReport>, Error> {
        let call = Call::new(self.conversation.shared(), request)?;
        self.conversation.settle().await?;
        let size = self.conversation.measure(&call);
        let order = Order::manual(call.budget, self.conversation.shared().config.compaction())
            .with_overhead(size.system_tokens().saturating_add(size.tool_tokens()));
        self.conversation.call = Some(call);
        let options =
            focus.into_iter().fold(CompactOptions::new(order), CompactOptions::with_instructions);
        let is_compacted = self.run_compaction(options).await?;
        Ok(self.conversation.compactions.last().filter(|_| is_compacted).cloned())
    }

    /// Tells the governor how it went. Only an order that is required, or storage, fails the turn.
    pub(super) async fn obey(&mut self, order: Order) -> Result<(), Error> {
        self.notify_user(Notice::Started);
        let result = self.run_compaction(CompactOptions::new(order)).await;
        self.governor.compacted(match &result {
            Ok(true) => Outcome::Compacted,
            Ok(false) => Outcome::Unchanged,
            Err(Error::Compaction(error)) => error.outcome(),
            Err(_) => Outcome::Failed,
        });
        self.notify_user(if matches!(result, Ok(true)) {
            Notice::Completed
        } else {
            Notice::Failed
        });
        match result {
            Ok(true) if self.row().verbose_level().is_some_and(|level| level != "off") => {
                self.notify(Notice::Verbose {
                    count: self.row().compaction_count().unwrap_or_default(),
                });
            }
            Ok(_) => {}
            Err(
                error @ Error::Compaction(compaction::Error::Summarizer(SummaryError::Cancelled)),
            ) => {
                return Err(error);
            }
            Err(error @ Error::Compaction(compaction::Error::NoGain)) => self.note_setback(error),
            // The engine is in quarantine now, and the next order goes to built-in compaction.
            Err(error @ Error::Engine(_)) => self.note_setback(error),
            Err(error @ Error::Compaction(_)) if !order.is_required() => self.note_setback(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Keeps the engine's idea of the session up with a compaction that it began from another member.
    pub(super) fn follow_successor(&mut self) {
        if !self.conversation.compactions.is_empty() {
            let target = SessionTarget::new(self.session_id().as_str());
            self.engine.follow(&target.with_file(self.conversation.log().session_file()));
        }
    }

    async fn run_compaction(&mut self, options: CompactOptions) -> Result<bool, Error> {
        let reason: Reason = options.order().reason();
        let timeout = self.conversation.shared().config.compaction().timeout();
        let committed_before = self.conversation.compactions.len();
        self.conversation.compacting_for = Some(reason);
        let outcome = future::or(
            async {
                self.engine.compact(options, &mut self.conversation).await.map_err(Error::from)
            },
            async {
                Delay::new(timeout.saturating_add(TIMEOUT_GRACE)).await;
                Err(compaction::Error::from(SummaryError::Timeout).into())
            },
        );
        let outcome = outcome.await;
        self.conversation.compacting_for = None;
        self.conversation.settle().await?;
        match outcome? {
            CompactOutcome::Compacted(result) => {
                if self.conversation.compactions.len() == committed_before {
                    self.conversation.adopt(&result, reason).await?;
                }
                Ok(true)
            }
            CompactOutcome::Failed(why) => Err(Error::Engine(EngineError::new(why))),
            _ => Ok(false),
        }
    }

    fn notify_user(&self, notice: Notice) {
        if self.conversation.shared().config.compaction().notify_user() {
            self.notify(notice);
        }
    }

    fn notify(&self, notice: Notice) {
        if let Some(listener) = &self.conversation.shared().plugins.notice_listener {
            listener(self.key(), notice);
        }
    }
}
