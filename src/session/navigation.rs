//! Moves the end of a conversation to another place in its tree.

use std::collections::BTreeMap;

use serde_json::json;
use turnkeep_compaction::PinChange;
use turnkeep_context::Replacements;
use turnkeep_context::internal::CutRecord;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_storage::Remove;
use turnkeep_transcript::internal::{custom_entries, lost_replacements, newest_copies};
use turnkeep_transcript::{self as transcript, Draft, Entry, EntryId, Scan};

use super::LeasedSession;
use crate::Error;
use crate::store::Merge;

impl LeasedSession {
    /// Moves the leaf to the place that `find` gives for an entry.
    ///
    /// What the host has kept from the model, on any branch, must not come back because a user edits a
    /// message. So its exclusions, unpins and rewrites are repeated after the move.
    pub(crate) async fn move_leaf(
        &mut self,
        id: &EntryId,
        find: fn(EntryId) -> Scan<Option<EntryId>>,
    ) -> Result<(), Error> {
        self.unfold(id).await?;
        self.complete_move().await?;
        let copies = self.log().run(newest_copies()).await?;
        // A client may know a message by the id that it had before a rewrite.
        let is_live = |copy: &&EntryId| self.branch().entries().iter().any(|it| it.id() == *copy);
        let id = copies.get(id).filter(is_live).unwrap_or(id);
        let target = self.log().run(find(id.clone())).await.map_err(|error| match error {
            Error::Transcript { cause: transcript::Error::UnknownEntry(id), .. } => {
                Error::NoEntry { id }
            }
            error => error,
        })?;
        if target.as_ref() == self.branch().leaf() {
            return Ok(());
        }
        let repeated = self.choices_to_repeat(target.clone()).await?;
        self.set_flag(RowFlag::MoveUnfinished, !(copies.is_empty() && repeated.is_empty())).await?;
        self.append_all([Draft::leaf(target)].into_iter().chain(repeated).collect()).await?;
        self.repeat_rewrites().await
    }

    /// Completes a move of the leaf that a crash or a failure cut short.
    pub(crate) async fn complete_move(&mut self) -> Result<(), Error> {
        if !self.row.has_flag(RowFlag::MoveUnfinished) {
            return Ok(());
        }
        self.reconcile().await?;
        let repeated = self.choices_to_repeat(self.branch().leaf().cloned()).await?;
        self.append_all(repeated).await?;
        self.repeat_rewrites().await
    }

    /// Returns the entries that repeat the host's exclusions and unpins on the branch that ends at `end`.
    async fn choices_to_repeat(&self, end: Option<EntryId>) -> Result<Vec<Draft>, Error> {
        let is_choice = |entry: &Entry| CutRecord::is_exclusion(entry) || is_pin_change(entry);
        let choices = self.log().run(custom_entries(is_choice, end)).await?;
        let entries = Vec::from_iter(choices.iter().map(|(entry, _)| entry.clone()));
        let exclusions = CutRecord::repeat_exclusions(&entries).map(|record| record.to_draft());
        Ok(exclusions.into_iter().chain(repeat_unpins(&choices)).collect())
    }

    /// Makes the replacements that the branch lacks, which is the last step of an unfinished move.
    async fn repeat_rewrites(&mut self) -> Result<(), Error> {
        if !self.row.has_flag(RowFlag::MoveUnfinished) {
            return Ok(());
        }
        let copies = self.log().run(newest_copies()).await?;
        let lost = self.log().run(lost_replacements(copies)).await?;
        if !lost.is_empty() {
            self.rewrite(Replacements::new(lost)).await?;
        }
        self.sync().await?;
        self.set_flag(RowFlag::MoveUnfinished, false).await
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

fn is_pin_change(entry: &Entry) -> bool {
    entry.custom_type() == Some(PinChange::CUSTOM_TYPE)
}

/// Returns an entry for each text whose last change was to unpin it, unless the marked branch has that
/// change. There, a user may have given the rule again since.
fn repeat_unpins(choices: &[(Entry, bool)]) -> impl Iterator<Item = Draft> {
    // Whether each text is unpinned: by its last change on any branch, and on the marked one.
    let mut is_unpinned = BTreeMap::<String, (bool, bool)>::new();
    for (entry, is_on_branch) in choices.iter().filter(|(entry, _)| is_pin_change(entry)) {
        let (text, unpins) = match entry.data() {
            Some(PinChange::Pin(text)) => (text, false),
            Some(PinChange::Unpin(text)) => (text, true),
            _ => continue,
        };
        let known = is_unpinned.entry(text).or_default();
        *known = (unpins, if *is_on_branch { unpins } else { known.1 });
    }
    let lost = is_unpinned.into_iter().filter(|(_, is_unpinned)| *is_unpinned == (true, false));
    lost.map(|(text, _)| Draft::custom(PinChange::CUSTOM_TYPE, json!(PinChange::Unpin(text))))
}
