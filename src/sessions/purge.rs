//! Purges one message from every file that may hold it.

use std::collections::HashSet;

use turnkeep_context::EraseCall;
use turnkeep_session_store::{RowRemoval, SessionKey};
use turnkeep_storage::{self as storage, Lease, Remove};
use turnkeep_transcript::internal::{Purge, Purged};
use turnkeep_transcript::{self as transcript, Entry, EntryId, migrate};

use crate::session::LeasedSession;
use crate::store::{Log, RowCell};
use crate::{Error, Reader, Sessions};

impl Sessions {
    /// Deletes the content of one message for good, and leaves `[message removed]` in its place.
    ///
    /// Once this returns `Ok`, the text is in no transcript, archive or fork of the conversation, and
    /// no search finds it. If `key` is a fork that copied the message, it goes from the parent too.
    /// Other ids stay valid, and so do tool calls and their results.
    ///
    /// Every summary written since may quote the message, so those go too, with the standing rules in
    /// them and what the recall tools returned. The history that they covered comes back into view, and
    /// is summarised afresh when it does not fit. A reply that repeats the text is another message, which
    /// stays until you purge it. Pins and titles go if they share its words or one of its codes. What you
    /// have put in the row is yours to remove. Engines erase their copies of the conversation.
    ///
    /// It waits for turns that are under way. A crash leaves the session with the message or without it,
    /// and repeating the call finishes the work.
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] or [`Error::NoEntry`] if there is no such message. [`Error::Storage`], as for
    /// [`erase`](Self::erase): retry it.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let id = turn.append(Message::user("My card is 4111 1111 1111 1111.")).await?;
    /// turn.finish().await?;
    /// sessions.purge(&key, &id).await?;
    /// assert!(sessions.reader(&key).await?.unwrap().search("4111", 5).await?.is_empty());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "delete", alias = "redact", alias = "forget")]
    pub async fn purge(&self, key: &SessionKey, message: &EntryId) -> Result<(), Error> {
        let key = &self.first_holder(key, message).await?;
        let (lease, row) = self.lease_to_reset(&self.route_key(key)).await?;
        row.existing()?;
        let mut sessions = vec![LeasedSession::resume(&self.shared, lease, row).await?];
        let first = &sessions[0];
        let reader = Reader::new(first.log().clone(), first.key().clone(), first.row().clone());
        let purge = find(reader, message).await?.and_then(Purge::of);
        let mut purge = purge.ok_or_else(|| Error::NoEntry { id: message.clone() })?;

        // A thread takes no lease on the conversation that it forks, so one may turn up meanwhile.
        let mut done = HashSet::new();
        loop {
            let mut logs = self.lease_family(&mut sessions, message).await?;
            logs.retain(|log| done.insert(log.name().to_owned()));
            if logs.is_empty() {
                break;
            }
            purge = purge_logs(&sessions, logs, purge).await?;
        }

        // An earlier attempt may have changed all, and yet left the text in a database's own log. A
        // removal and a sync clear that.
        let (backend, lease) = (self.shared.backend(), sessions[0].lease());
        let unused = backend.layout(lease.agent()).temp_name();
        backend.remove(Remove::new(lease.agent(), &unused).with_lease(lease)).await?;
        backend.sync(lease).await?;

        let mut left = Vec::new();
        // The first lease ends last, so that SQLite then clears its WAL of all the old rows.
        for mut session in sessions.into_iter().rev() {
            session
                .update_row(|row| {
                    row.forget_checkpoint_summaries();
                    row.redact_receipt(purge.first_id());
                    row.void_context_size();
                })
                .await?;
            let (agent, ids) = (session.lease().agent(), session.row().family());
            let call = EraseCall::new(agent.as_str(), session.key().as_str(), &ids);
            let failures = self.engines().erase(call).await.into_iter();
            left.extend(
                failures
                    .map(|(engine, error)| format!("the copy in the engine `{engine}`: {error}")),
            );
            let log = session.log().clone();
            session.release().await?;
            self.shared.sessions.take(log.id());
        }
        if left.is_empty() { Ok(()) } else { Err(storage::Error::NotErased { left }.into()) }
    }

    /// Returns the key of the conversation in which a message was said. A thread or a subagent may have
    /// only a copy of it.
    async fn first_holder(&self, key: &SessionKey, id: &EntryId) -> Result<SessionKey, Error> {
        let entry_in = async |key: &SessionKey| match self.reader(key).await? {
            Some(reader) => find(reader, id).await,
            None => Ok(None),
        };
        let (mut cell, mut holder) = (self.look_up_exactly(key).await?, key.clone());
        // Rows that name each other as parents must not keep this going.
        let (mut seen, mut own) = (HashSet::new(), None);
        while let Some(parent) = cell.get().and_then(|row| cell.key().parent(row))
            && seen.insert(parent.clone())
        {
            if own.is_none() {
                own = entry_in(key).await?;
            }
            if let (Some(own), Some(theirs)) = (&own, entry_in(&parent).await?)
                && own.timestamp() == theirs.timestamp()
                && (own.is_purged() || theirs.is_purged() || own.message() == theirs.message())
            {
                holder = parent.clone();
            }
            cell = self.look_up(&parent).await?;
        }
        Ok(holder)
    }

    /// Adds the threads, subagents and branches of the first of `sessions` to them, and returns all of
    /// their files. That session's own transcript comes first.
    async fn lease_family(
        &self,
        sessions: &mut Vec<LeasedSession>,
        message: &EntryId,
    ) -> Result<Vec<Log>, Error> {
        let (live, key) = (sessions[0].log().clone(), sessions[0].key().clone());
        let family = self.plan_erase_in(live.agent(), &key).await?;
        let mut leased: HashSet<_> = sessions.iter().map(|session| session.key().clone()).collect();
        for key in family.plan().rows().iter().map(RowRemoval::key) {
            if leased.insert(key.clone()) {
                let lease = self.shared.lease(live.agent(), key).await?;
                let row = RowCell::read(&self.shared.storage, live.agent(), key).await?;
                match LeasedSession::resume(&self.shared, lease, row).await {
                    Err(Error::NoSession { .. } | Error::Transcript { .. }) => {}
                    session => sessions.push(session?),
                }
            }
        }
        let mut logs = Vec::new();
        for session in sessions {
            session.unfold(message).await?;
            session.store_bill().await?;
            logs.push(session.log().clone());
        }
        logs.extend(family.plan().files().iter().map(|file| live.sibling(file.name())));
        Ok(logs)
    }
}

