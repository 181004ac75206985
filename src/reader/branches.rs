//! The reads that show a conversation's other branches.

use turnkeep_transcript::internal::{alternatives, branch_tail};
use turnkeep_transcript::{self as transcript, EntryId, Page, Scan};

use super::Reader;
use crate::Error;
use crate::store::Log;

impl Reader {
    /// Returns a message with the others that an edit or a regeneration has put in its place, oldest
    /// first. Its position in the list is the "2 of 3" of a chat's interface.
    ///
    /// # Errors
    ///
    /// [`Error::NoEntry`] if the session has no such message. [`Error::Storage`] if the backend fails:
    /// retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let first = turn.append(Message::user("And of Sweden?")).await?;
    /// turn.rewind(&first).await?;
    /// let second = turn.append(Message::user("And of Finland?")).await?;
    /// assert_eq!(turn.reader().alternatives(&second).await?, [first, second]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "siblings", alias = "versions")]
    pub async fn alternatives(&self, message: &EntryId) -> Result<Vec<EntryId>, Error> {
        let mut logs = self.logs().await?;
        // Only the file that a message was first written to is sure to have what is around it.
        logs.reverse();
        read_last_with(logs, message, || alternatives(message.clone())).await
    }

    /// Returns the last `count` messages of the branch that [`Turn::switch_to`](crate::Turn::switch_to)
    /// would go to, without switching. [`page_before`](Self::page_before) reads on along that branch.
    ///
    /// # Errors
    ///
    /// As for [`alternatives`](Self::alternatives).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let question = turn.append(Message::user("And of Sweden?")).await?;
    /// turn.append(Message::assistant("Stockholm.")).await?;
    /// turn.rewind(&question).await?;
    /// let page = turn.reader().branch_tail(&question, 1).await?;
    /// assert_eq!(page.items()[0].message().text(), "Stockholm.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn branch_tail(&self, message: &EntryId, count: usize) -> Result<Page, Error> {
        read_last_with(self.logs().await?, message, || branch_tail(message.clone(), count)).await
    }
}

/// Runs a scan on the last of `logs` that has the entry.
async fn read_last_with<T>(
    mut logs: Vec<Log>,
    id: &EntryId,
    scan: impl Fn() -> Scan<T>,
) -> Result<T, Error> {
    while let Some(log) = logs.pop() {
        match super::read(&log, &scan).await {
            Err(Error::Transcript { cause: transcript::Error::UnknownEntry(_), .. }) => {}
            read => return read,
        }
    }
    Err(Error::NoEntry { id: id.clone() })
}
