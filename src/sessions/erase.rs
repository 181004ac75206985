//! Removing a conversation or an agent for good, from storage and from the engines.

use std::collections::HashSet;

use parking_lot::Mutex;
use turnkeep_context::EraseCall;
use turnkeep_session_store::{AgentId, SessionKey};
use turnkeep_storage::{self as storage, MaintenanceReport, Pending};

use crate::upkeep::{let_go, maintenance};
use crate::{Error, Sessions};

impl Sessions {
    /// Removes a conversation for good, with its threads, subagents, branches and cron runs.
    ///
    /// Once this returns `Ok`, their text and their address are in no transcript, archive, temporary
    /// file or backup of the store, and every registered engine has erased its copy. It waits for
    /// turns that are under way, and works after maintenance has removed the row too.
    ///
    /// # Errors
    ///
    /// [`NotErased`](storage::Error::NotErased) names what is left, and
    /// [`Busy`](storage::Error::Busy) a turn that did not end in time. Call it again after any error.
    pub async fn erase(&self, key: &SessionKey) -> Result<MaintenanceReport, Error> {
        let (route, found) = (self.route_key(key), self.look_up(key).await?);
        // A spelling with no row of its own may have had the lowercase key, if nobody else has that.
        let is_vacant = found.get().is_none()
            && self.row(&SessionKey::new(route.key().as_str())).await?.is_none();
        let key = if is_vacant { route.key() } else { found.key() };

        let erased = Mutex::new(HashSet::new());
        let report = self.erase_in(found.agent(), key, &erased).await?;
        // OpenClaw lets one agent spawn a subagent of another.
        for agent in self.agents().await?.iter().filter(|agent| *agent != found.agent()) {
            let Ok(rows) = self.rows(agent).await else { continue };
            for (child, row) in rows {
                let parent = child.parent(&row).filter(|parent| parent.agent().is_some());
                if parent.is_some_and(|parent| erased.lock().contains(&parent)) {
                    self.erase_in(agent, &child, &erased).await?;
                }
            }
        }
        Ok(report)
    }

    /// Removes all of an agent's conversations for good.
    ///
    /// # Errors
    ///
    /// As [`erase`](Self::erase), and [`Refused`](storage::Error::Refused) if other agents keep their
    /// sessions in the same folder.
    pub async fn delete_agent(&self, agent: &AgentId) -> Result<MaintenanceReport, Error> {
        let forget = |key, sessions| self.erase_in_engines(agent, key, sessions);
        let report = maintenance(&self.shared, agent).delete_agent(&forget).await?;
        let_go(&self.shared, agent, &report).await;
        Ok(report)
    }

    async fn erase_in(
        &self,
        agent: &AgentId,
        key: &SessionKey,
        erased: &Mutex<HashSet<SessionKey>>,
    ) -> Result<MaintenanceReport, Error> {
        let forget = |key: SessionKey, sessions| {
            erased.lock().insert(key.clone());
            self.erase_in_engines(agent, key, sessions)
        };
        let report = maintenance(&self.shared, agent).erase(key, &forget).await?;
        let_go(&self.shared, agent, &report).await;
        Ok(report)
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
