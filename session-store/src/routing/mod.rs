//! Which conversation a message belongs to.

mod address;
pub(crate) mod delivery;
mod inbound;

use serde_json::json;

use self::address::Address;
pub use self::inbound::Inbound;
use crate::id::{AgentId, account_id, fold};
use crate::key::SessionKey;
use crate::row::{Row, sha256_hex};
use crate::settings::{DmScope, SessionSettings};

/// Stands between a key and the hash that sets one sender's session apart from another's.
const APART: &str = ":apart:";
const HASH_DIGITS: usize = 32;

/// The keys that a message's conversation may be under.
///
/// Keys fold case and join ids with `:`, so the senders `Bob` and `bob` give the same one. The first
/// to write gets it, and the other gets a separate key. Read the rows under both, then [`choose`].
///
/// ```
/// use turnkeep_session_store::{DmScope, Inbound, Row, SessionSettings};
///
/// let settings = SessionSettings::default().with_dm_scope(DmScope::PerPeer);
/// let taken = Row::parse(r#"{"origin": {"provider": "irc", "from": "irc:Bob"}}"#)?;
///
/// let route = settings.route(&Inbound::direct("irc", "bob"));
/// assert_eq!(route.choose(None, false).as_str(), "agent:main:direct:bob");
/// assert_eq!(Some(route.choose(Some(&taken), false)), route.separate_key());
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
///
/// [`choose`]: Self::choose
#[derive(Clone, Debug)]
pub struct Route<'a> {
    settings: &'a SessionSettings,
    agent: AgentId,
    address: Address,
    key: SessionKey,
    separate_key: Option<SessionKey>,
    parent: Option<Box<Self>>,
}

impl SessionSettings {
    /// Works out where a message's conversation is kept. One that names no agent is for `main`.
    pub fn route(&self, inbound: &Inbound) -> Route<'_> {
        let agent = inbound.agent().cloned().unwrap_or_default();
        let mut route = Route::new(self, &agent, inbound.address.clone());
        if inbound.has_parent() {
            let around = Address { thread: None, ..inbound.address.clone() };
            let mut parent = Route::new(self, &agent, around);
            let named = inbound.parent.as_ref().map(|key| self.resolve(&agent, key));
            // Where the host names the chat around the thread, it means this sender's session there.
            if let Some(named) = named.filter(|named| *named != parent.key) {
                parent = Route { key: named, separate_key: None, ..parent };
            }
            route.parent = Some(Box::new(parent));
        }
        route
    }

    /// The whole key for one that a person typed, which may leave out the agent. `main` alone is the
    /// agent's main session, whatever these settings call that.
    pub fn resolve(&self, agent: &AgentId, key: &SessionKey) -> SessionKey {
        match key.as_str() {
            "main" => self.main_session(agent),
            other => SessionKey::for_agent(agent, other),
        }
    }

    fn main_session(&self, agent: &AgentId) -> SessionKey {
        match self.global_scope() {
            true => SessionKey::new("global"),
            false => SessionKey::under(agent, self.main_key()),
        }
    }

    fn key_for(&self, agent: &AgentId, address: &Address) -> SessionKey {
        match (self.chat_part(address), &address.thread) {
            (None, None) => self.main_session(agent),
            (Some(chat), None) => SessionKey::under(agent, &chat),
            (chat, Some(thread)) => {
                let chat = chat.as_deref().unwrap_or("main");
                SessionKey::under(agent, &format!("{chat}:thread:{thread}"))
            }
        }
    }

    /// The part of a key that names the chat, or `None` for the main session.
    fn chat_part(&self, address: &Address) -> Option<String> {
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

    fn link_of(&self, address: &Address) -> Option<&str> {
        let peer = address.id_with_topic().filter(|_| !address.chat.is_shared())?;
        self.linked_name(&address.channel, &peer)
    }

    /// What the key is made from, with nothing folded and nothing ambiguous. Two addresses with one
    /// identity are meant to share a session. Everyone is meant to share the main one, which has none.
    ///
    /// Separate keys hold a hash of this text, so it must never change.
    fn identity(&self, address: &Address) -> Option<String> {
        let Address { chat, channel, account, id, untrimmed, topic, thread } = address;
        let id = untrimmed.as_ref().or(id.as_ref());
        if self.chat_part(address).is_none() {
            return thread.as_ref().map(|thread| json!(["main", thread]).to_string());
        }
        let who = self.link_of(address).map_or(json!([id, topic]), |name| json!(fold(name)));
        let place = match self.dm_scope() {
            _ if chat.is_shared() => json!([channel]),
            DmScope::Main | DmScope::PerPeer => json!([]),
            DmScope::PerChannelPeer => json!([channel]),
            DmScope::PerAccountChannelPeer => json!([channel, account]),
        };
        Some(json!([chat, place, who, thread]).to_string())
    }
}

