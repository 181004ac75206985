//! A session whose lease is held: its row, its transcript, and all that writes to them.

mod cached;
mod call;
mod commit;
mod engine_host;
mod pins;
mod shaping;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use turnkeep_compaction::{CompactionReason, CompactionReport};
use turnkeep_context::{
    Assembly, CutLog, CutRecord, EngineSession, Maintained, PromptBuilder, Replacements,
};
use turnkeep_session_store::{Row, SessionId, SessionKey};
use turnkeep_storage::{Durability, Lease, LockLog};
use turnkeep_transcript::{Branch, Draft, EntryId};

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::{Log, Past, RowCell};

pub(crate) use cached::CachedSession;
pub(crate) use call::Call;
pub(crate) use pins::carry_over_reset;

pub(crate) struct LeasedSession {
    // Declared first, so that it is back in the cache before the lease lets the next turn in.
    live: CacheGuard,
    shared: Arc<Shared>,
    lease: Lease,
    session_id: SessionId,
    stored_row: RowCell,
    /// Differs from the stored row only if someone deleted or replaced that during the turn.
    row: Row,
    /// The model call that was last prepared.
    pub(crate) call: Option<Call>,
    /// What the engine last chose to show the model.
    assembled: Option<Assembled>,
    /// An earlier turn was never finished, and no prompt has been handed out since.
    pub(crate) has_unrecorded_requests: bool,
    /// The text of the workspace's `AGENTS.md`.
    pub(crate) instructions: Option<String>,
    /// Why the compaction under way was ordered. An engine may also compact of its own accord.
    pub(crate) compacting_for: Option<CompactionReason>,
    /// Set while a compaction is being stored, which its deadline must not cut short.
    pub(crate) is_committing: Arc<AtomicBool>,
    pub(crate) compactions: Vec<CompactionReport>,
    /// Failures that the turn got past.
    pub(crate) setbacks: Vec<Error>,
    /// A move that has begun. Nothing else is written until it is through.
    successor: Option<Successor>,
    /// An engine's walk through the past, and how many batches it has had.
    past: Option<(u64, Past)>,
}

struct Assembled {
    assembly: Assembly,
    /// The branch's last entry at the time.
    through: Option<EntryId>,
}

/// The session that the conversation is moving to.
struct Successor {
    session_id: SessionId,
    log: Log,
}

/// A session's cached state, which goes back to the cache however its turn ends.
struct CacheGuard {
    state: CachedSession,
    shared: Arc<Shared>,
}

impl Drop for CacheGuard {
    fn drop(&mut self) {
        let log = self.state.journal.log().clone();
        let id = log.id().clone();
        let state =
            mem::replace(&mut self.state, CachedSession::new(log, PromptBuilder::default()));
        let bytes = state.bytes_held();
        self.shared.sessions.put(id, state, bytes);
    }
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

