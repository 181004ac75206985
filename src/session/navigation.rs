//! Moves the end of a conversation to another place in its tree.

use std::collections::{BTreeMap, HashMap};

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
use crate::store::{Log, Merge};

/// What the host has kept from the model, on any branch. It must not come back because a user edits a message.
struct Withheld {
    /// The entries that repeat each exclusion and each unpin.
    drafts: Vec<Draft>,
    /// The newest copy of each message that a rewrite has copied.
    copies: HashMap<EntryId, EntryId>,
}

impl Withheld {
    async fn read(log: &Log) -> Result<Self, Error> {
        let is_wanted = |entry: &Entry| CutRecord::is_exclusion(entry) || is_pin_change(entry);
        let entries = log.run(custom_entries(is_wanted)).await?;
        let exclusions = CutRecord::repeat_exclusions(&entries).map(|record| record.to_draft());
        let drafts = exclusions.into_iter().chain(repeat_unpins(&entries)).collect();
        Ok(Self { drafts, copies: log.run(newest_copies()).await? })
    }

    fn is_empty(&self) -> bool {
        self.drafts.is_empty() && self.copies.is_empty()
    }
}

impl LeasedSession {
    /// Moves the leaf to the place that `find` gives for an entry.
    pub(crate) async fn move_leaf(
        &mut self,
        id: &EntryId,
        find: fn(EntryId) -> Scan<Option<EntryId>>,
    ) -> Result<(), Error> {
        self.unfold(id).await?;
        self.complete_move().await?;
        let withheld = Withheld::read(self.log()).await?;
        // A client may know a message by the id that it had before a rewrite.
        let is_live = |copy: &&EntryId| self.branch().entries().iter().any(|it| it.id() == *copy);
        let id = withheld.copies.get(id).filter(is_live).unwrap_or(id);
        let target = self.log().run(find(id.clone())).await.map_err(|error| match error {
            Error::Transcript { cause: transcript::Error::UnknownEntry(id), .. } => {
                Error::NoEntry { id }
            }
            error => error,
        })?;
        if target.as_ref() == self.branch().leaf() {
            return Ok(());
        }
        self.set_flag(RowFlag::MoveUnfinished, !withheld.is_empty()).await?;
        self.append(Draft::leaf(target)).await?;
        if withheld.is_empty() { Ok(()) } else { self.withhold_again(withheld).await }
    }

    /// Completes a move that a crash or a failure cut short, before the model can see its branch.
    pub(crate) async fn complete_move(&mut self) -> Result<(), Error> {
        if !self.row.has_flag(RowFlag::MoveUnfinished) {
            return Ok(());
        }
        self.withhold_again(Withheld::read(self.log()).await?).await
    }

    async fn withhold_again(&mut self, Withheld { drafts, copies }: Withheld) -> Result<(), Error> {
        self.append_all(drafts).await?;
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

/// Returns an entry for each text whose last change was to unpin it.
fn repeat_unpins(entries: &[Entry]) -> impl Iterator<Item = Draft> {
    let mut is_pinned = BTreeMap::new();
    for change in entries.iter().filter(|entry| is_pin_change(entry)).filter_map(Entry::data) {
        match change {
            PinChange::Pin(text) => _ = is_pinned.insert(text, true),
            PinChange::Unpin(text) => _ = is_pinned.insert(text, false),
            _ => {}
        }
    }
    let unpinned = is_pinned.into_iter().filter(|(_, is_pinned)| !is_pinned);
    unpinned.map(|(text, _)| Draft::custom(PinChange::CUSTOM_TYPE, json!(PinChange::Unpin(text))))
}