impl<'a> Route<'a> {
    fn new(settings: &'a SessionSettings, agent: &AgentId, address: Address) -> Self {
        let key = settings.key_for(agent, &address);
        let separate_key = settings.identity(&address).map(|identity| {
            SessionKey::new(&format!("{key}{APART}{}", &sha256_hex(&identity)[..HASH_DIGITS]))
        });
        Self { settings, agent: agent.clone(), address, key, separate_key, parent: None }
    }

    /// The agent whose store holds the keys.
    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    /// The key that the settings give the message.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The key that is this sender's alone. There is none for the main session, which all share.
    pub fn separate_key(&self) -> Option<&SessionKey> {
        self.separate_key.as_ref()
    }

    /// The route of the conversation whose history a new thread starts from.
    pub fn parent(&self) -> Option<&Self> {
        self.parent.as_deref()
    }

    /// Picks the key, given the row under [`Self::key`] and whether [`Self::separate_key`] has one.
    ///
    /// A sender who has a separate session keeps it, whatever becomes of the other row. Ask again
    /// once the key is leased, since another sender may have taken it in between.
    pub fn choose(&self, row: Option<&Row>, has_separate_row: bool) -> &SessionKey {
        // An id that imitates a separate key is never given that key.
        let must_part = has_separate_row
            || self.key.as_str().contains(APART)
            || row.is_some_and(|row| self.belongs_to_another(row));
        self.separate_key.as_ref().filter(|_| must_part).unwrap_or(&self.key)
    }

    fn belongs_to_another(&self, row: &Row) -> bool {
        match self.owner(row) {
            Some(owner) => self.settings.identity(&owner) != self.settings.identity(&self.address),
            // The links have changed since the row was opened. It is for whoever now has its name.
            None => {
                Address::noted_in(row).is_some() && self.settings.link_of(&self.address).is_none()
            }
        }
    }

    /// The address that the row was opened for, if it still leads to this key.
    fn owner(&self, row: &Row) -> Option<Address> {
        let candidates = Address::noted_in(row)
            .map_or_else(|| Address::inferred_from(row, &self.address), |noted| vec![noted]);
        candidates.into_iter().find(|owner| self.settings.key_for(&self.agent, owner) == self.key)
    }

    /// How the sender stands to the row of the session that the message joins.
    pub(crate) fn standing(&self, row: &Row) -> Standing {
        if self.address.id.is_none() {
            return Standing::NoPeer;
        }
        let Some(owner) = self.owner(row) else { return Standing::First };
        let link = |address| self.settings.link_of(address).map(fold);
        let is_same_chat = owner.channel == self.address.channel
            && (&owner.id, &owner.untrimmed) == (&self.address.id, &self.address.untrimmed);
        if is_same_chat || (link(&owner).is_some() && link(&owner) == link(&self.address)) {
            Standing::Owner
        } else {
            Standing::Second
        }
    }

    /// Whether the settings send every direct message to this session.
    pub(crate) fn is_shared_by_all(&self) -> bool {
        self.settings.chat_part(&self.address).is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The row is no one's yet.
    First,
    Owner,
    /// Someone else, in a session that the scope shares.
    Second,
    NoPeer,
}
