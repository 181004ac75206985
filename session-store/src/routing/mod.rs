//! Routes a message, or a key that the host gave, to its conversation.

mod address;
pub(crate) mod delivery;
mod former;
mod inbound;
mod keys;

pub(crate) use self::address::Address;
pub use self::former::FormerKey;
pub use self::inbound::Inbound;
use crate::error::Error;
use crate::id::{AgentId, fold};
use crate::key::{APART, SessionKey};
use crate::record::Record;
use crate::row::Row;
use crate::settings::SessionSettings;

const MAX_ID_BYTES: usize = 1024;
const MAX_KEY_BYTES: usize = 4096;

/// The row's field for the agent that opened it, which may not be the one whose store it is in.
const AGENT_FIELD: &str = "turnkeepAgent";
/// The row's field for the case in which the host spelled its key.
const SPELLING_FIELD: &str = "turnkeepSpelling";
/// Everything that [`Route::claim`] writes.
pub(crate) const CLAIM_FIELDS: [&str; 2] = [AGENT_FIELD, SPELLING_FIELD];

/// The result of routing: the keys that a conversation may be stored under.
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
    source: Source,
    key: SessionKey,
    separate_key: Option<SessionKey>,
    parent: Option<Box<Self>>,
}

/// The thing that was routed: a message or a host's key.
#[derive(Clone, Debug)]
enum Source {
    Message(Address),
    /// A key that the host gave.
    Host,
}

impl SessionSettings {
    /// Routes a message to the keys of its conversation. One that names no agent is for `main`.
    pub fn route(&self, inbound: &Inbound) -> Route<'_> {
        let agent = inbound.agent().cloned().unwrap_or_default();
        let mut route = Route::new(self, &agent, inbound.address.clone());
        let chat = Address { thread: None, ..inbound.address.clone() };
        let named = inbound.parent.as_ref().map(|key| self.route_key(&agent, key));
        // Where the host names the chat around the thread, it means this sender's session there.
        // Unless a scope is set, so does the main session, which is one person's at most.
        let may_mean_main = self.dm_scope.is_none() && chat.id.is_some() && !chat.chat.is_shared();
        let other = named.filter(|named| {
            named.key != self.key_for(&agent, &chat)
                && !(may_mean_main && named.key == self.main_session(&agent))
        });
        let parent = match other {
            Some(other) => Some(Route { agent, ..other }),
            None => inbound.address.around().map(|around| Route::new(self, &agent, around)),
        };
        route.parent = parent.map(Box::new);
        route
    }

    /// Routes a key that the host gave to the keys of its conversation. A key that names no agent
    /// is `default_agent`'s.
    pub fn route_key(&self, default_agent: &AgentId, key: &SessionKey) -> Route<'_> {
        let agent = key.agent().unwrap_or_else(|| default_agent.clone());
        let key = self.resolve(&agent, key);
        let separate_key_of =
            |key: &SessionKey| key.case_sensitive().filter(|_| *key != self.main_session(&agent));
        let route = |key: SessionKey, parent| {
            let separate_key = separate_key_of(&key);
            Route {
                settings: self,
                agent: agent.clone(),
                source: Source::Host,
                key,
                separate_key,
                parent,
            }
        };
        let parent = key.around().map(|around| Box::new(route(around, None)));
        route(key, parent)
    }
}

impl<'a> Route<'a> {
    fn new(settings: &'a SessionSettings, agent: &AgentId, address: Address) -> Self {
        let key = settings.key_for(agent, &address).as_stored();
        let separate_key = settings.identity(&address).map(|identity| key.apart(&identity));
        let source = Source::Message(address);
        Self { settings, agent: agent.clone(), source, key, separate_key, parent: None }
    }

    /// Returns the agent whose store holds the keys.
    pub fn agent(&self) -> &AgentId {
        &self.agent
    }

    /// Returns the key that the settings derive for the conversation.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the key that is this sender's alone. There is none for the main session, which all
    /// share.
    pub fn separate_key(&self) -> Option<&SessionKey> {
        self.separate_key.as_ref()
    }

    /// Returns the route of the chat around a thread or topic, or of the session that the host
    /// named to start from.
    pub fn parent(&self) -> Option<&Self> {
        self.parent.as_deref()
    }

    /// Returns whether [`Self::parent`] is the chat around this conversation, and not one that the
    /// host named.
    #[doc(hidden)]
    pub fn is_inside_parent(&self) -> bool {
        let is_message = |route: &Self| matches!(route.source, Source::Message(_));
        self.parent().is_some_and(|parent| is_message(parent) == is_message(self))
    }

    /// Returns whether the host's key has capitals, and spells an id otherwise than the row's sender does.
    #[doc(hidden)]
    pub fn misspells_sender_of(&self, row: &Row) -> bool {
        let (given, folded) = (self.key.given_rest(), self.key.rest());
        let ids =
            Address::noted_in(row).into_iter().flat_map(|address| [address.id, address.thread]);
        given != folded
            && ids.flatten().any(|id| folded.contains(&id.to_lowercase()) && !given.contains(&id))
    }

    /// Returns whether a row was opened for a thread of this very chat.
    #[doc(hidden)]
    pub fn has_thread(&self, row: &Row) -> bool {
        let Source::Message(address) = &self.source else { return false };
        let is_this_agents = row.opened_by().is_none_or(|id| id == self.agent.as_str());
        let is_same_chat = |other: Address| {
            let ours = Address { thread: other.thread.clone(), ..address.clone() };
            other.thread.is_some()
                && self.settings.identity(&other) == self.settings.identity(&ours)
        };
        is_this_agents && Address::recorded_in(row, address).into_iter().any(is_same_chat)
    }

