//! Going back to the state that a compaction left.

use turnkeep_session_store::{Checkpoint, Row, SessionId, SessionKey};
use turnkeep_storage::Lease;
use turnkeep_transcript::{EntryId, fork, fork_through};

use crate::sessions::open::{routing, store_row};
use crate::sessions::shared::new_session_id;
use crate::store::Log;
use crate::{Error, Sessions};

impl Sessions {
    /// Begins a conversation under `new_key` from one of [`Row::checkpoints`] of `key`, which
    /// stays as it is. Both keys are of one agent.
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
        let (checkpoint, id, log) =
            self.copy_checkpoint(&lease, key, source, checkpoint_id).await?;
        let mut row =
            source.branched(key, &checkpoint, &id, &log.session_file(), self.shared.now());
        route.claim(&mut row);
        store_row(&self.shared, &lease, &mut cell, row).await?;
        self.shared.backend().release(lease).await?;
        Ok(id)
    }

    /// Takes a conversation back to one of its [`Row::checkpoints`], in a new session. What was
    /// said since stays in the old transcript, where search still finds it.
    pub async fn restore_checkpoint(
        &self,
        key: &SessionKey,
        checkpoint_id: &str,
    ) -> Result<SessionId, Error> {
        let (lease, mut cell) = self.lease(key).await?;
        let (storage, key, row) = (&self.shared.storage, lease.key(), cell.existing()?);
        let current = storage.locate(lease.agent(), key, row).await?;
        let current = current.ok_or_else(|| Error::NoSession { key: key.clone() })?;
        let (checkpoint, id, log) = self.copy_checkpoint(&lease, key, row, checkpoint_id).await?;
        cell.update(storage, Some(&lease), |stored| {
            let mut row = stored.ok_or_else(|| Error::NoSession { key: key.clone() })?.clone();
            row.restore(&checkpoint, &id, &log.session_file(), current.name(), self.shared.now());
            Ok(Some(row))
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
    ) -> Result<(Checkpoint, SessionId, Log), Error> {
        let missing = || Error::NoCheckpoint { key: key.clone(), id: checkpoint_id.to_owned() };
        let checkpoint = row.checkpoints().into_iter().find(|known| known.id() == checkpoint_id);
        let checkpoint = checkpoint.ok_or_else(missing)?;
        let source =
            self.shared.storage.locate(lease.agent(), key, &checkpoint.source().to_row()).await?;
        let source = source.ok_or_else(missing)?;
        source.end().await?.ok_or_else(missing)?;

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
        Ok((checkpoint, id, copy.keep_as(lease, copied.file_name(), None).await?))
    }
}
