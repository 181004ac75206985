//! A session whose lease is held: its row, its transcript, and all that writes to them.

mod bill;
mod cached;
mod commit;
mod engine_host;
mod navigation;
mod pins;
mod reference;
mod successor;

use std::collections::HashMap;
use std::sync::Arc;

use turnkeep_compaction::FlushState;
use turnkeep_context::internal::{CutLog, CutRecord, Facts, ModelCall, PromptCache};
use turnkeep_context::{EngineSession, Maintained, Replacements, Request};
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{Row, SessionId, SessionKey};
use turnkeep_storage::{Durability, Lease, LockLog};
use turnkeep_transcript::internal::Ledger;
use turnkeep_transcript::{Branch, Draft, EntryId, Header, Item, Message, find_entry};

use self::cached::CacheGuard;
use self::successor::Successor;
use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::{Log, RowCell, RowWrite};

pub(crate) use cached::CachedSession;
pub(crate) use engine_host::EngineView;
pub(crate) use pins::carry_over_reset;
pub(crate) use reference::SessionRef;

/// A session whose lease is held, through which every write to its row and transcript goes.
pub(crate) struct LeasedSession {
    // Declared first, so that it is back in the cache before the lease lets the next turn in.
    cached: CacheGuard,
    shared: Arc<Shared>,
    lease: Lease,
    session_id: SessionId,
    stored_row: RowCell,
    /// Differs from the stored row only if someone deleted or replaced that during the turn.
    row: Row,
    /// An unfinished move to a successor. Nothing else is written until it is complete.
    successor: Option<Successor>,
    /// The running totals, which may be ahead of the row's.
    ledger: Ledger,
}

impl LeasedSession {
    /// Resumes the session that the stored row names.
    pub(crate) async fn resume(
        shared: &Arc<Shared>,
        lease: Lease,
        stored_row: RowCell,
    ) -> Result<Self, Error> {
        let no_session = || Error::NoSession { key: lease.key().clone() };
        let row = stored_row.get().ok_or_else(no_session)?.clone();
        let session_id = row.session_id().ok_or_else(no_session)?;
        let log = shared.storage.locate(lease.agent(), lease.key(), &row).await?;
        let log = log.ok_or_else(no_session)?;
        shared.backend().lock_log(LockLog::new(&lease, log.name())).await?;

        let mut cached = CacheGuard::take(shared, log);
        cached.journal.mark_stale();
        if cached.journal.catch_up().await? {
            cached.prompts.reload(row.prompt_fingerprint());
        }
        let shared = Arc::clone(shared);
        let ledger = crate::store::bill::ledger(&row);
        Ok(Self { cached, shared, lease, session_id, stored_row, row, successor: None, ledger })
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn key(&self) -> &SessionKey {
        self.lease.key()
    }

    pub(crate) fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    pub(crate) fn row(&self) -> &Row {
        &self.row
    }

    pub(crate) fn log(&self) -> &Log {
        self.cached.journal.log()
    }

    pub(crate) fn branch(&self) -> &Branch {
        self.cached.journal.branch()
    }

    pub(crate) fn as_engine_session(&self) -> EngineSession {
        EngineSession::new(self.session_id.as_str())
            .with_key(self.key().as_str())
            .with_agent_id(self.lease.agent().as_str())
            .with_file(self.log().session_file())
    }

    pub(crate) fn prompts(&self) -> &PromptCache {
        &self.cached.prompts
    }

    pub(crate) fn prompts_mut(&mut self) -> &mut PromptCache {
        &mut self.cached.prompts
    }

    /// Returns the planner's two inputs for `call`: the prompt cache, and the session as it is now.
    pub(crate) fn planning<'a>(
        &'a mut self,
        call: &'a ModelCall,
    ) -> (&'a mut PromptCache, Facts<'a>) {
        let CachedSession { journal, prompts, .. } = &mut *self.cached;
        let compactions = self.row.compaction_count().unwrap_or_default();
        let flushed_at = self.row.memory_flush_compaction_count();
        let is_declined = self.row.has_flag(RowFlag::FlushDeclined);
        let facts = Facts {
            branch: journal.branch(),
            call,
            pruning: self.shared.config.pruning(),
            flush_state: FlushState::new(compactions, flushed_at).with_declined(is_declined),
            now: self.shared.now(),
        };
        (prompts, facts)
    }

