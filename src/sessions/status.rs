//! The status of a session, for a reply to `/status`.

use std::fmt;

use turnkeep_compaction::Notice;
use turnkeep_session_store::{NextReset, Row, SessionKey};

use crate::sessions::open;
use crate::{Error, Sessions};

/// A session's context size, compaction count and next reset. `Display` formats a `/status` reply.
#[derive(Clone, Debug)]
pub struct Status {
    key: SessionKey,
    row: Row,
    next_reset: Option<NextReset>,
}

impl Sessions {
    /// Returns the status of the key's session as of its last turn, or `None` if it has none.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Status;
    ///
    /// let status: Status = sessions.status(&key).await?.expect("a session");
    /// assert_eq!(status.compaction_count(), 0);
    /// assert!(status.to_string().starts_with("Context: "));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn status(&self, key: &SessionKey) -> Result<Option<Status>, Error> {
        let cell = self.look_up(key).await?;
        let (key, Some(row)) = (cell.key().clone(), cell.get().cloned()) else { return Ok(None) };
        let (now, zone) = (self.shared.now(), &*self.shared.zone);
        let dated = open::with_start(&self.shared, &cell).await?;
        let next_reset = self.config().session().next_reset(&key, &dated, now, zone);
        Ok(Some(Status { key, row, next_reset }))
    }
}

impl Status {
    /// Returns the session's key, as it is stored.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the session's row, which has the model, the preferences and the checkpoints.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// Returns the size of the context in tokens, if it is known.
    pub fn context_tokens(&self) -> Option<u64> {
        self.row.fresh_total_tokens()
    }

    /// Returns the context window of the model that was last called.
    pub fn window(&self) -> Option<u64> {
        self.row.window()
    }

    /// Returns the number of the session's automatic compactions.
    pub fn compaction_count(&self) -> u64 {
        self.row.compaction_count().unwrap_or_default()
    }

    /// Returns when the session expires, and why. The first message after that starts a new one.
    pub fn next_reset(&self) -> Option<NextReset> {
        self.next_reset
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.context_tokens(), self.window()) {
            (Some(tokens), Some(window)) => {
                writeln!(formatter, "Context: {tokens} of {window} tokens")?
            }
            (Some(tokens), None) => writeln!(formatter, "Context: {tokens} tokens")?,
            (None, _) => writeln!(formatter, "Context: not measured yet")?,
        }
        Notice::Status { count: self.compaction_count() }.fmt(formatter)
    }
}
