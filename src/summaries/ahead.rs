//! Writes a summary in the background, before its compaction is due.
//!
//! The run first claims the session in its row, so that replicas do not all write one. Its result is
//! stored as a custom entry, where any replica's turn finds it. Until then, turns of this process
//! reach the run itself: to take its result, or to wait for it if their prompt does not fit.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use turnkeep_compaction as compaction;
use turnkeep_compaction::internal::Summarized;
use turnkeep_context::internal::{PromptFingerprint, ReadySummary, SummaryBasis};
use turnkeep_session_store::internal::RowSignal;
use turnkeep_session_store::{Row, SessionId, SessionKey};

use super::SummaryRun;
use crate::Error;
use crate::session::{LeasedSession, SessionRef};

/// The time that a claim allows beyond the summary's own, for storing it.
const CLAIM_GRACE: Duration = Duration::from_secs(10);
/// The longest claim, whatever the timeout, so that a process that dies is soon replaced.
const LONGEST_CLAIM: Duration = Duration::from_mins(15);

/// `None` if there was nothing to summarise, or the session could not be claimed.
type Outcome = Result<Option<ReadySummary>, compaction::Error>;

type Work = BoxFuture<'static, Outcome>;

/// A run that is under way. Whoever awaits a clone drives it, so a turn never depends on the host's task.
pub(crate) type Running = Shared<Work>;

/// The runs of this process. Each lives only as long as a task or a turn holds it.
#[derive(Default)]
pub(crate) struct Runs(Mutex<HashMap<(SessionKey, SessionId), WeakShared<Work>>>);

impl Runs {
    pub(crate) fn get(&self, key: &SessionKey, id: &SessionId) -> Option<Running> {
        self.0.lock().get(&(key.clone(), id.clone()))?.upgrade()
    }

    fn forget(&self, key: &SessionKey, id: &SessionId) {
        self.0.lock().remove(&(key.clone(), id.clone()));
    }
}

/// A summary to write ahead, which has not been started.
pub(crate) struct Ahead {
    pub(crate) run: SummaryRun,
    pub(crate) basis: SummaryBasis,
    /// The last prompt of the finished turn that handed it out. A later turn hands out a fresher one.
    pub(crate) after_prompt: Option<PromptFingerprint>,
}

impl Ahead {
    /// Makes the run known to the session's turns, or returns the one that they know already.
    pub(crate) fn start(self) -> Running {
        let SessionRef { shared, key, id, .. } = self.run.session.clone();
        let mut runs = shared.summaries_ahead.0.lock();
        runs.retain(|_, run| run.upgrade().is_some());
        if let Some(running) = runs.get(&(key.clone(), id.clone())).and_then(WeakShared::upgrade) {
            return running;
        }
        let running = self.write().boxed().shared();
        runs.extend(running.downgrade().map(|weak| ((key, id), weak)));
        running
    }

    /// Writes the summary and stores it, as the background work of a turn that has finished.
    pub(crate) async fn write_and_store(self) -> Result<(), Error> {
        let session = self.run.session.clone();
        // Held to the end, so that a turn which has the lease meanwhile can take the result.
        let running = self.start();
        match running.clone().await? {
            Some(ready) => store(&session, &ready).await,
            None => Ok(()),
        }
    }

    async fn write(self) -> Outcome {
        let Self { mut run, basis, after_prompt } = self;
        let session = run.session.clone();
        let life = run.settings.timeout().min(LONGEST_CLAIM) + CLAIM_GRACE;
        let outcome = match claim(&session, after_prompt, life).await {
            Ok(true) => {
                // There is time to try again, so excerpts never stand in for a summariser that is down.
                run.settings = run.settings.with_extractive_fallback(false);
                let summarized = run.run().await;
                if let Ok(Summarized::Done(compaction)) = summarized {
                    return Ok(Some(ReadySummary { basis, compaction }));
                }
                // A claim that cannot be given up lapses.
                release_claim(&session).await.ok();
                summarized.map(|_| None)
            }
            Ok(false) => Ok(None),
            Err(error) => {
                tracing::warn!(gen_ai.conversation.id = session.id.as_str(), error.type = error.kind(), "no summary is written ahead");
                Ok(None)
            }
        };
        session.shared.summaries_ahead.forget(&session.key, &session.id);
        outcome
    }
}

/// Stores a summary under the session's lease, unless the session has ended.
pub(crate) async fn store(session: &SessionRef, ready: &ReadySummary) -> Result<(), Error> {
    let Some(mut leased) = session.resume().await? else { return Ok(()) };
    leased.store_ready_summary(ready).await?;
    leased.sync().await?;
    leased.release().await
}

/// Claims the session for one summary, and returns whether it was free and as the snapshot has it.
///
/// A claim of this process's own is no obstacle: its run was dropped, or this would not have started.
async fn claim(
    session: &SessionRef,
    after_prompt: Option<PromptFingerprint>,
    life: Duration,
) -> Result<bool, Error> {
    let (mut cell, shared, mut is_claimed) = (session.read_row().await?, &session.shared, false);
    let update = cell.update(None, |row| {
        let is_fresh =
            |row: &Row| after_prompt.is_none() || row.prompt_fingerprint() == after_prompt;
        let free = row.filter(|row| {
            session.is_in(row) && is_fresh(row) && !shared.is_summarized_elsewhere(row)
        });
        let mut claimed = free.cloned();
        if let Some(row) = &mut claimed {
            row.raise_signal(RowSignal::Summarizing, &shared.process, shared.now() + life);
        }
        is_claimed = claimed.is_some();
        Ok(claimed)
    });
    update.await?;
    Ok(is_claimed)
}

async fn release_claim(session: &SessionRef) -> Result<(), Error> {
    let mut cell = session.read_row().await?;
    let update = cell.update(None, |row| {
        let row = row.filter(|row| !session.shared.is_summarized_elsewhere(row)).cloned();
        Ok(row.and_then(|mut row| row.lower_signal(RowSignal::Summarizing).then_some(row)))
    });
    update.await
}

impl LeasedSession {
    /// Returns the session's run in this process, if there is one.
    pub(crate) fn running_summary(&self) -> Option<Running> {
        self.shared().summaries_ahead.get(self.key(), self.session_id())
    }

    /// Stores the result of the session's run in this process, if that has one.
    pub(crate) async fn collect_summary(&mut self) -> Result<(), Error> {
        match self.running_summary().as_ref().and_then(Shared::peek) {
            Some(Ok(Some(ready))) => self.store_ready_summary(ready).await,
            _ => Ok(()),
        }
    }

    async fn store_ready_summary(&mut self, ready: &ReadySummary) -> Result<(), Error> {
        self.reconcile().await?;
        if let Some(draft) = ready.to_draft(self.branch()) {
            self.append(draft).await?;
        }
        self.shared().summaries_ahead.forget(self.key(), self.session_id());
        if self.shared().is_summarized_elsewhere(self.row()) {
            return Ok(());
        }
        self.update_row(|row| _ = row.lower_signal(RowSignal::Summarizing)).await
    }
}