    /// Measures the context as the model of `call` would be sent it.
    pub(crate) fn context_tokens(&mut self, call: &ModelCall) -> u64 {
        let (cache, facts) = self.planning(call);
        cache.measure(&facts).context().total()
    }

    /// Returns the call of `request`, within the limits that its provider has stated to this session.
    pub(crate) fn model_call(&self, request: &Request) -> Result<ModelCall, Error> {
        self.shared.model_call(request, &self.prompts().stated_limits)
    }

    /// Returns the header with which this session's transcript would begin now.
    fn header(&self) -> Header {
        self.shared.header(self.key(), self.row(), &self.session_id, self.shared.now())
    }

    /// Brings the session in line with storage after a failed or dropped call left work half done.
    pub(crate) async fn reconcile(&mut self) -> Result<(), Error> {
        self.lease.progress();
        self.move_to_successor().await?;
        self.cached.journal.catch_up().await.map(drop)
    }

    /// Appends one entry, and returns its id and whether it is new.
    pub(crate) async fn append(&mut self, draft: Draft) -> Result<(EntryId, bool), Error> {
        if let Some(again) = self.cached.journal.has_unanswered_write().then(|| draft.clone()) {
            match self.append_if_new(again).await {
                Err(error) if error.is_conflict() => {}
                appended => return appended,
            }
        }
        self.append_if_new(draft).await
    }

    async fn append_if_new(&mut self, draft: Draft) -> Result<(EntryId, bool), Error> {
        self.reconcile().await?;
        if let Some(id) = draft.id()
            && self.has_stored(id).await?
        {
            return Ok((id.clone(), false));
        }
        if let Some(target) = draft.target()
            && !self.cached.journal.contains(&target).await?
        {
            return Err(self.log().unreadable(turnkeep_transcript::Error::UnknownEntry(target)));
        }
        Ok((self.write_entries(vec![draft]).await?.remove(0), true))
    }

    /// Appends new entries in one write, and returns their ids.
    pub(crate) async fn append_all(&mut self, drafts: Vec<Draft>) -> Result<Vec<EntryId>, Error> {
        if let Some(again) = self.cached.journal.has_unanswered_write().then(|| drafts.clone()) {
            match self.write_entries(again).await {
                Err(error) if error.is_conflict() => {}
                appended => return appended,
            }
        }
        self.write_entries(drafts).await
    }

    async fn write_entries(&mut self, drafts: Vec<Draft>) -> Result<Vec<EntryId>, Error> {
        self.reconcile().await?;
        let now = self.shared.now();
        let header = self.shared.header(self.key(), self.row(), &self.session_id, now);
        self.cached.journal.append(&self.lease, drafts, &header, now).await
    }

    /// Returns whether this transcript or its predecessor has the id. A message is redelivered soon
    /// after its turn, but that turn may have moved to a successor.
    async fn has_stored(&mut self, id: &EntryId) -> Result<bool, Error> {
        if self.cached.journal.contains(id).await? {
            return Ok(true);
        }
        match self.row.predecessors().last() {
            Some(name) => Ok(self.log().sibling(name).index().await?.1.contains(id)),
            None => Ok(false),
        }
    }

    /// Returns whether the transcript has the entry, but the model no longer sees it.
    pub(crate) async fn is_out_of_view(&mut self, id: &EntryId) -> Result<bool, Error> {
        self.reconcile().await?;
        let is_live = self.branch().entries().iter().any(|entry| entry.id() == id);
        Ok(!is_live && self.cached.journal.contains(id).await?)
    }

    /// Returns the message with this id, if the session began as a fork that had it.
    pub(crate) async fn inherited(&self, id: &EntryId) -> Result<Option<Message>, Error> {
        let began = self.row.session_started_at();
        let entry = self.log().run(find_entry(id.clone())).await?;
        let copied = entry.filter(|entry| Some(entry.timestamp()) < began && !entry.is_purged());
        Ok(copied.and_then(|entry| entry.message().cloned()))
    }

    pub(crate) async fn append_record(&mut self, record: &CutRecord) -> Result<(), Error> {
        self.append(record.to_draft()).await.map(drop)
    }