    /// Returns the record that keeps `key` for this sender while it has no row, if another could take it.
    #[doc(hidden)]
    pub fn reservation(&self, key: &SessionKey) -> Option<Record> {
        let (Source::Message(address), Some(_)) = (&self.source, &self.separate_key) else {
            return None;
        };
        let mut row = Row::default();
        row.set_value(address::ADDRESS_FIELD, serde_json::json!(address));
        self.claim(&mut row);
        Some(Record::reservation(key, &row))
    }

    /// Returns the key to move a row to, if it is a lowercase one that this spelling is taking over.
    #[doc(hidden)]
    pub fn relocation(&self, key: &SessionKey, row: Option<&Row>) -> Option<&SessionKey> {
        let is_adopted = matches!(self.source, Source::Host)
            && *key == self.key
            && !row.is_some_and(Row::is_routed);
        self.separate_key.as_ref().filter(|_| is_adopted)
    }

    /// Picks the key, given the row under [`Self::key`] and whether [`Self::separate_key`] has one.
    ///
    /// A sender who has a separate session keeps it, whatever becomes of the other row. Ask again
    /// once the key is leased, since another sender may have taken it in between.
    pub fn choose(&self, row: Option<&Row>, has_separate_row: bool) -> &SessionKey {
        let must_part = has_separate_row
            || match (&self.source, row) {
                // An id that imitates a separate key is never given that key.
                (Source::Message(_), _) if self.key.as_str().contains(APART) => true,
                (_, Some(row)) => self.belongs_to_another(row),
                (Source::Message(_), None) => false,
                // A new row under the lowercase key is for the host that spells it so.
                (Source::Host, None) => true,
            };
        self.separate_key.as_ref().filter(|_| must_part).unwrap_or(&self.key)
    }

    /// Records in a row which agent and key spelling it belongs to, unless it has them already.
    pub fn claim(&self, row: &mut Row) {
        if !row.contains(AGENT_FIELD) {
            row.set_text(AGENT_FIELD, self.agent.as_str());
        }
        if matches!(self.source, Source::Host)
            && !row.has_address()
            && !row.contains(SPELLING_FIELD)
        {
            row.set_text(SPELLING_FIELD, self.key.given_rest());
        }
    }

    /// Checks that a new session may be opened for these ids. A session that exists is not checked.
    ///
    /// # Errors
    ///
    /// [`Error::IdTooLong`] if an id has more than 1,024 bytes, or a host's key more than 4,096.
    pub fn check_length(&self) -> Result<(), Error> {
        let check = |what, text: &str, limit| match text.len() {
            bytes if bytes > limit => Err(Error::IdTooLong { what, bytes, limit }),
            _ => Ok(()),
        };
        let Source::Message(address) = &self.source else {
            return check("session key", self.key.as_str(), MAX_KEY_BYTES);
        };
        let id = address.untrimmed.as_deref().or(address.id.as_deref());
        check("channel's name", &address.channel, MAX_ID_BYTES)?;
        check("account id", &address.account, MAX_ID_BYTES)?;
        check("peer or group id", id.unwrap_or_default(), MAX_ID_BYTES)?;
        check("thread id", address.thread.as_deref().unwrap_or_default(), MAX_ID_BYTES)
    }

    fn belongs_to_another(&self, row: &Row) -> bool {
        let Source::Message(address) = &self.source else {
            let spelling = row.text(SPELLING_FIELD).filter(|_| !row.has_address());
            return spelling.is_some_and(|spelling| spelling != self.key.given_rest());
        };
        if row.text(AGENT_FIELD).is_some_and(|agent| agent != self.agent.as_str()) {
            return true;
        }
        match self.owner(address, row) {
            // A message from no peer joins the thread that it names, whoever that is with.
            Some(owner) if address.id.is_none() => owner.thread != address.thread,
            Some(owner) => self.settings.identity(&owner) != self.settings.identity(address),
            // The links have changed since the row was opened. It is for whoever now has its name.
            None => row.has_address() && self.settings.link_of(address).is_none(),
        }
    }

    /// Returns the address that the row was opened for, if it still leads to this key.
    fn owner(&self, newcomer: &Address, row: &Row) -> Option<Address> {
        let mut candidates = Address::recorded_in(row, newcomer).into_iter();
        candidates.find(|owner| self.settings.key_for(&self.agent, owner) == self.key)
    }

    /// Returns the sender's relation to the row of the session that the message joins.
    pub(crate) fn standing(&self, row: &Row) -> SenderStatus {
        let address = match &self.source {
            Source::Message(address) if address.id.is_some() => address,
            _ => return SenderStatus::NoPeer,
        };
        let Some(owner) = self.owner(address, row) else { return SenderStatus::First };
        let link = |address| self.settings.link_of(address).map(fold);
        let is_same_chat = owner.channel == address.channel
            && (&owner.id, &owner.untrimmed) == (&address.id, &address.untrimmed);
        if is_same_chat || (link(&owner).is_some() && link(&owner) == link(address)) {
            SenderStatus::Owner
        } else {
            SenderStatus::Second
        }
    }

    /// Returns whether the settings send every direct message to this session.
    pub(crate) fn is_shared_by_all(&self) -> bool {
        self.separate_key.is_none()
    }
}

/// A sender's relation to the row of the session that their message joins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SenderStatus {
    /// The row is no one's yet.
    First,
    Owner,
    /// Someone else, in a session that the scope shares.
    Second,
    NoPeer,
}
