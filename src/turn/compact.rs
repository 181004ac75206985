//! Carries out an order to compact, through whichever engine is active.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use turnkeep_compaction::{self as compaction, CompactOptions, Notice, Order, SummaryError};
use turnkeep_context::{CompactOutcome, EngineErrorKind, HostOperation, Request};

use super::Turn;
use crate::session::Call;
use crate::{CompactionReport, Error};

/// Built-in compaction keeps the timeout itself. This gives it time to fall back.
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
        self.session.shared().engines.check(HostOperation::ManualCompact)?;
        let call = Call::new(self.session.shared(), request)?;
        self.session.reconcile().await?;
        let size = self.session.measure(&call);
        let order = Order::manual(call.budget, self.session.shared().config.compaction())
            .with_overhead(size.overhead_tokens());
        self.engine.note_request(&call.request);
        self.session.call = Some(call);
        let options = CompactOptions::new(order).with_current_tokens(size.context().total());
        self.run_compaction(focus.into_iter().fold(options, CompactOptions::with_instructions))
            .await
    }

    /// Carries out the governor's order for a context of `tokens`, and tells it how that went.
    pub(super) async fn obey(&mut self, order: Order, tokens: u64) -> Result<(), Error> {
        self.notify_user(Notice::Started);
        let options = CompactOptions::new(order).with_current_tokens(tokens);
        let result = match self.run_compaction(options.clone()).await {
            // The engine is in quarantine now, so the same order goes to built-in compaction.
            Err(Error::Engine(error)) if error.kind() == EngineErrorKind::Engine => {
                self.session.note_setback(Error::Engine(error));
                self.run_compaction(options).await
            }
            result => result,
        };
        self.notify_user(if matches!(result, Ok(Some(_))) {
            Notice::Completed
        } else {
            Notice::Failed
        });
        match result {
            Ok(Some(_)) => self.governor.compacted(),
            Ok(None) => {}
            Err(Error::Compaction(error)) if self.governor.can_go_on_after(order, &error) => {
                self.session.note_setback(error.into());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn run_compaction(
        &mut self,
        options: CompactOptions,
    ) -> Result<Option<CompactionReport>, Error> {
        let (order, committed_before) = (options.order(), self.session.compactions.len());
        self.session.compacting_for = Some(order.reason());
        let outcome = self.ask_engine(options).await;
        self.session.compacting_for = None;
        self.session.reconcile().await?;

        let is_committed = self.session.compactions.len() > committed_before;
        match outcome {
            Err(error @ Error::Storage(_)) => return Err(error),
            Err(error) if is_committed => self.session.note_setback(error),
            Ok(_) if is_committed => {}
            Ok(Some(report)) => self.session.adopt(&report.with_reason(order.reason())).await?,
            unchanged => return unchanged,
        }
        self.last_usage = None;
        let report = self.session.compactions.last().cloned();
        self.engine.after_compaction(order, &mut self.session).await;
        Ok(report)
    }

    async fn ask_engine(
        &mut self,
        options: CompactOptions,
    ) -> Result<Option<CompactionReport>, Error> {
        let timeout = self.session.shared().config.compaction().timeout();
        let is_committing = Arc::default();
        self.session.is_committing = Arc::clone(&is_committing);
        let deadline = async {
            Delay::new(timeout.saturating_add(TIMEOUT_GRACE)).await;
            while is_committing.load(Ordering::Relaxed) {
                Delay::new(TIMEOUT_GRACE).await;
            }
            Err(SummaryError::Timeout.into())
        };
        let failure =
            match future::or(self.engine.compact(options, &mut self.session), deadline).await {
                Ok(CompactOutcome::Compacted(report)) => return Ok(Some(*report)),
                Ok(CompactOutcome::Failed(why)) => why,
                Ok(_) => return Ok(None),
                Err(error) => match Error::from(error) {
                    Error::Engine(error) if error.kind() == EngineErrorKind::Summarizer => {
                        error.to_string()
                    }
                    error => return Err(error),
                },
            };
        Err(compaction::Error::EngineFailed(failure).into())
    }

    fn notify_user(&self, notice: Notice) {
        if self.session.shared().config.compaction().notify_user() {
            self.session.notify(notice);
        }
    }
}
