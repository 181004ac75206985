use serde_json::Value;
use turnkeep_compaction::internal::reminder;
use turnkeep_compaction::{Decision, FlushState, Load};
use turnkeep_context::{BuiltPrompt, Prompt, PromptSize, Reduction, Request, TurnOutcome};
use turnkeep_session_store::FlushOutcome;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_transcript::Draft;

use super::{Flush, Turn};
use crate::Error;
use crate::session::Call;

/// What the host is to do next. Any step but `Send` may be passed over by preparing again.
#[derive(Debug)]
#[non_exhaustive]
pub enum Step {
    /// Call the model with this prompt. Then append its reply, or [`recover`](Turn::recover).
    Send(Prompt),
    /// A compaction is near. Let the model save its notes first, or prepare again to decline.
    Flush(Flush),
}

impl Turn {
    /// Builds the prompt for the next model call: valid for its provider, within its window, and
    /// beginning with the last one unless its report says why not. Prunes and compacts as needed.
    ///
    /// If the prompt cannot be made to fit, the error has the size of each part.
    pub async fn prepare(&mut self, request: &Request) -> Result<Step, Error> {
        self.sent = None;
        let step = self.next_step(request).await;
        if step.is_err() {
            self.outcome = TurnOutcome::Failed;
        }
        step
    }

    async fn next_step(&mut self, request: &Request) -> Result<Step, Error> {
        let call = Call::new(self.session.shared(), request)?;
        self.session.call = Some(call.clone());
        self.session.reconcile().await?;
        if self.is_flush_out {
            self.record_flush(FlushOutcome::Declined).await?;
        }
        self.remind().await?;
        loop {
            let assembly = self.engine.assemble(&call.request, &mut self.session).await?;
            let built = self.session.shape(&call, assembly);
            match self.decide(&call, built.size())? {
                Decision::Compact(order) if request.is_stand_in() => {
                    if self.session.reduce(Reduction::History(order.target_tokens())).await? {
                        self.governor.compacted();
                    }
                }
                Decision::Flush if request.is_stand_in() => {}
                Decision::Compact(order) => {
                    self.obey(order, built.size().context().total()).await?
                }
                Decision::Truncate { excess_tokens, .. } => {
                    self.session.reduce(Reduction::Tokens(excess_tokens)).await?;
                }
                Decision::Flush => {
                    self.is_flush_out = true;
                    return Ok(Step::Flush(Flush::new(&self.session)));
                }
                _ => return self.hand_out(built).await.map(Step::Send),
            }
        }
    }

    fn decide(&mut self, call: &Call, size: &PromptSize) -> Result<Decision, Error> {
        let (load, limit) = (self.load(call, size), call.request.model().max_request_bytes());
        let (bytes, message_bytes) = (size.bytes(), size.message_bytes());
        if bytes <= limit {
            return Ok(self.governor.decide(&load)?);
        }
        let too_many_bytes = Error::TooManyBytes { bytes, message_bytes, limit };
        // A compaction would lose history for nothing.
        if size.overhead_bytes() >= limit {
            return Err(too_many_bytes);
        }
        self.governor.decide_oversized(&load).map_err(|_| too_many_bytes)
    }

    pub(super) fn load(&self, call: &Call, size: &PromptSize) -> Load {
        let row = self.row();
        let compactions = row.compaction_count().unwrap_or_default();
        // A long transcript calls for a compaction, which a stand-in leaves to the usual model.
        let transcript_bytes = if call.request.is_stand_in() { 0 } else { self.branch().log_len() };
        Load::new(call.budget, size.context())
            .with_overhead(size.overhead_tokens())
            .with_output_limit(call.request.max_output_tokens())
            .with_freeable_chars(size.freeable_chars())
            .with_transcript_bytes(transcript_bytes)
            .with_flush_state(FlushState::new(compactions, row.memory_flush_compaction_count()))
            .with_engine_estimate(self.session.engine_estimate())
            .with_engine(self.engine.role())
    }

    async fn hand_out(&mut self, built: BuiltPrompt) -> Result<Prompt, Error> {
        self.session.note_sent(&built).await?;
        let prompt = built.into_prompt();
        self.sent = Some(prompt.clone());
        Ok(prompt)
    }

    /// Stored, not added to one request, so that later requests still begin with this one.
    async fn remind(&mut self) -> Result<(), Error> {
        if !self.owes_reminder {
            return Ok(());
        }
        let shared = self.session.shared();
        let instructions = self.session.instructions.as_deref().unwrap_or_default();
        if let Some(text) = reminder(shared.config.compaction(), instructions, &shared.today()) {
            let draft = Draft::custom_message("turnkeep.reminder", Value::String(text), false);
            self.session.append(draft).await?;
        }
        self.owes_reminder = false;
        self.session
            .update_row(|row| {
                row.set_flag(RowFlag::ReminderDue, false);
                Ok(())
            })
            .await
    }
}
