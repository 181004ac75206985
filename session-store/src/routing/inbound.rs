//! A message as it arrives from a channel.

use std::fmt;

use super::address::{Address, DEFAULT_ACCOUNT};
use crate::id::{AgentId, SessionId, fold};
use crate::key::SessionKey;
use crate::row::ChatType;

/// An incoming message's routing facts: where it is from, which agent it is for, and its text.
///
/// Give ids exactly as the channel does. Any text is safe in them, up to 1,024 bytes each.
///
/// ```
/// use turnkeep_session_store::{Inbound, SessionSettings};
///
/// let inbound = Inbound::channel("slack", "C0HARBOR").with_thread("1781514000.0001");
/// let settings = SessionSettings::default();
/// assert_eq!(
///     settings.route(&inbound).key().as_str(),
///     "agent:main:slack:channel:c0harbor:thread:1781514000.0001",
/// );
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Inbound {
    agent: Option<AgentId>,
    pub(crate) address: Address,
    pub(crate) parent: Option<SessionKey>,
    pub(super) label: Option<String>,
    pub(crate) reply_to: Option<String>,
    text: String,
    pub(crate) message_id: Option<String>,
    pub(crate) is_authorized: bool,
    is_system_event: bool,
    is_heartbeat: bool,
    pub(crate) resumes: Option<SessionId>,
}

impl Inbound {
    /// Creates a direct message from `peer`.
    pub fn direct(channel: impl AsRef<str>, peer: impl AsRef<str>) -> Self {
        Self::new(ChatType::Direct, channel.as_ref(), Some(peer.as_ref()))
    }

    /// Creates a message in a group chat.
    pub fn group(channel: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self::new(ChatType::Group, channel.as_ref(), Some(id.as_ref()))
    }

    /// Creates a message in one channel of a workspace or server.
    pub fn channel(channel: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self::new(ChatType::Channel, channel.as_ref(), Some(id.as_ref()))
    }

    /// Creates a message in a room.
    pub fn room(channel: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        Self::new(ChatType::Room, channel.as_ref(), Some(id.as_ref()))
    }

    /// Creates a message from no chat, such as one typed in an operator's console. It joins the
    /// main session, and leaves that session's delivery address alone.
    pub fn without_peer(channel: impl AsRef<str>) -> Self {
        Self::new(ChatType::Direct, channel.as_ref(), None)
    }

    fn new(chat: ChatType, channel: &str, id: Option<&str>) -> Self {
        Self {
            agent: None,
            address: Address::new(chat, channel, id),
            parent: None,
            label: None,
            reply_to: None,
            text: String::new(),
            message_id: None,
            is_authorized: false,
            is_system_event: false,
            is_heartbeat: false,
            resumes: None,
        }
    }

    /// Returns the agent that the message is for. `None` leaves it to the host's default agent.
    pub fn agent(&self) -> Option<&AgentId> {
        self.agent.as_ref()
    }

    /// Returns the text that the sender wrote.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns whether this is background work rather than something a person wrote.
    pub fn is_system_event(&self) -> bool {
        self.is_system_event || self.is_heartbeat
    }

    /// Returns whether this is a heartbeat, which is one kind of system event.
    pub fn is_heartbeat(&self) -> bool {
        self.is_heartbeat
    }

    /// Sets the agent that the message is for.
    #[must_use]
    pub fn with_agent(self, agent: AgentId) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Sets which of the host's accounts on the channel received the message.
    #[must_use]
    pub fn with_account(mut self, account: impl AsRef<str>) -> Self {
        self.address.account =
            filled(&fold(account.as_ref())).unwrap_or_else(|| DEFAULT_ACCOUNT.into());
        self
    }

    /// Puts the message in a thread. A thread has its own session, which starts from the history of
    /// the chat around it.
    #[must_use]
    pub fn with_thread(mut self, thread: impl AsRef<str>) -> Self {
        self.address.thread = filled(thread.as_ref());
        self
    }

    /// Puts the message in a Telegram topic, which has its own session and starts empty.
    #[must_use]
    pub fn with_topic(mut self, topic: u64) -> Self {
        self.address.topic = Some(topic);
        self
    }

    /// Sets the session whose history this one forks from, in place of the chat around a thread. It
    /// must be a session of the same agent.
    #[must_use]
    pub fn with_parent(self, parent: SessionKey) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// Sets the sender's name or the group's title, for lists of sessions.
    #[must_use]
    pub fn with_label(self, label: impl AsRef<str>) -> Self {
        Self { label: filled(label.as_ref()), ..self }
    }

    /// Sets where replies go, if that is not the peer's or the group's id.
    #[must_use]
    pub fn with_reply_to(self, address: impl AsRef<str>) -> Self {
        Self { reply_to: filled(address.as_ref()), ..self }
    }

    /// Sets the message's text, which is searched for a reset trigger and never stored.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Sets the channel's id of the message, so that a reset trigger which is delivered twice resets once.
    #[must_use]
    #[doc(alias = "idempotency", alias = "redelivery")]
    pub fn with_message_id(self, id: impl AsRef<str>) -> Self {
        Self { message_id: filled(id.as_ref()), ..self }
    }

    /// Sets whether the sender may reset the session with a command such as `/new`. Off by default.
    #[must_use]
    pub fn with_authorized(self, is_authorized: bool) -> Self {
        Self { is_authorized, ..self }
    }

    /// Sets whether this is a system event, such as a cron event or a finished command. It neither
    /// causes a reset nor puts one off, and never changes where replies go.
    #[must_use]
    pub fn with_system_event(self, is_system_event: bool) -> Self {
        Self { is_system_event, ..self }
    }

    /// Sets whether this is a heartbeat: a system event with no memory flush or early compaction.
    #[must_use]
    pub fn with_heartbeat(self, is_heartbeat: bool) -> Self {
        Self { is_heartbeat, ..self }
    }

    /// Sets the session to resume, on the first send from an operator's console that has
    /// reconnected. If the session is still the current one it goes on, even though it has expired.
    #[must_use]
    pub fn with_resume(self, session: SessionId) -> Self {
        Self { resumes: Some(session), ..self }
    }

    pub(crate) fn has_parent(&self) -> bool {
        self.parent.is_some() || self.address.thread.is_some()
    }
}

fn filled(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl fmt::Debug for Inbound {
    /// Leaves the text out, so that it cannot reach a log.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Inbound")
            .field("agent", &self.agent)
            .field("address", &self.address)
            .field("is_system_event", &self.is_system_event)
            .field("is_heartbeat", &self.is_heartbeat)
            .finish_non_exhaustive()
    }
}
