//! Erases a conversation or an agent permanently, from storage and from the engines.

use std::collections::HashMap;
use std::iter::successors;

use parking_lot::Mutex;
use turnkeep_context::EraseCall;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_session_store::{AgentId, Inbound, SessionKey};
use turnkeep_storage::internal::read_reservation;
use turnkeep_storage::{self as storage, MaintenanceReport, Pending};

use crate::sessions::maintenance::{evict_removed, maintenance};
use crate::store::RowCell;
use crate::summaries::voiding;
use crate::{Error, Sessions};

impl Sessions {
    /// Erases a conversation permanently, with its threads, subagents, branches and cron runs.
    ///
    /// Once this returns `Ok`, their text and their address are in no transcript, archive,
    /// temporary file or backup of the store, and every registered engine has erased its copy. It
    /// waits for turns that are under way, and works after maintenance has removed the row too.
    ///
    /// An archive whose row OpenClaw or turnkeep 0.1 removed does not say whose it was, so only
    /// retention or [`delete_agent`](Self::delete_agent) reaches it.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`], in which [`NotErased`](storage::Error::NotErased) names what is left,
    /// and [`Busy`](storage::Error::Busy) a turn that did not end in time. Retry after any error.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// let sender = Inbound::direct("telegram", "5550101");
    /// sessions.erase(&sessions.route(&sender).await?).await?;
    /// assert_eq!(sessions.find(&sender).await?, None);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn erase(&self, key: &SessionKey) -> Result<MaintenanceReport, Error> {
        let (route, found) = (self.route_key(key), self.look_up_exactly(key).await?);
        let (agent, erased) = (found.agent(), Mutex::default());
        let report = self.erase_in(agent, found.key(), &erased).await?;

