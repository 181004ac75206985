//! Derives session keys from addresses, and decides which addresses are meant to share one.

use serde_json::json;

use super::Inbound;
use super::address::Address;
use crate::id::{AgentId, account_id, fold};
use crate::key::SessionKey;
use crate::row::Row;
use crate::settings::{DmScope, SessionSettings};

impl SessionSettings {
    /// Returns the whole key for one that a person typed, which may leave out the agent. `main` alone
    /// is the agent's main session, whatever these settings call that.
    pub fn resolve(&self, agent: &AgentId, key: &SessionKey) -> SessionKey {
        if key.as_str() == "main" {
            return self.main_session(agent);
        }
        let prefix = key.as_str().strip_suffix(key.rest()).unwrap_or_default();
        SessionKey::for_agent(agent, &format!("{prefix}{}", key.given_rest()))
    }

    /// Returns whether a key is an agent's main session, which the settings may make everyone share.
    #[doc(hidden)]
    pub fn is_main_session(&self, agent: &AgentId, key: &SessionKey) -> bool {
        [self.main_session(agent), SessionKey::under(agent, "main"), SessionKey::new("global")]
            .contains(key)
    }

    /// Returns whether a row was opened for a direct chat with the sender of `person`, through any
    /// account, or with an identity that is linked to theirs.
    #[doc(hidden)]
    pub fn is_chat_with(&self, person: &Inbound, row: &Row) -> bool {
        let (person, link) = (&person.address, |address| self.link_of(address).map(fold));
        Address::recorded_in(row, person).iter().any(|other| {
            let is_same = (&other.channel, &other.id, &other.untrimmed)
                == (&person.channel, &person.id, &person.untrimmed);
            let is_linked = link(person).is_some() && self.link_of(other).map(fold) == link(person);
            !other.chat.is_shared() && (is_same || is_linked)
        })
    }

    pub(super) fn main_session(&self, agent: &AgentId) -> SessionKey {
        match self.global_scope() {
            true => SessionKey::new("global"),
            false => SessionKey::under(agent, self.main_key()),
        }
    }

    pub(super) fn key_for(&self, agent: &AgentId, address: &Address) -> SessionKey {
        self.key_of_chat(agent, self.chat_part(address).as_deref(), address)
    }

    /// Returns the key of `chat`, or of the main session, or of the address's thread in either.
    pub(super) fn key_of_chat(
        &self,
        agent: &AgentId,
        chat: Option<&str>,
        address: &Address,
    ) -> SessionKey {
        match (chat, &address.thread) {
            (None, None) => self.main_session(agent),
            (Some(chat), None) => SessionKey::under(agent, chat),
            (chat, Some(thread)) => {
                SessionKey::under(agent, &format!("{}:thread:{thread}", chat.unwrap_or("main")))
            }
        }
    }

    /// Returns the part of a key that names the chat, or `None` for the main session.
    pub(super) fn chat_part(&self, address: &Address) -> Option<String> {
        let Address { chat, channel, account, .. } = address;
        let id = address.id_with_topic()?;
        if chat.is_shared() {
            return Some(format!("{channel}:{}:{id}", chat.as_str()));
        }
        let peer = self.link_of(address).unwrap_or(&id);
        match self.dm_scope() {
            DmScope::Main => None,
            DmScope::PerPeer => Some(format!("direct:{peer}")),
            DmScope::PerChannelPeer => Some(format!("{channel}:direct:{peer}")),
            DmScope::PerAccountChannelPeer => {
                Some(format!("{channel}:{}:direct:{peer}", account_id(account)))
            }
        }
    }

    pub(super) fn link_of(&self, address: &Address) -> Option<&str> {
        let peer = address.id_with_topic().filter(|_| !address.chat.is_shared())?;
        self.linked_name(&address.channel, &peer)
    }

    /// Returns the identity that a key is made from, with nothing folded and nothing ambiguous. Two
    /// addresses with one identity are meant to share a session. Everyone is meant to share the
    /// main one, which has none.
    ///
    /// Separate keys hold a hash of this text, so it must never change.
    pub(super) fn identity(&self, address: &Address) -> Option<String> {
        let Address { chat, channel, account, id, untrimmed, topic, thread } = address;
        let Some(id) = untrimmed.as_ref().or(id.as_ref()) else {
            return main_thread_identity(address);
        };
        let link = self.link_of(address);
        let place = match self.dm_scope() {
            _ if chat.is_shared() => json!([channel, account]),
            DmScope::Main if thread.is_none() => return None,
            DmScope::Main if link.is_some() => json!([]),
            DmScope::PerPeer => json!([]),
            DmScope::PerChannelPeer => json!([channel]),
            DmScope::Main | DmScope::PerAccountChannelPeer => json!([channel, account]),
        };
        let who = link.map_or(json!([id, topic]), |name| json!(fold(name)));
        Some(json!([chat, place, who, thread]).to_string())
    }
}

/// Returns the identity of a thread of the main session, whoever writes in it.
pub(super) fn main_thread_identity(address: &Address) -> Option<String> {
    address.thread.as_ref().map(|thread| json!(["main", thread]).to_string())
}
