//! Restores or branches a conversation from the checkpoint that a compaction left.

use turnkeep_session_store::{Checkpoint, Row, SessionId, SessionKey};
use turnkeep_storage::Lease;
use turnkeep_transcript::{Copied, EntryId, fork, fork_through};

use crate::sessions::open::{routing, store_row};
use crate::sessions::shared::new_session_id;
use crate::store::{Log, bill};
use crate::{Error, Sessions};

impl Sessions {
    /// Creates a conversation under `new_key` from a checkpoint of `key`, and returns its session
    /// id.
    ///
    /// The checkpoint is one of [`Row::checkpoints`]. Both keys are of one agent, and `key` stays
    /// as it is.
    ///
    /// # Errors
    ///
    /// [`Error::KeyTaken`] if `new_key` has a session, or [`Error::Row`] if it is too long: choose
    /// another. [`Error::NoSession`], [`Error::NoCheckpoint`] or [`Error::Transcript`] if the
    /// source is gone or unreadable. [`Error::Storage`] if the backend fails.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_history)]
    /// use turnkeep::SessionKey;
    ///
    /// sessions.compact(&key, &request, None).await?;
    /// let checkpoints = sessions.row(&key).await?.unwrap().checkpoints();
    /// let copy = SessionKey::new("agent:main:what-if");
    /// let id = sessions.branch_checkpoint(&key, checkpoints[0].id(), &copy).await?;
    /// assert_eq!(sessions.begin_key(&copy).await?.session_id(), &id);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn branch_checkpoint(
        &self,
        key: &SessionKey,
        checkpoint_id: &str,
        new_key: &SessionKey,
    ) -> Result<SessionId, Error> {
        let found = self.look_up(key).await?;
        let (key, source) = (found.key(), found.existing()?);
        let route =
            self.config().session().route_key(found.agent(), &new_key.moved_to(found.agent()));
        let (lease, mut cell) = routing::lease(&self.shared, &route).await?;
        if cell.get().is_some() {
            return Err(Error::KeyTaken { key: lease.key().clone() });
        }
        let (checkpoint, id, log, copied) =
            self.copy_checkpoint(&lease, key, source, checkpoint_id).await?;
        let mut row =
            source.branched(key, &checkpoint, &id, &log.session_file(), self.shared.now());
        route.claim(&mut row);
        bill::start_in_copy(&mut row, &copied, self.shared.now())?;
        store_row(&self.shared, &lease, &mut cell, row).await?;
        self.shared.backend().release(lease).await?;
        Ok(id)
    }

    /// Restores a conversation to one of its [`Row::checkpoints`], and returns the new session's
    /// id.
    ///
    /// What was said since stays in the old transcript, where search still finds it.
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] if the key has no session. [`Error::NoCheckpoint`] or
    /// [`Error::Transcript`] if the checkpoint is gone or unreadable: choose another.
    /// [`Error::Storage`] if the session stays `Busy` or the backend is `Unavailable`: retry later.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_history)]
    /// use turnkeep::SessionId;
    ///
    /// sessions.compact(&key, &request, None).await?;
    /// let checkpoints = sessions.row(&key).await?.unwrap().checkpoints();
    /// let id: SessionId = sessions.restore_checkpoint(&key, checkpoints[0].id()).await?;
    /// assert_eq!(sessions.begin(&inbound).await?.session_id(), &id);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn restore_checkpoint(
        &self,
        key: &SessionKey,
        checkpoint_id: &str,
    ) -> Result<SessionId, Error> {
        let (lease, mut cell) = routing::lease(&self.shared, &self.route_key(key)).await?;
        let (key, row) = (lease.key(), cell.existing()?);
        let no_session = || Error::NoSession { key: key.clone() };
        let current = cell.transcript().await?.ok_or_else(no_session)?;
        let (checkpoint, id, log, copied) =
            self.copy_checkpoint(&lease, key, row, checkpoint_id).await?;
        let ledger = bill::settle(bill::ledger(row), &current, row).await?;
        let ledger = ledger.in_copy(copied.leaf(), self.shared.now());
        cell.update(Some(&lease), |stored| {
            let mut row = stored.ok_or_else(no_session)?.clone();
            row.restore(&checkpoint, &id, &log.session_file(), current.name(), self.shared.now());
            bill::set_ledger(&mut row, &ledger).map(|()| Some(row))
        })
        .await?;
        self.shared.backend().release(lease).await?;
        Ok(id)
    }

    async fn copy_checkpoint(
        &self,
        lease: &Lease,
        key: &SessionKey,
        row: &Row,
        checkpoint_id: &str,
    ) -> Result<(Checkpoint, SessionId, Log, Copied), Error> {
        let missing = || Error::NoCheckpoint { key: key.clone(), id: checkpoint_id.to_owned() };
        let checkpoint = row.checkpoints().into_iter().find(|known| known.id() == checkpoint_id);
        let checkpoint = checkpoint.ok_or_else(missing)?;
        let source =
            self.shared.storage.locate(lease.agent(), key, &checkpoint.source().to_row()).await?;
        let mut source = source.ok_or_else(missing)?;
        if source.end().await?.is_none() {
            // An edit or a purge may have merged the file into a later one.
            let last = EntryId::new(checkpoint.source().entry().ok_or_else(missing)?);
            let live =
                self.shared.storage.locate(lease.agent(), key, row).await?.ok_or_else(missing)?;
            source = live.lineage_from(row, &last).await?.swap_remove(0);
            source.index().await?.1.contains(&last).then_some(()).ok_or_else(missing)?;
        }

        let id = new_session_id();
        let header = self
            .shared
            .header(lease.key(), row, &id, self.shared.now())
            .with_parent_session(&source.session_file());
        let scan = match checkpoint.source().entry() {
            Some(last) => fork_through(header, EntryId::new(last)),
            None => fork(header),
        };
        let (copied, copy) = source.copy(lease, scan).await?;
        Ok((checkpoint, id, copy.keep_as(lease, copied.file_name(), None).await?, copied))
    }
}
