//! Keeps pins and standing rules in view when someone else writes the summary.

use turnkeep_compaction::Carried;
use turnkeep_context::{CarriedSearch, reinstatement};
use turnkeep_transcript::walk;

use super::Conversation;
use crate::Error;
use crate::stored::Next;

/// The row's hint that the transcript holds pins or rules. It spares all other sessions a full read.
const CARRIES_FIELD: &str = "turnkeepCarries";

impl Conversation {
    /// Called before anything that is to be carried is stored.
    pub(crate) async fn note_carrying(&mut self) -> Result<(), Error> {
        if self.row().contains(CARRIES_FIELD) {
            return Ok(());
        }
        self.update_row(|row| Ok(row.set(CARRIES_FIELD, true)?)).await
    }

    /// Finds what another program's compaction left behind. The transcript is read once for each.
    pub(crate) async fn recover_carried(&mut self) -> Result<(), Error> {
        let is_carrying = self.row().contains(CARRIES_FIELD);
        let Some(mut search) =
            is_carrying.then(|| CarriedSearch::if_needed(self.branch())).flatten()
        else {
            return Ok(());
        };
        let mut reading = self.log().reading(walk());
        while let Next::Batch(entries) = reading.next().await? {
            self.lease.progress();
            entries.iter().for_each(|entry| search.feed(entry));
        }
        self.reinstate(search.finish()).await
    }

    pub(super) async fn reinstate(&mut self, carried: Carried) -> Result<(), Error> {
        if let Some(draft) = reinstatement(carried) {
            self.note_carrying().await?;
            self.append(draft).await?;
        } else if self.row().contains(CARRIES_FIELD) {
            self.update_row(|row| {
                row.remove(CARRIES_FIELD);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
