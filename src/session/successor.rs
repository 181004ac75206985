//! Moves a conversation to a successor transcript, which holds only what a compaction left in view.

use turnkeep_compaction::SessionTarget;
use turnkeep_compaction::internal::preserved;
use turnkeep_context::internal::ModelCall;
use turnkeep_session_store::{Row, SessionId};
use turnkeep_storage::LockLog;
use turnkeep_transcript::internal::Ledger;
use turnkeep_transcript::{Branch, bare_successor, successor};

use super::LeasedSession;
use crate::Error;
use crate::sessions::shared::new_session_id;
use crate::store::{Journal, Log, bill};

/// The successor session that a conversation is moving to.
pub(super) struct Successor {
    pub(super) session_id: SessionId,
    log: Log,
    /// The totals so far, which go on from where the successor's own entries begin.
    ledger: Ledger,
}

impl LeasedSession {
    pub(super) fn as_target(&self) -> SessionTarget {
        SessionTarget::new(self.session_id.as_str()).with_file(self.log().session_file())
    }

    /// Writes a successor and moves to it. Returns `false` if it would drop no history.
    pub(super) async fn write_successor(
        &mut self,
        call: Option<&ModelCall>,
        tokens_before: u64,
    ) -> Result<bool, Error> {
        let (session_id, ledger) = (new_session_id(), self.settle_bill().await?);
        let header = self
            .shared
            .header(self.key(), self.row(), &session_id, self.shared.now())
            .with_parent_session(&self.log().session_file());
        let (mut copied, mut copy) =
            self.log().copy(&self.lease, successor(header.clone())).await?;
        if let Some(call) = call.filter(|_| copied.is_some()) {
            let branch = copy.log().run(Branch::resume()).await?;
            let (cache, facts) = self.planning(call);
            if cache.undoes_compaction(&facts, &branch, tokens_before) {
                copy.discard(&self.lease).await?;
                (copied, copy) = self.log().copy(&self.lease, bare_successor(header)).await?;
            }
        }
        let Some(copied) = copied else { return Ok(false) };
        let log = copy.keep_as(&self.lease, copied.file_name(), None).await?;
        let ledger = ledger.in_copy(copied.leaf(), self.shared.now());
        self.successor = Some(Successor { session_id, log, ledger });
        self.reconcile().await.map(|()| true)
    }

    /// Moves to a successor that an engine wrote, and restores any pins that it lacks.
    pub(super) async fn follow_successor(&mut self, target: &SessionTarget) -> Result<(), Error> {
        if target.session_id() == self.session_id.as_str() {
            return Ok(());
        }
        let session_id = SessionId::parse(target.session_id())?;
        let mut row = Row::default();
        row.set("sessionId", &session_id)?;
        if let Some(file) = target.file() {
            row.set_session_file(file);
        }
        let log = self.shared.storage.locate(self.lease.agent(), self.key(), &row).await?;
        let log = log.ok_or_else(|| Error::NoSession { key: self.key().clone() })?;
        let (before, ledger) = (preserved(self.branch()), self.settle_bill().await?);
        self.successor = Some(Successor { session_id, log, ledger });
        self.reconcile().await?;
        if preserved(self.branch()).standing_text() != before.standing_text() {
            self.restore_pins(before).await?;
        }
        Ok(())
    }

    /// Completes a move that has begun: it points the row at the successor, and then the journal.
    /// Either step can be repeated.
    pub(super) async fn move_to_successor(&mut self) -> Result<(), Error> {
        let Some(Successor { session_id, log, ledger }) = &self.successor else { return Ok(()) };
        let (session_id, log, replaced) = (session_id.clone(), log.clone(), self.log().clone());
        let ledger = ledger.clone();
        self.shared.backend().lock_log(LockLog::new(&self.lease, log.name())).await?;
        let update = self.try_update_row(|row| {
            if row.session_id().as_ref() != Some(&session_id) {
                row.move_to_successor(&session_id, &log.session_file(), replaced.name());
            }
            bill::set_ledger(row, &ledger)
        });
        update.await?;
        self.cached.journal = Journal::new(log);
        (self.session_id, self.successor, self.ledger) = (session_id, None, ledger);
        Ok(())
    }
}
