//! Brings a leased session's running totals up to date.

use turnkeep_transcript::internal::Ledger;

use super::LeasedSession;
use crate::Error;
use crate::store::bill;

impl LeasedSession {
    /// Counts the replies that the branch holds, if nothing else is new. Returns whether that was so.
    pub(crate) fn advance_bill(&mut self) -> bool {
        let has_uncounted_files = self.ledger.is_blank() && !self.row.predecessors().is_empty();
        !has_uncounted_files && self.ledger.advance(self.cached.journal.branch())
    }

    /// Counts every reply so far, reading the transcript if need be.
    pub(crate) async fn settle_bill(&mut self) -> Result<Ledger, Error> {
        if !self.advance_bill() {
            self.ledger = bill::settle(self.ledger.clone(), self.log(), &self.row).await?;
        }
        Ok(self.ledger.clone())
    }

    /// Returns the totals for the end of a turn. A long session that has never been counted is left
    /// for whoever first asks for them, so that no user waits for that.
    pub(crate) async fn closing_bill(&mut self) -> Result<Option<Ledger>, Error> {
        let is_short = self.branch().has_seen_all() && self.row.predecessors().is_empty();
        match self.ledger.is_blank() && !is_short {
            true => Ok(None),
            false => self.settle_bill().await.map(Some),
        }
    }

    /// Stores the totals, before a change to the files that would lose what they are counted from.
    pub(crate) async fn store_bill(&mut self) -> Result<(), Error> {
        let ledger = self.settle_bill().await?;
        self.try_update_row(|row| bill::set_ledger(row, &ledger)).await
    }
}
