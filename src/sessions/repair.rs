//! Repairs a damaged transcript.

use turnkeep_session_store::{AgentId, ArchiveReason, SessionKey, archive_name};
use turnkeep_storage::LockLog;
use turnkeep_transcript::{repair, restore_header};

use crate::sessions::shared::new_session_id;
use crate::store::RowCell;
use crate::{Error, Sessions};

impl Sessions {
    /// Repairs the session's transcript, and returns whether there was anything to repair.
    ///
    /// The new transcript has a header and none of the damage that reading works around. The
    /// original is kept as a `bak` archive. No turn needs this.
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] if the key has no row. [`Error::Transcript`] if the file is past
    /// repair: [`reset`](Self::reset) the session. [`Error::Storage`] if the session stays `Busy`
    /// or the backend is `Unavailable`: retry later.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::{Error, SessionKey};
    ///
    /// assert!(!sessions.repair(&key).await?, "the transcript is intact");
    /// let unused = SessionKey::new("agent:main:unused");
    /// assert!(matches!(sessions.repair(&unused).await, Err(Error::NoSession { .. })));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn repair(&self, key: &SessionKey) -> Result<bool, Error> {
        let found = self.look_up(key).await?;
        self.repair_listed(found.agent(), found.key()).await
    }

    /// Repairs the transcript of a row as [`rows`](Self::rows) lists it, without routing its key.
    ///
    /// The key may be in an old form or name another agent. Otherwise this is
    /// [`repair`](Self::repair).
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] if the key has no row. [`Error::Transcript`] if the file is past
    /// repair: [`reset`](Self::reset) the session. [`Error::Storage`] if the session stays `Busy`
    /// or the backend is `Unavailable`: retry later.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// let agent = AgentId::default();
    /// for (key, _) in sessions.rows(&agent).await? {
    ///     assert!(!sessions.repair_listed(&agent, &key).await?, "the transcript is intact");
    /// }
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn repair_listed(&self, agent: &AgentId, key: &SessionKey) -> Result<bool, Error> {
        let lease = self.shared.lease(agent, key).await?;
        let cell = RowCell::read(&self.shared.storage, agent, key).await?;
        let row = cell.existing()?;
        let Some(log) = cell.transcript().await? else { return Ok(false) };
        self.shared.backend().lock_log(LockLog::new(&lease, log.name())).await?;
        let (now, original_end) = (self.shared.now(), log.end().await?);

        let header =
            self.shared.header(key, row, &row.session_id().unwrap_or_else(new_session_id), now);
        let (lacked_header, with_header) = log.copy(&lease, restore_header(header)).await?;
        let source = if lacked_header { with_header.log() } else { &log };
        let (repaired, mended) = source.copy(&lease, repair()).await?;
        let replacement = match (repaired, lacked_header) {
            (None, false) => None,
            (None, true) => Some(with_header),
            (Some(_), _) => with_header.discard(&lease).await.map(|()| Some(mended))?,
        };
        let is_changed = replacement.is_some();
        if let Some(replacement) = replacement {
            let backup = log.duplicate(&lease).await?;
            backup
                .keep_as(&lease, &archive_name(log.name(), ArchiveReason::Backup, now), None)
                .await?;
            replacement.keep_as(&lease, log.name(), original_end).await?;
        }
        self.shared.backend().release(lease).await?;
        Ok(is_changed)
    }
}
