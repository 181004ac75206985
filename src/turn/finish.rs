//! Ends a turn: the engine's last calls, a compaction if one is due, the row, and the release.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use turnkeep_context::PromptSize;
use turnkeep_context::internal::{BackgroundMaintenance, CutRecord, ModelCall, TurnOutcome};
use turnkeep_session_store::internal::{RowFlag, TurnUsage};

use super::{Background, Turn, TurnReport, TurnState};
use crate::session::{EngineView, SessionRef};
use crate::sessions::maintenance;
use crate::sessions::open::cron;
use crate::store::bill;
use crate::summaries::ahead::Ahead;
use crate::{Error, trace};

impl Turn {
    /// Ends the turn and releases its lease.
    ///
    /// Once this returns, the turn survives a power cut, unless the host has lowered the
    /// [`Durability`](crate::Durability).
    ///
    /// It first lets the engine catch up, compacts if the context is over its threshold and no
    /// summary is [left to the background](TurnReport::take_background), and updates the row.
    /// Call it after a failed model call too. Deliver the reply first, since it
    /// may take a while. Non-fatal errors are in [`TurnReport::setbacks`].
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails or the lease is lost, and [`Error::Transcript`] if
    /// the transcript has become unreadable. The session is freed and what was appended stays, so
    /// log the error.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.prepare(&request).await?;
    /// turn.append(Message::assistant("Stockholm.")).await?;
    /// let report = turn.finish().await?;
    /// assert!(report.context_tokens().is_some() && report.setbacks().is_empty());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn finish(self) -> Result<TurnReport, Error> {
        let span = trace::finish(self.session_id());
        trace::usage(&span, self.state.usage);
        trace::traced(span, self.close(), trace::finished).await
    }

    async fn close(mut self) -> Result<TurnReport, Error> {
        self.session.reconcile().await?;
        self.finish_in_engine().await?;
        // From here on, the task of a summary that is not finished stores it.
        let _running = self.summary_ahead.take().map(Arc::unwrap_or_clone);
        let size = self.compact_if_due().await?;
        let context_tokens = size.map(|size| size.context().total());
        self.note_cache_refresh().await?;
        self.record_turn(context_tokens).await?;

        let shared = Arc::clone(self.session.shared());
        let (agent, key) = (self.session.lease().agent().clone(), self.key().clone());
        let run = self.opening.session_id();
        if let Err(error) = cron::update_run(&shared, &agent, &key, run, self.row()).await {
            self.note_setback(error);
        }
        if let Some(miscount) = self.state.miscount.filter(|miscount| miscount.is_cut()) {
            tracing::warn!("{miscount}");
        }
        let background = self.background_work(size);
        let mut report = TurnReport {
            session_id: self.session_id().clone(),
            transcript: self.session.log().session_file(),
            start: self.started(),
            is_second_sender: self.opening.is_second_sender(),
            context_tokens,
            miscount: self.state.miscount,
            compactions: std::mem::take(&mut self.state.compactions),
            damage: self.branch().damage().to_vec(),
            quarantine: self.engine.quarantine(),
            maintenance: Vec::new(),
            setbacks: std::mem::take(&mut self.state.setbacks),
            flush: self.state.flush,
            background,
            habit: Arc::clone(&shared.background_habit),
            key,
        };
        report.setbacks.extend(self.engine.take_setbacks().into_iter().map(Error::from));

        // The turn is safe by now, so what fails from here on is only reported.
        report.setbacks.extend(self.session.release().await.err());
        let upkeep =
            maintenance::after_turn(&shared, &agent, &report.key, &mut report.maintenance).await;
        let refused_files = report.maintenance.iter().flat_map(|pass| pass.setbacks());
        report.setbacks.extend(refused_files.cloned().map(Error::from).chain(upkeep.err()));
        Ok(report)
    }

    /// Ends a turn that the host cancelled, and records it as aborted.
    ///
    /// Append any partial reply first, with [`StopReason::Aborted`](crate::StopReason::Aborted).
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] or [`Error::Transcript`], as for [`finish`](Self::finish). Log the error.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Message, StopReason};
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.append(Message::assistant("Stock").with_stop_reason(StopReason::Aborted)).await?;
    /// turn.abort().await?;
    /// assert_eq!(sessions.row(&key).await?.unwrap().get("abortedLastRun"), Some(true));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn abort(mut self) -> Result<TurnReport, Error> {
        self.planner.set_outcome(TurnOutcome::Aborted);
        self.finish().await
    }

    /// Ends a turn that made no model call, without notifying the engine.
    pub(crate) async fn release(mut self) -> Result<(), Error> {
        self.session.sync().await?;
        self.session.release().await
    }

    async fn finish_in_engine(&mut self) -> Result<(), Error> {
        let (outcome, compactions_before) = (self.planner.outcome(), self.state.compactions.len());
        let (engine, mut view) = self.engine_and_view();
        if let Err(error) = engine.finish(outcome, &mut view).await {
            self.note_setback(error);
            self.session.reconcile().await?;
        }
        if self.state.compactions.len() > compactions_before {
            self.planner.on_history_replaced();
        }
        Ok(())
    }

    /// Compacts if that is due, and returns the context's size afterwards if a model has been
    /// named.
    async fn compact_if_due(&mut self) -> Result<Option<PromptSize>, Error> {
        let Some(call) = self.state.call.clone() else { return Ok(None) };
        self.expect_summary(&call).await?;
        let (cache, facts) = self.session.planning(&call);
        let size = cache.measure(&facts);
        self.state.miscount = size.miscount().or(self.state.miscount);
        let Some(options) = self.planner.after_turn(cache, &facts, &size, self.engine.role())
        else {
            return Ok(Some(size));
        };
        if let Err(error) = self.auto_compact(&call, options).await {
            self.note_setback(error);
            self.session.reconcile().await?;
        }
        let (cache, facts) = self.session.planning(&call);
        Ok(Some(cache.measure(&facts)))
    }

    /// Returns the engine's deferred maintenance and the summary to write ahead, as one future.
    fn background_work(&mut self, size: Option<PromptSize>) -> Option<Background> {
        let (session, call) = (self.session.reference(), self.state.call.clone());
        let summary =
            call.as_ref().zip(size).and_then(|(call, size)| self.summary_to_write(call, &size));
        let summary =
            summary.map(|ahead| Ahead { after_prompt: self.row().prompt_fingerprint(), ..ahead });
        let habit = summary.is_some().then(|| Arc::clone(&session.shared.background_habit));
        let maintenance = self.engine.take_background();
        if maintenance.is_none() && summary.is_none() {
            return None;
        }
        let work = async move {
            let maintained =
                OptionFuture::from(maintenance.map(|job| maintain_later(session, call, job))).await;
            let summarized = OptionFuture::from(summary.map(Ahead::write_and_store)).await;
            maintained.into_iter().chain(summarized).collect()
        };
        Some(Background::new(work, habit))
    }

    async fn note_cache_refresh(&mut self) -> Result<(), Error> {
        let shared = self.session.shared();
        let call = self.state.call.as_ref().filter(|_| self.state.compactions.is_empty());
        let touch = call.and_then(|call| {
            CutRecord::cache_touch(call.request(), shared.config.pruning(), shared.now())
        });
        match touch {
            Some(record) => self.session.append_record(&record).await,
            None => Ok(()),
        }
    }

    /// Syncs the turn's messages, and records its end in the row.
    async fn record_turn(&mut self, context_tokens: Option<u64>) -> Result<(), Error> {
        let ledger = self.session.closing_bill().await?;
        let model = self.state.call.as_ref().map(|call| call.request().model());
        let usage = TurnUsage {
            model: model.map(|model| (model.provider(), model.id())),
            window: model.map(|model| model.window()),
            last_call: self
                .planner
                .last_usage()
                .map(|last| [last.input(), last.output(), last.cache_read(), last.cache_write()]),
            context_size: context_tokens,
            is_aborted: self.planner.outcome() == TurnOutcome::Aborted,
        };
        let (prompts, now) = (self.session.prompts(), self.session.shared().now());
        let (fingerprint, is_on_record) =
            (prompts.fingerprint.clone(), !prompts.has_unrecorded_requests);
        // A message that got no reply must still be able to get one after a reset.
        let is_handled = self.planner.outcome() != TurnOutcome::Failed;
        let receipts = if is_handled { &self.state.receipts[..] } else { &[] };
        let update = self.session.sync_and_update_row(|row| {
            row.record_turn(&usage, now);
            receipts.iter().for_each(|receipt| row.add_receipt(receipt));
            ledger.iter().try_for_each(|ledger| bill::set_ledger(row, ledger))?;
            if is_on_record {
                row.set_flag(RowFlag::TurnUnfinished, false);
            }
            Ok(fingerprint.iter().try_for_each(|each| row.set_prompt_fingerprint(each))?)
        });
        update.await
    }
}

/// Runs the engine's background job under the key's lease, so the session's next turn waits for it.
async fn maintain_later(
    session: SessionRef,
    call: Option<ModelCall>,
    job: BackgroundMaintenance,
) -> Result<(), Error> {
    let Some(mut session) = session.resume().await? else { return Ok(()) };
    let mut state = TurnState { call, ..TurnState::default() };
    job.run(&mut EngineView::new(&mut session, &mut state)).await?;
    session.sync().await?;
    session.release().await
}
