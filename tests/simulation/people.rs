//! Senders whose ids are made to collide, and the plain rule for who shares a conversation.

use turnkeep::{AgentId, Inbound};

use crate::hazards::Hazards;

pub(crate) const SCOPES: [&str; 4] =
    ["main", "per-peer", "per-channel-peer", "per-account-channel-peer"];

/// The ids within one family fold or join to the same key, or try to leave the folder.
const FAMILIES: [&[&str]; 5] = [
    &["bob", "Bob", "BOB", "bob:thread:1"],
    &["kim", "\u{212a}im", "kim:apart:00", "kim:thread:1"],
    &["../../work/sessions/x", "..", "..\\x", "/etc/passwd"],
    &["main", "global", "agent:main:main", "main:thread:1"],
    &["a\u{0}b", "a\nb", "a:B", "a:b"],
];

#[derive(Clone, Debug)]
pub(crate) struct Person {
    agent: &'static str,
    channel: &'static str,
    account: &'static str,
    is_group: bool,
    id: &'static str,
    thread: Option<&'static str>,
}

impl Person {
    /// A few senders, and a thread of the first.
    pub(crate) fn crowd(hazards: &Hazards) -> Vec<Self> {
        let family = hazards.pick(&FAMILIES);
        let stranger = |_| Self {
            agent: if hazards.chance(10) { "work" } else { "main" },
            channel: if hazards.chance(20) { "slack" } else { "irc" },
            account: if hazards.chance(20) { "my home" } else { "my-home" },
            is_group: hazards.chance(20),
            id: hazards.pick(family),
            thread: None,
        };
        let mut crowd: Vec<_> = (0..hazards.within(2..5)).map(stranger).collect();
        let thread = Some(hazards.pick(&["1", "1", "../1", "A:b"]));
        crowd.push(Self { thread, ..crowd[0].clone() });
        crowd
    }

    pub(crate) fn inbound(&self) -> Inbound {
        let inbound = match self.is_group {
            true => Inbound::group(self.channel, self.id),
            false => Inbound::direct(self.channel, self.id),
        };
        let inbound = inbound.with_agent(AgentId::new(self.agent)).with_account(self.account);
        self.thread.into_iter().fold(inbound, Inbound::with_thread)
    }

    /// The id that the channel knows the sender or the group by.
    pub(crate) fn id(&self) -> &'static str {
        self.id
    }

    /// The chat around this sender's thread.
    pub(crate) fn parent(&self) -> Option<Self> {
        self.thread.map(|_| Self { thread: None, ..self.clone() })
    }

    /// Two senders share a conversation if, and only if, this is the same for both.
    pub(crate) fn identity(&self, scope: &str) -> String {
        let Self { agent, channel, account, is_group, id, thread } = *self;
        let chat = match scope {
            _ if is_group => vec!["group", channel, account, id],
            "main" if thread.is_none() => vec![],
            "per-peer" => vec![id],
            "per-channel-peer" => vec![channel, id],
            _ => vec![channel, account, id],
        };
        format!("{agent} {is_group} {chat:?} {thread:?}")
    }
}