        // A key with capitals may once have been stored in lowercase, unless that is another's now.
        let lowercase = route.key();
        if lowercase != found.key()
            && RowCell::read(&self.shared.storage, agent, lowercase).await?.get().is_none()
        {
            let holder = read_reservation(self.shared.backend(), agent, lowercase).await?;
            if holder.is_none_or(|row| route.choose(Some(&row), false) == lowercase) {
                self.erase_in(agent, lowercase, &erased).await?;
            }
        }
        // OpenClaw lets one agent spawn a subagent of another.
        let mut keys = std::mem::take(&mut *erased.lock());
        keys.retain(|key| key.agent().is_some());
        for other in self.agents().await?.iter().filter(|other| *other != agent) {
            for parent in maintenance(&self.shared, other).parents_among(&keys).await? {
                self.erase_in(other, &parent, &erased).await?;
            }
        }
        Ok(report)
    }

    /// Returns what [`erase`](Self::erase) would remove from the key's store, and removes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// assert_eq!(sessions.plan_erase(&key).await?.plan().rows()[0].key(), &key);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn plan_erase(&self, key: &SessionKey) -> Result<MaintenanceReport, Error> {
        let found = self.look_up_exactly(key).await?;
        self.plan_erase_in(found.agent(), found.key()).await
    }

    /// Returns a key's row for a call that destroys it. Keys fold case, so a key that was typed for
    /// the sender `Ada` would otherwise reach the conversation of `ada`.
    pub(super) async fn look_up_exactly(&self, key: &SessionKey) -> Result<RowCell, Error> {
        let found = self.look_up(key).await?;
        if found.get().is_some_and(|row| self.route_key(key).misspells_sender_of(row)) {
            let reason = format!(
                "{} belongs to a sender whose id differs in case from the one given; take the key \
                 from a listing, or from `Sessions::find`",
                found.key()
            );
            return Err(storage::Error::Refused { reason }.into());
        }
        Ok(found)
    }

    pub(super) async fn plan_erase_in(
        &self,
        agent: &AgentId,
        key: &SessionKey,
    ) -> Result<MaintenanceReport, Error> {
        let dry_run = maintenance(&self.shared, agent).with_dry_run(true);
        Ok(dry_run.erase(key, &|_, _| Box::pin(async { Ok(()) })).await?)
    }

    /// Erases all of a person's direct conversations as [`erase`](Self::erase) does, and returns their keys.
    ///
    /// They are those with any agent, through any of the channel's accounts, and under any identity that
    /// the config links to this one. What the person said in groups stays: [`purge`](Self::purge) that.
    ///
    /// # Errors
    ///
    /// As for [`erase`](Self::erase). If the person may have written in a main session that others share,
    /// the rest is erased, and [`NotErased`](storage::Error::NotErased) names that one.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// sessions.begin(&inbound.clone().with_account("second-bot")).await?.finish().await?;
    /// assert_eq!(sessions.erase_person("telegram", "5550101").await?.len(), 2);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "gdpr", alias = "delete_user")]
    pub async fn erase_person(&self, channel: &str, peer: &str) -> Result<Vec<SessionKey>, Error> {
        let (settings, person) = (self.config().session(), Inbound::direct(channel, peer));
        let (mut erased, mut left) = (Vec::new(), Vec::new());
        for agent in self.agents().await? {
            let rows = self.rows(&agent).await?;
            let theirs = rows.iter().filter(|(_, row)| settings.is_chat_with(&person, row));
            let mut keys = Vec::from_iter(theirs.map(|(key, _)| key.clone()));
            // Their files may have outlived the row, and a row that they share has another's address.
            let usual = self.route(&person.clone().with_agent(agent.clone())).await?;
            if !keys.contains(&usual) {
                keys.push(usual);
            }
            for key in keys {
                let has_row = rows.iter().any(|(other, _)| *other == key);
                if settings.is_main_session(&agent, &key) {
                    left.extend(
                        has_row.then(|| format!("{key} is a shared session; erase it by its key")),
                    );
                } else {
                    self.with_default_agent(agent.clone()).erase(&key).await?;
                    erased.extend(has_row.then_some(key));
                }
            }
        }
        if left.is_empty() { Ok(erased) } else { Err(storage::Error::NotErased { left }.into()) }
    }

    /// Erases all of an agent's conversations permanently.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`], as for [`erase`](Self::erase): retry it. It is
    /// [`Refused`](storage::Error::Refused) if other agents keep their sessions in the same folder.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// let agent = AgentId::default();
    /// sessions.delete_agent(&agent).await?;
    /// assert!(sessions.rows(&agent).await?.is_empty());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn delete_agent(&self, agent: &AgentId) -> Result<MaintenanceReport, Error> {
        let forget = |key, sessions| self.erase_in_engines(agent, key, sessions);
        let (find, upkeep) = (self.in_use(agent, None), maintenance(&self.shared, agent));
        let report = voiding::ending(&self.shared, find, upkeep.delete_agent(&forget)).await?;
        evict_removed(&self.shared, agent, &report).await;

        let Some(folded) = agent.former_store(&self.config().named_agents()).cloned() else {
            return Ok(report);
        };
        for (key, row) in self.rows(&folded).await? {
            if row.opened_by() == Some(agent.as_str()) {
                self.erase_in(&folded, &key, &Mutex::default()).await?;
            }
        }
        if self.rows(&folded).await?.iter().any(|(_, row)| row.opened_by().is_none()) {
            let left = format!(
                "the store of `{folded}` has older conversations that may be this agent's; if they \
                 are, delete the agent `{folded}` too"
            );
            return Err(storage::Error::NotErased { left: vec![left] }.into());
        }
        Ok(report)
    }

    async fn erase_in(
        &self,
        agent: &AgentId,
        key: &SessionKey,
        erased: &Mutex<Vec<SessionKey>>,
    ) -> Result<MaintenanceReport, Error> {
        let forget = |key: SessionKey, sessions| {
            erased.lock().push(key.clone());
            self.erase_in_engines(agent, key, sessions)
        };
        let (find, upkeep) = (self.in_use(agent, Some(key)), maintenance(&self.shared, agent));
        let report = voiding::ending(&self.shared, find, upkeep.erase(key, &forget)).await?;
        evict_removed(&self.shared, agent, &report).await;
        Ok(report)
    }

    /// Reads the row of `root`, and those of its threads and subagents that have a turn under way. With no
    /// `root`, it reads all of the agent's that have one.
    async fn in_use(
        &self,
        agent: &AgentId,
        root: Option<&SessionKey>,
    ) -> Result<Vec<RowCell>, Error> {
        let rows: HashMap<_, _> = self.rows(agent).await?.into_iter().collect();
        let mut cells = Vec::new();
        for (key, row) in &rows {
            // Rows that name each other as parents must not keep this going.
            let mut ancestors = successors(Some(key.clone()), |key| key.parent(rows.get(key)?))
                .take(rows.len() + 1);
            let is_in_use = row.has_flag(RowFlag::TurnUnfinished) || root == Some(key);
            if is_in_use && root.is_none_or(|root| ancestors.any(|key| key == *root)) {
                cells.push(RowCell::read(&self.shared.storage, agent, key).await?);
            }
        }
        Ok(cells)
    }

    fn erase_in_engines<'a>(
        &'a self,
        agent: &'a AgentId,
        key: SessionKey,
        sessions: Vec<String>,
    ) -> Pending<'a, ()> {
        Box::pin(async move {
            let call = EraseCall::new(agent.as_str(), key.as_str(), &sessions);
            let failures = self.engines().erase(call).await.into_iter();
            let left: Vec<_> = failures
                .map(|(engine, error)| {
                    format!("the copy of {key} in the engine `{engine}`: {error}")
                })
                .collect();
            if left.is_empty() { Ok(()) } else { Err(storage::Error::NotErased { left }) }
        })
    }
}
