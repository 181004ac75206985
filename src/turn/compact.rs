//! Carries out a compaction, with the built-in compactor or with a host's context engine.
//!
//! The built-in path continues in `session/commit.rs`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use futures_util::FutureExt;
use turnkeep_compaction::internal::Summarized;
use turnkeep_compaction::{self as compaction, CompactOptions, Notice, SummaryError};
use turnkeep_context::internal::{ModelCall, SummaryBasis};
use turnkeep_context::{CompactOutcome, EngineErrorKind, HostOperation, Request};

use super::Turn;
use crate::summaries::{SummaryRun, voiding};
use crate::{CompactionReport, Error, trace};

/// The extra time that an engine gets. If it delegates, the built-in compactor then times out first,
/// and its fallback can run.
const TIMEOUT_GRACE: Duration = Duration::from_secs(2);

impl Turn {
    /// Compacts the session now, as `/compact` does, for the model of `request`.
    ///
    /// `focus` says what the summary should dwell on. Everything is summarised, unless
    /// `keepRecentTokens` is configured. Returns `None` if there was nothing to compact, or a hook
    /// vetoed it.
    ///
    /// # Errors
    ///
    /// [`Error::Compaction`] if no summary could be made: the session is as it was, so go on or
    /// retry. [`Error::Engine`] if the engine fails or needs what the host lacks.
    /// [`Error::Storage`] as for [`append`](Self::append).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::CompactionReport;
    ///
    /// let report: Option<CompactionReport> = turn.compact(&request, Some("the route")).await?;
    /// assert!(report.is_some_and(|report| report.tokens_after() < Some(report.tokens_before())));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn compact(
        &mut self,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<Option<CompactionReport>, Error> {
        let (call, options) = self.manual_options(request, focus).await?;
        self.run_compaction(&call, options).await
    }

    /// Returns the run that [`compact`](Self::compact) would await, if it can do without the lease.
    pub(crate) async fn manual_summary(
        &mut self,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<Option<(SummaryRun, SummaryBasis)>, Error> {
        let (call, options) = self.manual_options(request, focus).await?;
        let Some(options) = self.engine.as_built_in(options) else { return Ok(None) };
        let (cache, facts) = self.session.planning(&call);
        let basis = cache.summary_basis(&facts, options.has_author());
        Ok(Some((self.session.snapshot(&self.state, &call, options), basis)))
    }

    /// Gives the next compaction the result of a [`manual_summary`](Self::manual_summary).
    pub(crate) fn supply_summary(&mut self, summarized: Summarized, basis: SummaryBasis) {
        self.state.supplied_summary = Some((summarized, basis));
    }

    async fn manual_options(
        &mut self,
        request: &Request,
        focus: Option<&str>,
    ) -> Result<(ModelCall, CompactOptions), Error> {
        let shared = self.session.shared().clone();
        shared.engines.check(HostOperation::ManualCompact)?;
        let call = self.session.model_call(request)?;
        self.session.reconcile().await?;
        let (cache, facts) = self.session.planning(&call);
        let options = cache.manual_compaction(&facts, shared.config.compaction());
        let options = focus.into_iter().fold(options, CompactOptions::with_instructions);
        self.engine.note_request(call.request());
        self.state.call = Some(call.clone());
        Ok((call, options))
    }

    /// Runs a compaction that the planner ordered, and reports to the planner how it went.
    pub(super) async fn auto_compact(
        &mut self,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Result<(), Error> {
        self.notify_user(Notice::Started);
        if options.order().takes_summary_written_ahead() {
            self.join_summary().await.inspect_err(|_| self.notify_user(Notice::Failed))?;
        }
        let result = match self.run_compaction(call, options.clone()).await {
            // The engine is in quarantine now, so the retry goes to the built-in compactor.
            Err(Error::Engine(error)) if error.kind() == EngineErrorKind::Engine => {
                self.note_setback(Error::Engine(error));
                self.run_compaction(call, options).await
            }
            result => result,
        };
        let is_compacted = matches!(result, Ok(Some(_)));
        self.notify_user(if is_compacted { Notice::Completed } else { Notice::Failed });
        match result {
            Ok(_) => _ = self.planner.on_compaction(Ok(is_compacted)),
            Err(Error::Compaction(error)) if self.planner.on_compaction(Err(&error)) => {
                self.note_setback(error);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn run_compaction(
        &mut self,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Result<Option<CompactionReport>, Error> {
        let span = trace::compact(self.session_id(), options.order().reason());
        let compaction = self.compact_and_follow(call, options);
        trace::traced(span, compaction, |span, report| {
            report.iter().for_each(|report| trace::compacted(span, report));
        })
        .await
    }

    async fn compact_and_follow(
        &mut self,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Result<Option<CompactionReport>, Error> {
        let (order, committed_before) = (options.order(), self.state.compactions.len());
        let outcome = match self.engine.takes(order) {
            false => self.session.compact(&mut self.state, call, options).await,
            true => self.compact_in_engine(options).await,
        };
        self.session.reconcile().await?;

        // Once a summary is stored it stands, whatever failed afterwards.
        let is_committed = self.state.compactions.len() > committed_before;
        match outcome {
            Err(error @ Error::Storage(_)) => return Err(error),
            Err(error) if is_committed => self.note_setback(error),
            Err(error) => return Err(error),
            Ok(_) if is_committed => {}
            Ok(CompactOutcome::Compacted(report)) => {
                self.session.adopt(&mut self.state, &report.with_reason(order.reason())).await?;
            }
            Ok(_) => return Ok(None),
        }
        self.planner.on_history_replaced();
        let report = self.state.compactions.last().cloned();
        let (engine, mut view) = self.engine_and_view();
        engine.after_compaction(order, &mut view).await;
        Ok(report)
    }

    /// Has the engine compact, until it times out or the session is reset. Neither cuts a commit short.
    async fn compact_in_engine(
        &mut self,
        options: CompactOptions,
    ) -> Result<CompactOutcome, Error> {
        let timeout = self.session.shared().config.compaction().timeout();
        let (is_committing, session) = (AtomicBool::new(false), self.session.reference());
        let deadline = async {
            let timeout =
                Delay::new(timeout.saturating_add(TIMEOUT_GRACE)).map(|()| SummaryError::Timeout);
            let reset = voiding::until_ending(&session).map(|()| SummaryError::Cancelled);
            let error = future::or(timeout, reset).await;
            while is_committing.load(Ordering::Relaxed) {
                Delay::new(TIMEOUT_GRACE).await;
            }
            Err(error.into())
        };
        let (engine, view) = self.engine_and_view();
        let mut view = view.compacting(options.order().reason(), &is_committing);
        match future::or(engine.compact(options, &mut view), deadline).await.map_err(Error::from) {
            Err(Error::Engine(error)) if error.kind() == EngineErrorKind::Summarizer => {
                Err(compaction::Error::EngineFailed(error.to_string()).into())
            }
            Ok(CompactOutcome::Failed(why)) => Err(compaction::Error::EngineFailed(why).into()),
            outcome => outcome,
        }
    }

    fn notify_user(&self, notice: Notice) {
        if self.session.shared().config.compaction().notify_user() {
            self.session.notify(notice);
        }
    }
}
