//! A turn's part in summaries that are written ahead: handing one out, expecting it, and joining it.

use std::sync::Arc;

use turnkeep_compaction::{self as compaction, CompactOptions, Order, SummaryError};
use turnkeep_context::PromptSize;
use turnkeep_context::internal::ModelCall;

use super::{Background, Turn};
use crate::Error;
use crate::summaries::ahead::{Ahead, store};

impl Turn {
    /// Takes the work of writing the next summary in the background, if a compaction is near.
    ///
    /// [`TurnReport::take_background`](crate::TurnReport::take_background) gives the same work when a
    /// turn ends. Call this as well in a long tool loop, after each [`prepare`](Self::prepare), and
    /// spawn what it returns.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// # fn spawn(_: turnkeep::Background) {}
    /// turn.prepare(&request).await?;
    /// if let Some(work) = turn.take_background() {
    ///     spawn(work);
    /// }
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn take_background(&mut self) -> Option<Background> {
        let (session, call) = (self.session.reference(), self.state.call.clone()?);
        session.shared.background_habit.note_asked();
        // A run that came to nothing is not repeated at every step of the loop.
        if self.summary_ahead.as_ref().is_some_and(|run| !matches!(run.peek(), Some(Ok(Some(_))))) {
            return None;
        }
        let (cache, facts) = self.session.planning(&call);
        let size = cache.measure(&facts);
        let running = self.summary_to_write(&call, &size)?.start();
        let held_by_turn = Arc::downgrade(self.summary_ahead.insert(Arc::new(running.clone())));
        let habit = Arc::clone(&session.shared.background_habit);
        let work = async move {
            match running.clone().await? {
                Some(ready) if held_by_turn.strong_count() == 0 => store(&session, &ready).await,
                _ => Ok(()),
            }
        };
        Some(Background::new(work, Some(habit)))
    }

    /// Returns the summary to write ahead for a context of this size, unless there is one already.
    pub(super) fn summary_to_write(
        &mut self,
        call: &ModelCall,
        size: &PromptSize,
    ) -> Option<Ahead> {
        let (cache, facts) = self.session.planning(call);
        let options = self.planner.ahead(cache, &facts, size, self.engine.role())?;
        let options = self.lacking_summary(call, options)?;
        if self.session.running_summary().is_some() {
            return None;
        }
        let (cache, facts) = self.session.planning(call);
        let basis = cache.summary_basis(&facts, options.has_author());
        Some(Ahead {
            basis,
            after_prompt: None,
            run: self.session.snapshot(&self.state, call, options),
        })
    }

    /// Stores a summary that has been finished meanwhile, and tells the planner if one is still to come.
    pub(super) async fn expect_summary(&mut self, call: &ModelCall) -> Result<(), Error> {
        self.session.collect_summary().await?;
        let options = CompactOptions::new(Order::threshold(call.budget()));
        let is_coming = (self.session.shared().background_habit.runs_work()
            || self.session.shared().is_summarized_elsewhere(self.row()))
            && self.lacking_summary(call, options).is_some();
        self.planner.expect_summary(is_coming);
        Ok(())
    }

    /// Waits for the summary that this process is writing, because a compaction cannot wait any longer.
    pub(super) async fn join_summary(&mut self) -> Result<(), Error> {
        let Some(running) = self.session.running_summary() else { return Ok(()) };
        match running.clone().await {
            Err(error @ compaction::Error::Summarizer(SummaryError::Cancelled)) => {
                return Err(error.into());
            }
            Err(compaction::Error::Summarizer(SummaryError::Timeout)) => {
                self.state.has_waited_in_vain = true
            }
            // After any other failure the compaction tries for itself, and reports its own result.
            _ => {}
        }
        self.session.collect_summary().await
    }

    /// Returns `options` for a summary that can be written ahead, if none is ready.
    fn lacking_summary(
        &mut self,
        call: &ModelCall,
        options: CompactOptions,
    ) -> Option<CompactOptions> {
        let plugins = &self.session.shared().plugins;
        // Excerpts take no time to pick.
        let may_be_slow = plugins.summarizer.is_some()
            || plugins.compaction_hook.is_some()
            || !plugins.compaction_providers.is_empty();
        let options =
            self.engine.as_built_in(options).filter(|_| may_be_slow && call.summarizes_ahead())?;
        let (cache, facts) = self.session.planning(call);
        cache.ready_summary(&facts, options.has_author()).is_none().then_some(options)
    }
}
