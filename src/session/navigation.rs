//! Moves the end of a conversation to another place in its tree.

use turnkeep_context::internal::CutRecord;
use turnkeep_storage::Remove;
use turnkeep_transcript::internal::custom_entries;
use turnkeep_transcript::{self as transcript, Draft, EntryId, Scan};

use super::LeasedSession;
use crate::Error;
use crate::store::Merge;

impl LeasedSession {
    /// Moves the leaf to the place that `find` gives for an entry, in one write.
    pub(crate) async fn move_leaf(
        &mut self,
        id: &EntryId,
        find: fn(EntryId) -> Scan<Option<EntryId>>,
    ) -> Result<(), Error> {
        self.unfold(id).await?;
        let target = self.log().run(find(id.clone())).await.map_err(|error| match error {
            Error::Transcript { cause: transcript::Error::UnknownEntry(id), .. } => {
                Error::NoEntry { id }
            }
            error => error,
        })?;
        if target.as_ref() == self.branch().leaf() {
            return Ok(());
        }
        // What the host has kept from the model must not come back because a user edits a message.
        let exclusions = self.log().run(custom_entries(CutRecord::is_exclusion)).await?;
        let repeated = CutRecord::repeat_exclusions(&exclusions).map(|record| record.to_draft());
        self.append_all([Draft::leaf(target)].into_iter().chain(repeated).collect()).await.map(drop)
    }

    /// Merges back into the transcript the predecessors from the one that has an entry on. A successor
    /// lacks the history that its summary replaced, so no place before that summary is whole in it.
    pub(crate) async fn unfold(&mut self, id: &EntryId) -> Result<(), Error> {
        self.reconcile().await?;
        let mut logs = self.log().lineage_from(&self.row, id).await?;
        if logs.len() == 1 {
            return Ok(());
        }
        self.store_bill().await?;
        let merged = self.log().copy_merge(&self.lease, Merge::new(logs.clone()).await?).await?;
        self.cached.journal.replace(&self.lease, merged).await?;
        logs.pop();
        // Oldest first, so that what a crash leaves is still an unbroken run up to the transcript.
        for log in logs {
            let remove = Remove::new(log.agent(), log.name()).with_lease(&self.lease);
            self.shared.backend().remove(remove).await?;
        }
        Ok(self.shared.backend().sync(&self.lease).await?)
    }
}
