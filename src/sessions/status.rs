//! The status of a session, for a reply to `/status`.

use std::fmt;

use turnkeep_compaction::Notice;
use turnkeep_session_store::{NextReset, Row, SessionKey};
use turnkeep_transcript::Usage;
use turnkeep_transcript::internal::Totals;

use crate::sessions::open;
use crate::store::bill;
use crate::{Error, Sessions};

/// A session's context size, running totals, compaction count and next reset. `Display` formats a `/status` reply.
#[derive(Clone, Debug)]
pub struct Status {
    key: SessionKey,
    row: Row,
    next_reset: Option<NextReset>,
    totals: Totals,
    lifetime: Totals,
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
        let totals = bill::of_session(&row, cell.transcript().await?.as_ref()).await?;
        let lifetime = bill::of_lifetime(&row, &totals);
        Ok(Some(Status { key, row, next_reset, totals, lifetime }))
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

    /// Returns what the session has been billed for, by model, under names such as `openai/gpt-5`.
    ///
    /// Each call counts once: the replies on every branch, memory flushes, and summaries, whether they
    /// were used or not. A fork does not count what it copied.
    #[doc(alias = "cost", alias = "bill")]
    pub fn usage_by_model(&self) -> impl Iterator<Item = (&str, Usage)> {
        self.totals.by_model()
    }

    /// Returns the sum of [`usage_by_model`](Self::usage_by_model).
    pub fn usage(&self) -> Usage {
        self.usage_by_model().map(|(_, usage)| usage).sum()
    }

    /// Returns what the conversation has been billed for, by model, in this session and those that resets ended.
    pub fn lifetime_usage_by_model(&self) -> impl Iterator<Item = (&str, Usage)> {
        self.lifetime.by_model()
    }

    /// Returns the sum of [`lifetime_usage_by_model`](Self::lifetime_usage_by_model).
    pub fn lifetime_usage(&self) -> Usage {
        self.lifetime_usage_by_model().map(|(_, usage)| usage).sum()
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
        Notice::Status { count: self.compaction_count() }.fmt(formatter)?;
        write!(formatter, "\nSession: {}", self.key)?;
        for (model, usage) in self.usage_by_model() {
            let (input, output, reasoning) = (usage.input(), usage.output(), usage.reasoning());
            let (read, written) = (usage.cache_read(), usage.cache_write());
            write!(
                formatter,
                "\n{model}: {input} in, {output} out ({reasoning} reasoning), {read} read from the \
                 cache, {written} written to it"
            )?;
            usage.cost().iter().try_for_each(|cost| write!(formatter, ", ${cost:.4}"))?;
        }
        Ok(())
    }
}
