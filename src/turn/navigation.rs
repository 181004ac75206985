//! Edit, regenerate and undo: the methods that move a turn to another place in its conversation.

use turnkeep_transcript::EntryId;
use turnkeep_transcript::internal::{branch_end, entry_before};

use super::Turn;
use crate::Error;

impl Turn {
    /// Goes back to just before a message, even one that a compaction has summarised.
    ///
    /// To edit a user's message, rewind to it and append the new one. To regenerate a reply, rewind to
    /// it and call the model. To undo, rewind and finish. Nothing is deleted: the old branch is among
    /// the [`alternatives`](crate::Reader::alternatives). Later summaries and pins are undone with it.
    /// What the host has [excluded](Self::exclude), rewritten or unpinned stays so.
    ///
    /// # Errors
    ///
    /// [`Error::NoEntry`] if the session has no such message. [`Error::Storage`] as for
    /// [`append`](Self::append).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let typo = turn.append(Message::user("And of Swedn?")).await?;
    /// turn.rewind(&typo).await?;
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// assert_eq!(turn.branch().items().len(), 3);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "edit", alias = "regenerate", alias = "undo")]
    pub async fn rewind(&mut self, message: &EntryId) -> Result<(), Error> {
        self.session.move_leaf(message, entry_before).await?;
        self.planner.on_history_replaced();
        Ok(())
    }

    /// Switches to the branch that a message is on, and goes on from its end. If several branches pass
    /// through the message, it is the one that was last in use.
    ///
    /// # Errors
    ///
    /// [`Error::NoEntry`] if the session has no such entry. [`Error::Storage`] as for
    /// [`append`](Self::append).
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
    /// turn.switch_to(&question).await?;
    /// assert_eq!(turn.branch().items()[3].message().text(), "Stockholm.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "redo", alias = "checkout")]
    pub async fn switch_to(&mut self, message: &EntryId) -> Result<(), Error> {
        self.session.move_leaf(message, branch_end).await?;
        self.planner.on_history_replaced();
        Ok(())
    }
}