    /// Replaces messages by appending a copy of the branch, with its cuts, and moving the leaf to it.
    pub(crate) async fn rewrite(
        &mut self,
        replacements: Replacements,
    ) -> Result<Maintained, Error> {
        self.reconcile().await?;
        self.cached.journal.make_writable(&self.lease).await?;
        let scan = replacements.rewrite(self.branch(), self.shared.now());
        let rewrite = self.log().run(scan).await?;
        let Some((_, mut last)) = rewrite.new_ids().last().cloned() else {
            return Ok(Maintained::unchanged("no message could be replaced"));
        };
        let new_ids: HashMap<_, _> = rewrite.new_ids().iter().cloned().collect();
        let mut cut_log = CutLog::of(self.branch());
        let is_copied = |item: &&Item| item.entry_id().is_some_and(|id| new_ids.contains_key(id));
        cut_log.add(&CutRecord::withdraw_summaries(self.branch().items().iter().filter(is_copied)));
        let carried = cut_log.carry(|old| new_ids.get(old).cloned());
        self.cached.journal.append_lines(&self.lease, rewrite.copies()).await?;
        if let Some(record) = carried {
            (last, _) = self.append(record.to_draft().on_side()).await?;
        }
        // Nothing has changed until the leaf moves, and it must not reach the disk before its branch.
        self.sync().await?;
        self.append(Draft::leaf(Some(last))).await?;
        Ok(Maintained::rewritten(rewrite.rewritten_entries() as u64, rewrite.bytes_freed()))
    }

    /// Turns one of the row's flags on or off. It writes only if that changes the flag.
    pub(crate) async fn set_flag(&mut self, flag: RowFlag, is_on: bool) -> Result<(), Error> {
        if self.row.has_flag(flag) == is_on {
            return Ok(());
        }
        self.update_row(|row| row.set_flag(flag, is_on)).await
    }

    /// Makes a change to the row that cannot fail, as [`Self::try_update_row`] does.
    pub(crate) async fn update_row(
        &mut self,
        mut change: impl FnMut(&mut Row) + Send,
    ) -> Result<(), Error> {
        let update = self.try_update_row(|row| {
            change(row);
            Ok(())
        });
        update.await
    }

    /// Changes the row, on top of whatever others have changed in it.
    ///
    /// A row that was deleted, or pointed at another session, is no longer this conversation's. It
    /// is left alone, and the key's next turn follows it.
    pub(crate) async fn try_update_row(
        &mut self,
        change: impl FnMut(&mut Row) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        self.write_row(RowWrite::Plain, change).await
    }

    /// Does what [`Self::sync`] and then [`Self::try_update_row`] do, in one call to the backend.
    pub(crate) async fn sync_and_update_row(
        &mut self,
        change: impl FnMut(&mut Row) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let syncs = self.shared.storage.durability == Durability::Power;
        self.write_row(if syncs { RowWrite::AfterSync } else { RowWrite::Plain }, change).await
    }

    async fn write_row(
        &mut self,
        write: RowWrite,
        mut change: impl FnMut(&mut Row) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let ours = [
            Some(&self.session_id),
            self.successor.as_ref().map(|successor| &successor.session_id),
        ];
        let is_ours = |row: &Row| row.session_id().is_some_and(|id| ours.contains(&Some(&id)));
        let mut changed = self.row.clone();
        let update = self.stored_row.update_as(write, Some(&self.lease), |stored| {
            let stored = stored.filter(|row| is_ours(row));
            changed = stored.unwrap_or(&self.row).clone();
            change(&mut changed)?;
            Ok(stored.map(|_| changed.clone()))
        });
        update.await?;
        self.row = changed;
        Ok(())
    }

    /// Syncs what was appended to disk, unless the host has chosen a lower durability.
    pub(crate) async fn sync(&mut self) -> Result<(), Error> {
        if self.shared.storage.durability == Durability::Power {
            self.shared.backend().sync(&self.lease).await?;
        }
        Ok(())
    }

    pub(crate) async fn release(self) -> Result<(), Error> {
        let Self { cached, shared, lease, .. } = self;
        drop(cached);
        Ok(shared.backend().release(lease).await?)
    }
}