async fn find(reader: Reader, id: &EntryId) -> Result<Option<Entry>, Error> {
    match reader.entry(id).await? {
        None => reader.with_earlier_sessions().await?.entry(id).await,
        entry => Ok(entry),
    }
}

/// Writes a purged copy of each log that needs one, and then puts the copies in place, the first last.
/// A repeated purge thus finds the message whole for as long as any other file has it.
async fn purge_logs(
    sessions: &[LeasedSession],
    mut logs: Vec<Log>,
    mut purge: Purge,
) -> Result<Purge, Error> {
    // A live transcript is locked by its own session's lease.
    let lease_of = |log: &Log| {
        let owner = sessions.iter().find(|session| session.log().name() == log.name());
        owner.unwrap_or(&sessions[0]).lease()
    };
    let mut copies = Vec::new();
    let mut outcome = async {
        loop {
            let reach = purge.reach();
            for log in std::mem::take(&mut logs) {
                let lease = lease_of(&log);
                let Some(end) = make_current(lease, &log).await? else { continue };
                let ((wider, purged), copy) = log.copy(lease, purge.clone().scan()).await?;
                purge = wider;
                match purged {
                    Purged::Unrelated => logs.push(log),
                    Purged::Already => {}
                    Purged::Rewritten => copies.push((log, end, copy)),
                }
            }
            if purge.reach() == reach {
                return Ok(());
            }
        }
    }
    .await;
    for (log, end, copy) in copies.into_iter().rev() {
        let lease = lease_of(&log);
        outcome = match outcome {
            Ok(()) => copy.keep_as(lease, log.name(), Some(end)).await.map(drop),
            Err(error) => Err(copy.abandon(lease, error).await),
        };
    }
    outcome?;
    Ok(purge)
}

/// Migrates a log of an old format, whose entries have no ids to go by, and returns its end. Another
/// program's trace of its prompts cannot be edited, and is removed.
async fn make_current(lease: &Lease, log: &Log) -> Result<Option<storage::Position>, Error> {
    if log.name().contains(".trajectory") {
        log.backend().remove(Remove::new(log.agent(), log.name()).with_lease(lease)).await?;
        return log.backend().sync(lease).await.map(|()| None).map_err(Error::from);
    }
    let end = log.end().await?;
    match log.copy(lease, migrate()).await {
        Ok((true, copy)) => copy.keep_as(lease, log.name(), end).await?.end().await,
        Ok(_) | Err(Error::Transcript { cause: transcript::Error::NotATranscript, .. }) => Ok(end),
        Err(error) => Err(error),
    }
}