        let cached = shared.sessions.take(log.id());
        let mut state = cached.unwrap_or_else(|| CachedSession::new(log, shared.prompt_builder()));
        state.journal.mark_stale();
        if state.journal.catch_up().await? {
            state.cut_log = None;
            state.mark = row.prompt_fingerprint();
        }
        Ok(Self {
            live: CacheGuard { state, shared: Arc::clone(shared) },
            shared: Arc::clone(shared),
            lease,
            session_id,
            stored_row,
            row,
            call: None,
            assembled: None,
            has_unrecorded_requests: false,
            instructions: None,
            compacting_for: None,
            is_committing: Arc::default(),
            compactions: Vec::new(),
            setbacks: Vec::new(),
            successor: None,
            past: None,
        })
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
        self.live.state.journal.log()
    }

    pub(crate) fn branch(&self) -> &Branch {
        self.live.state.journal.branch()
    }

    pub(crate) fn as_engine_session(&self) -> EngineSession {
        EngineSession::new(self.session_id.as_str())
            .with_key(self.key().as_str())
            .with_agent_id(self.lease.agent().as_str())
            .with_file(self.log().session_file())
    }

    /// Keeps a failure for the report. A long tool loop could meet the same one at every step.
    pub(crate) fn note_setback(&mut self, error: Error) {
        const MAX_SETBACKS: usize = 16;
        // The words of a summariser or an engine may quote the conversation.
        let cause =
            (!matches!(error, Error::Compaction(_) | Error::Engine(_))).then(|| error.to_string());
        tracing::warn!(key = %self.key(), cause, "the turn goes on after a failure");
        if self.setbacks.len() < MAX_SETBACKS {
            self.setbacks.push(error);
        }
    }

    /// Completes, or finds out about, whatever a failed or dropped call left half done.
    pub(crate) async fn reconcile(&mut self) -> Result<(), Error> {
        self.lease.progress();
        self.move_to_successor().await?;
        if self.live.state.journal.catch_up().await? {
            self.live.state.cut_log = None;
        }
        Ok(())
    }

    /// Appends one entry, and says whether it is new. One whose id is stored already is not.
    pub(crate) async fn append(&mut self, draft: Draft) -> Result<(EntryId, bool), Error> {
        self.reconcile().await?;
        if let Some(id) = draft.id()
            && self.has_stored(id).await?
        {
            return Ok((id.clone(), false));
        }
        if let Some(target) = draft.target()
            && !self.live.state.journal.contains(&target).await?
        {
            return Err(self.log().unreadable(turnkeep_transcript::Error::UnknownEntry(target)));
        }
        let now = self.shared.now();
        let header = self.shared.header(self.key(), self.row(), &self.session_id, now);
        Ok((self.live.state.journal.append(&self.lease, draft, &header, now).await?, true))
    }

    /// A message is redelivered soon after its turn, but that turn may have moved to a successor.
    async fn has_stored(&mut self, id: &EntryId) -> Result<bool, Error> {
        if self.live.state.journal.contains(id).await? {
            return Ok(true);
        }
        match self.row.predecessors().last() {
            Some(name) => Ok(self.log().sibling(name).index().await?.1.contains(id)),
            None => Ok(false),
        }
    }

    /// Appends an entry that may change what the branch's ledger says.
    pub(crate) async fn append_entry(&mut self, draft: Draft) -> Result<(EntryId, bool), Error> {
        self.live.state.cut_log = None;
        self.append(draft).await
    }

    pub(crate) async fn append_record(&mut self, record: &CutRecord) -> Result<(), Error> {
        self.append(Draft::custom(record.custom_type(), record.data().clone())).await?;
        if let Some(cut_log) = &mut self.live.state.cut_log {
            cut_log.add(record);
        }
        Ok(())
    }

    pub(crate) async fn rewrite(
        &mut self,
        replacements: Replacements,
    ) -> Result<Maintained, Error> {
        self.reconcile().await?;
        self.live.state.journal.make_writable(&self.lease).await?;
        let scan = replacements.rewrite(self.branch(), self.shared.now());
        let rewrite = self.log().run(scan).await?;
        let Some((_, mut last)) = rewrite.new_ids().last().cloned() else {
            return Ok(Maintained::unchanged("no message could be replaced"));
        };
        let new_ids: HashMap<_, _> = rewrite.new_ids().iter().cloned().collect();
        let carried = CutLog::of(self.branch()).carry(|old| new_ids.get(old).cloned());
        self.live.state.journal.append_lines(&self.lease, rewrite.copies()).await?;
        if let Some(record) = carried {
            let cuts = Draft::custom(record.custom_type(), record.data().clone());
            (last, _) = self.append(cuts.on_side()).await?;
        }
        // Nothing has changed until the leaf moves, and it must not reach the disk before its branch.
        self.sync().await?;
        self.append_entry(Draft::leaf(Some(last))).await?;
        Ok(Maintained::rewritten(rewrite.rewritten_entries() as u64, rewrite.bytes_freed()))
    }

    /// Changes the row, on top of whatever others have changed in it.
    ///
    /// A row that was deleted, or pointed at another session, is no longer this conversation's. It
    /// is left alone, and the key's next turn follows it.
    pub(crate) async fn update_row(
        &mut self,
        mut change: impl FnMut(&mut Row) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let ours = [
            Some(&self.session_id),
            self.successor.as_ref().map(|successor| &successor.session_id),
        ];
        let is_ours = |row: &Row| row.session_id().is_some_and(|id| ours.contains(&Some(&id)));
        let mut changed = self.row.clone();
        let update = self.stored_row.update(&self.shared.storage, Some(&self.lease), |stored| {
            let stored = stored.filter(|row| is_ours(row));
            changed = stored.unwrap_or(&self.row).clone();
            change(&mut changed)?;
            Ok(stored.map(|_| changed.clone()))
        });
        update.await?;
        self.row = changed;
        Ok(())
    }

    /// Makes what was appended survive a power cut, unless the host has traded that away.
    pub(crate) async fn sync(&mut self) -> Result<(), Error> {
        if self.shared.storage.durability == Durability::Power {
            self.shared.backend().sync(&self.lease).await?;
        }
        Ok(())
    }

    pub(crate) async fn release(self) -> Result<(), Error> {
        let Self { live, shared, lease, .. } = self;
        drop(live);
        Ok(shared.backend().release(lease).await?)
    }
}
