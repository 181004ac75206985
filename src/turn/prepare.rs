//! Carries out the planner's actions before a model call, and after one that failed.

use std::time::Duration;

use serde_json::Value;
use turnkeep_compaction::internal::reminder;
use turnkeep_context::internal::{Action, ModelCall, Recovery, TurnOutcome};
use turnkeep_context::{Prompt, Request};
use turnkeep_providers::{Diagnosis, Failure};
use turnkeep_session_store::FlushOutcome;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_transcript::Draft;

use super::{Flush, Turn};
use crate::{Error, trace};

/// The host's next step in a turn. Any step but `Send` may be skipped by preparing again.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// A prompt to send to the model. Then append its reply, or [`recover`](Turn::recover).
    Send(Prompt),
    /// A memory flush, offered because a compaction is near. Run it, or prepare again to decline.
    Flush(Flush),
}

impl Turn {
    /// Builds the prompt for the next model call, pruning and compacting as needed.
    ///
    /// The prompt is valid for its provider. It fits the window, unless an engine owns compaction
    /// and so answers for that. It has the previous prompt as a prefix, or its report says why not.
    ///
    /// # Errors
    ///
    /// [`Error::Compaction`] or [`Error::TooManyBytes`] if the prompt cannot be made to fit, with
    /// the size of each part, or if a compaction is cancelled, as by a reset: tell the user, and
    /// [`finish`](Self::finish). [`Error::Storage`] or [`Error::Transcript`] if the session cannot
    /// be read or written.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Message, Step};
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// let prompt = loop {
    ///     if let Step::Send(prompt) = turn.prepare(&request).await? {
    ///         break prompt;
    ///     }
    /// };
    /// assert_eq!(prompt.messages().len(), 3);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn prepare(&mut self, request: &Request) -> Result<Step, Error> {
        let request = self.planner.on_prepare(request);
        let span = trace::prepare(self.session_id(), &request);
        let step = trace::traced(span, self.next_step(&request), |span, step| {
            if let Step::Send(prompt) = step {
                trace::prepared(span, prompt);
            }
        });
        let step = step.await;
        step.inspect_err(|_| self.planner.set_outcome(TurnOutcome::Failed))
    }

    /// Classifies a failed model call, and arranges a retry if one could succeed.
    ///
    /// The remedy is a compaction, fewer images, a plainer history, or nothing for a transient
    /// fault. `Ok` means: wait for the [`retry_delay`](Self::retry_delay), and prepare again.
    /// Each model's retries are counted, so a loop that does so ends. A limit that the
    /// provider states is used for that model in this session from now on.
    ///
    /// # Errors
    ///
    /// [`Error::Provider`] if there is no remedy or no retry left, or the provider asks for a wait of
    /// over a minute: try a fallback model, or
    /// [`finish`](Self::finish). [`Error::NothingSent`] if no prompt is awaiting a reply.
    /// [`Error::Storage`] if the remedy cannot be stored.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Diagnosis, Error, Failure, Message};
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.prepare(&request).await?;
    /// let overloaded = Failure::new("Overloaded").with_status(529);
    /// assert_eq!(turn.recover(overloaded).await?, Diagnosis::Transient);
    ///
    /// turn.prepare(&request).await?;
    /// let refused = Failure::new("Invalid API key").with_status(401);
    /// assert!(matches!(turn.recover(refused).await, Err(Error::Provider { .. })));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn recover(&mut self, failure: Failure) -> Result<Diagnosis, Error> {
        let diagnosis = self.session.shared().plugins.classifier.classify(&failure);
        let now = self.session.shared().now();
        let planned =
            self.planner.on_failure(self.session.prompts_mut(), (&failure, diagnosis), now);
        let (diagnosis, recovery) = planned.ok_or(Error::NothingSent)?;
        if let Some(call) = &self.state.call {
            self.session.prompts_mut().stated_limits.learn(call, &diagnosis);
        }
        match recovery {
            Recovery::Retry => {}
            Recovery::RecordAndRetry(record) => self.session.append_record(&record).await?,
            Recovery::GiveUp => return Err(Error::Provider { failure, diagnosis }),
        }
        Ok(diagnosis)
    }

    /// Returns how long to wait after [`recover`](Self::recover), before preparing again.
    ///
    /// It is what the provider asked for, or else about a second, doubling with each retry. It is zero
    /// where the remedy was to change the prompt.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use std::time::Duration;
    /// use turnkeep::{Failure, Message};
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.prepare(&request).await?;
    /// turn.recover(Failure::new("Slow down.").with_status(429).with_header("Retry-After", "7")).await?;
    /// assert_eq!(turn.retry_delay(), Duration::from_secs(7));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "backoff", alias = "retry_after")]
    pub fn retry_delay(&self) -> Duration {
        self.planner.retry_delay()
    }

    async fn next_step(&mut self, request: &Request) -> Result<Step, Error> {
        let mut call = self.note_call(request)?;
        self.session.reconcile().await?;
        self.session.complete_move().await?;
        if self.is_flush_out {
            self.record_flush(FlushOutcome::Declined).await?;
        }
        self.append_reminder().await?;
        loop {
            let (engine, mut view) = self.engine_and_view();
            let assembly = engine.assemble(call.request(), &mut view).await?;
            self.expect_summary(&call).await?;
            let (cache, facts) = self.session.planning(&call);
            match self.planner.next(cache, &facts, assembly, self.engine.role())? {
                Action::Send(built) => {
                    if let Some(miscount) = built.size().miscount() {
                        self.state.miscount = Some(miscount);
                        let limits = &mut self.session.prompts_mut().stated_limits;
                        if limits.learn_from_cut(&call, miscount) {
                            call = self.note_call(request)?;
                            continue;
                        }
                    }
                    if let Some(record) = &built.record {
                        self.session.append_record(record).await?;
                    }
                    return Ok(Step::Send(
                        self.planner.hand_out(self.session.prompts_mut(), built),
                    ));
                }
                Action::Record(record) => self.session.append_record(&record).await?,
                Action::Compact(options) => self.auto_compact(&call, options).await?,
                Action::Flush => {
                    self.is_flush_out = true;
                    return Ok(Step::Flush(Flush::new(&self.session)));
                }
            }
        }
    }

    /// Returns the call of `request` under the limits that are known now, and makes it the turn's.
    fn note_call(&mut self, request: &Request) -> Result<ModelCall, Error> {
        Ok(self.state.call.insert(self.session.model_call(request)?).clone())
    }

    /// Appends the workspace's rules, if an earlier turn has compacted. They are stored, not added
    /// to one request, so that later requests still begin with this one.
    async fn append_reminder(&mut self) -> Result<(), Error> {
        if !self.owes_reminder {
            return Ok(());
        }
        let (shared, instructions) = (self.session.shared(), &self.state.workspace_instructions);
        if let Some(text) = reminder(shared.config.compaction(), instructions, &shared.today()) {
            let draft = Draft::custom_message("turnkeep.reminder", Value::String(text), false);
            self.session.append(draft).await?;
        }
        self.owes_reminder = false;
        self.session.set_flag(RowFlag::ReminderDue, false).await
    }
}
