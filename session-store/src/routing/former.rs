//! Finds rows that OpenClaw or format 0.1 stored under a key that today's rules do not produce.
//!
//! Such a row is never moved. A sender who has no row under the present key goes on in it, if it is
//! theirs.

use serde_json::json;

use super::address::Address;
use super::keys::main_thread_identity;
use super::{AGENT_FIELD, Route, Source};
use crate::id::AgentId;
use crate::key::SessionKey;
use crate::row::Row;

/// An agent and key under which earlier rules may have stored a conversation.
#[derive(Clone, Debug)]
pub struct FormerKey {
    /// The agent whose store to look in.
    pub agent: AgentId,
    /// The key to look under.
    pub key: SessionKey,
    /// Whether every direct message once went there, so that only the recorded sender may stay.
    was_shared: bool,
}

impl AgentId {
    /// Returns the folded id under which this agent was stored before its id had a hash, unless that
    /// store is another's. `configured` are the agents that the host has listed.
    #[doc(hidden)]
    pub fn former_store(&self, configured: &[Self]) -> Option<&Self> {
        // `main` is there without being listed, so only a list can show that it is nobody else.
        self.folded().filter(|folded| {
            !configured.contains(folded)
                && (**folded != Self::default() || configured.contains(self))
        })
    }
}

impl Row {
    /// Returns the id of the agent that opened the row. OpenClaw and format 0.1 did not note that.
    #[doc(hidden)]
    pub fn opened_by(&self) -> Option<&str> {
        self.text(AGENT_FIELD)
    }
}

impl Route<'_> {
    /// Lists where to look when the [chosen](Self::choose) key has no row, the likeliest first.
    ///
    /// `configured` are the agents that the host has listed. An agent whose id ends in a hash looks
    /// in the store of its folded name too, unless that store is another agent's.
    #[doc(hidden)]
    pub fn former_keys(&self, configured: &[AgentId]) -> Vec<FormerKey> {
        let mut places = self.former_keys_under(&self.agent);
        let Some(folded) = self.agent.folded() else { return places };
        if matches!(self.source, Source::Host) && self.key.agent().is_some() {
            // A whole key that spells the name out was stored as it is, in the folded name's store.
            let key = self.key.as_stored();
            places.push(FormerKey { agent: folded.clone(), key, was_shared: false });
        }
        if self.agent.former_store(configured).is_some() {
            places.extend(self.former_keys_under(folded));
        }
        places
    }

    /// Returns whether the row at one of the [former keys](Self::former_keys) is this
    /// conversation's.
    #[doc(hidden)]
    pub fn keeps(&self, place: &FormerKey, row: &Row) -> bool {
        let is_this_agents = row.opened_by().is_none_or(|id| id == self.agent.as_str());
        is_this_agents
            && match &self.source {
                Source::Message(address) if place.was_shared => address.is_exactly_that_of(row),
                _ => self.separate_key.is_none() || !self.belongs_to_another(row),
            }
    }

    fn former_keys_under(&self, agent: &AgentId) -> Vec<FormerKey> {
        let place = |was_shared| {
            move |key: SessionKey| FormerKey {
                agent: agent.clone(),
                key: key.as_stored(),
                was_shared,
            }
        };
        let is_present_key = |place: &FormerKey| {
            place.agent == self.agent
                && (place.key == self.key || Some(&place.key) == self.separate_key.as_ref())
        };
        let mut places = Vec::new();
        match &self.source {
            Source::Host => places.push(place(false)(self.key.moved_to(agent))),
            Source::Message(address) => {
                let key = self.settings.key_for(agent, address);
                let apart = self.former_identity(address).map(|identity| key.apart(&identity));
                // The host may have begun the conversation by its key before any message came.
                let by_host = key.case_sensitive();
                places.extend(apart.into_iter().chain([key]).chain(by_host).map(place(false)));

                if self.settings.dm_scope.is_none()
                    && address.id.is_some()
                    && !address.chat.is_shared()
                {
                    let main = self.settings.key_of_chat(agent, None, address);
                    let apart = main_thread_identity(address).map(|identity| main.apart(&identity));
                    places.extend(apart.into_iter().chain([main]).map(place(true)));
                }
            }
        }
        places.retain(|place| !is_present_key(place));
        places
    }

    /// Returns the identity in format 0.1, which told apart neither a group's accounts nor the
    /// people in a main session's thread.
    fn former_identity(&self, address: &Address) -> Option<String> {
        match self.settings.chat_part(address) {
            None => main_thread_identity(address),
            Some(_) if address.chat.is_shared() => {
                let Address { chat, channel, id, untrimmed, topic, thread, .. } = address;
                let id = untrimmed.as_ref().or(id.as_ref());
                Some(json!([chat, [channel], [id, topic], thread]).to_string())
            }
            Some(_) => self.settings.identity(address),
        }
    }
}
