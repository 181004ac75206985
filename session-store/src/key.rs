//! Session keys, and what a key reveals about its conversation.

use std::fmt;
use std::ops::Range;

use smol_str::SmolStr;

use crate::id::{AgentId, Lost, SessionId, is_uuid, text_newtype};
use crate::routing::Address;
use crate::row::{Row, sha256_hex};

const THREAD: &str = ":thread:";
/// Stands between a key and the hash that sets one conversation apart from another with that key.
pub(crate) const APART: &str = ":apart:";

/// The name of a conversation, such as `agent:main:telegram:group:-100555`. It outlives resets.
///
/// Keys are stored and compared in lowercase, except for Signal group ids and Matrix room ids. A key
/// also remembers the case that it was given in, so that two keys which differ only by case still
/// lead to two conversations.
///
/// A key that the host gives with capitals, such as `web:aB3x`, is stored as
/// `web:ab3x:apart:<hash>`, and either form finds it. If a message has opened the lowercase key,
/// every spelling means that conversation.
///
/// ```
/// use turnkeep_session_store::{AgentId, SessionKey};
///
/// let key = SessionKey::for_agent(&AgentId::new("ops"), "Slack:Channel:C01");
/// assert_eq!(key, SessionKey::new("agent:ops:slack:channel:c01"));
/// assert_eq!(key.rest(), "slack:channel:c01");
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(SmolStr, Lost<Given>);
text_newtype!(SessionKey, |text| Ok(Self::new(text)));

/// The original spelling of a key, where normalising it lost something.
#[derive(Clone)]
struct Given {
    /// What follows the agent, in its own case.
    rest: SmolStr,
    agent: Option<AgentId>,
}

impl SessionKey {
    /// Creates a key by normalising a whole one.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            return Self(text.into(), Lost::NOTHING);
        }
        let mut key = String::with_capacity(text.len());
        let mut done = 0;
        for kept in case_sensitive_spans(text) {
            key.push_str(&text[done..kept.start].to_lowercase());
            done = kept.end;
            key.push_str(&text[kept]);
        }
        key.push_str(&text[done..].to_lowercase());
        let rest = split_agent(&key).and(text.splitn(3, ':').nth(2)).unwrap_or(text);
        Self(key.into(), Lost::new(Some(Given { rest: rest.into(), agent: None })))
    }

    /// Normalises a key, and puts it under `agent` unless it names one or is `global` or `unknown`.
    pub fn for_agent(agent: &AgentId, text: &str) -> Self {
        let key = match Self::new(text).as_str() {
            whole @ ("global" | "unknown") => return Self::new(whole),
            "" => Self::new(&format!("agent:{agent}:main")),
            whole if whole.starts_with("agent:") => {
                let segments =
                    Vec::from_iter(text.trim().split(':').filter(|part| !part.is_empty()));
                if segments.len() >= 3 { Self::new(&segments.join(":")) } else { Self::new(text) }
            }
            _ => Self::new(&format!("agent:{agent}:{}", text.trim())),
        };
        if agent.folded().is_none() || key.agent().as_ref() != Some(agent) {
            return key;
        }
        let given = Given { rest: key.given_rest().into(), agent: Some(agent.clone()) };
        Self(key.0, Lost::new(Some(given)))
    }

    /// Creates the key of a cron job.
    pub fn cron(agent: &AgentId, job: &str) -> Self {
        Self::under(agent, &format!("cron:{}", job.trim()))
    }

    /// Creates the key of one isolated run of a cron job.
    pub fn cron_run(agent: &AgentId, job: &str, run: &SessionId) -> Self {
        Self::under(agent, &format!("cron:{}:run:{run}", job.trim()))
    }

    /// Creates the key of a webhook call, given a fresh UUID.
    pub fn hook(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("hook:{uuid}"))
    }

    /// Creates the key of a subagent, given a fresh UUID.
    pub fn subagent(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("subagent:{uuid}"))
    }

    /// Creates the key of an Agent Client Protocol session, given a fresh UUID.
    pub fn acp(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("acp:{uuid}"))
    }

    /// Creates a key under `agent`. Unlike in [`Self::for_agent`], `rest` cannot choose another.
    pub(crate) fn under(agent: &AgentId, rest: &str) -> Self {
        // Dropping empty segments can bare whitespace, and trimming that an empty segment. A key
        // that ended in one would lead to another row when it is next looked up.
        let rest = rest.trim_end_matches(|last: char| last == ':' || last.is_whitespace());
        Self::for_agent(agent, &format!("agent:{agent}:{rest}"))
    }

    /// Returns the agent that the key names. `global` and `unknown` name none.
    pub fn agent(&self) -> Option<AgentId> {
        let given = self.1.get().and_then(|given| given.agent.clone());
        given.or_else(|| split_agent(&self.0).map(|(agent, _)| AgentId::new(agent)))
    }

    /// Returns the part of the key after `agent:<id>:`, or else the whole key.
    pub fn rest(&self) -> &str {
        split_agent(&self.0).map_or(&self.0, |(_, rest)| rest)
    }

    /// Returns [`Self::rest`] in the case that it was given in.
    pub(crate) fn given_rest(&self) -> &str {
        self.1.get().map_or(self.rest(), |given| &given.rest)
    }

    /// Returns the same conversation's key under `agent`.
    #[must_use]
    pub fn moved_to(&self, agent: &AgentId) -> Self {
        Self::for_agent(agent, self.given_rest())
    }

    /// Returns the key as a store lists it, with no memory of how it was given.
    pub(crate) fn as_stored(&self) -> Self {
        Self(self.0.clone(), Lost::NOTHING)
    }

    /// Returns the key of another conversation that would have this key, which `identity` tells
    /// from it.
    pub(crate) fn apart(&self, identity: &str) -> Self {
        const HASH_DIGITS: usize = 32;
        Self::new(&format!("{self}{APART}{}", &sha256_hex(identity)[..HASH_DIGITS])).as_stored()
    }

    /// Returns the key that only this spelling leads to, if it was not given in lowercase.
    pub(crate) fn case_sensitive(&self) -> Option<Self> {
        // A run's key is its job's key with a suffix, whichever key the job has.
        if let Some(job) = self.to_cron_job() {
            let (_, run) = self.0.rsplit_once(":run:")?;
            return Some(Self::new(&format!("{}:run:{run}", job.case_sensitive()?)));
        }
        (self.given_rest() != self.rest()).then(|| self.apart(self.given_rest()))
    }

    /// Returns whether the key is a subagent's.
    pub fn is_subagent(&self) -> bool {
        self.rest().starts_with("subagent:")
    }

    /// Returns the key of a cron job's run in the session `run`, if this is the job's key.
    pub fn to_cron_run(&self, run: &SessionId) -> Option<Self> {
        Some(Self::cron_run(&self.agent()?, self.rest().strip_prefix("cron:")?, run))
    }

    /// Returns the key of a cron job, if this is the key of one of its runs.
    pub fn to_cron_job(&self) -> Option<Self> {
        let (job, _) = self.given_rest().strip_prefix("cron:")?.rsplit_once(":run:")?;
        Some(Self::cron(&self.agent()?, job))
    }

    /// Returns the kind of conversation, as a list of sessions shows it.
    pub fn kind(&self, row: &Row) -> SessionKind {
        match self.as_str() {
            "global" => SessionKind::Global,
            "unknown" => SessionKind::Unknown,
            _ if self.rest().starts_with("cron:") => SessionKind::Cron,
            _ if row.spawned_by().is_some() => SessionKind::SpawnChild,
            _ if row.chat_type().is_some_and(|chat| chat.is_shared()) || self.names_a_group() => {
                SessionKind::Group
            }
            _ => SessionKind::Direct,
        }
    }

    /// Returns whether this is a lasting conversation (a group, channel, room or thread), whose row
    /// maintenance leaves alone.
    pub(crate) fn is_protected(&self, row: &Row) -> bool {
        let has_lasting_chat_type = || {
            let chat =
                row.text("chatType").map(String::from).or_else(|| row.origin_text("chatType"));
            chat.is_some_and(|chat| {
                matches!(
                    chat.trim().to_lowercase().as_str(),
                    "group" | "channel" | "room" | "thread"
                )
            })
        };
        let is_synthetic = self.is_synthetic() && !row.has_address();
        !is_synthetic && (self.names_a_lasting_chat() || has_lasting_chat_type())
    }

    /// Returns whether a program and not a person drives the conversation: a cron job, a hook, a
    /// heartbeat, an ACP client, a subagent or a model probe.
    ///
    /// A row that a message opened never is, whatever its channel or its sender is called.
    pub(crate) fn is_automated(&self, row: &Row) -> bool {
        let is_device = self.rest().starts_with("node:");
        ((self.is_synthetic() && !is_device) || self.is_probe()) && !row.has_address()
    }

    /// Returns the key of the conversation that this one came from. That is a subagent's spawner, a
    /// branch's source, the chat around a thread, or a run's cron job.
    pub fn parent(&self, row: &Row) -> Option<Self> {
        let job = || self.to_cron_job().filter(|_| self.is_cron_run(row));
        // A sender's id may end as a thread's key does, so the row's address has the last word.
        let may_be_thread = Address::noted_in(row).is_none_or(|address| address.around().is_some());
        let chat = || self.around().filter(|_| may_be_thread);
        let parent = row.named_parent().or_else(job).or_else(chat);
        parent.map(|parent| parent.as_stored()).filter(|parent| parent != self)
    }

    /// Returns the key of the chat around a thread or a Telegram topic, going by this key alone.
    pub(crate) fn around(&self) -> Option<Self> {
        let (rest, given) = (self.rest(), self.given_rest());
        let in_topic = || rest.rsplit_once(":topic:").filter(|_| rest.starts_with("telegram:"));
        let (chat, _) =
            rest.rsplit_once(THREAD).or_else(in_topic).filter(|(_, id)| !id.contains(APART))?;
        let segments = given.split(':').take(chat.split(':').count());
        Some(Self::new(&format!(
            "{}{}",
            self.0.strip_suffix(rest)?,
            Vec::from_iter(segments).join(":")
        )))
    }

    fn names_a_lasting_chat(&self) -> bool {
        let has_thread = self.0.rsplit_once(THREAD).is_some_and(|(_, id)| !id.trim().is_empty());
        let has_topic = |id: &str| {
            id.rsplit_once(":topic:")
                .is_some_and(|(chat, topic)| !chat.is_empty() && !topic.is_empty())
        };
        let mut segments = self.rest().splitn(3, ':');
        has_thread
            || match (segments.next(), segments.next(), segments.next()) {
                (_, Some("group" | "channel" | "room"), Some(id)) => !id.is_empty(),
                (Some("telegram"), Some("direct" | "dm"), Some(id)) => has_topic(id),
                (Some("telegram"), Some(_account), Some(id)) => {
                    id.strip_prefix("direct:").is_some_and(has_topic)
                }
                _ => false,
            }
    }

    fn is_synthetic(&self) -> bool {
        const PREFIXES: [&str; 6] = ["cron:", "hook:", "subagent:", "acp:", "acp-bridge:", "node:"];
        let rest = self.rest();
        // After `direct`, the word is a person's name.
        let mut pairs = std::iter::once("").chain(rest.split(':')).zip(rest.split(':'));
        PREFIXES.iter().any(|prefix| rest.starts_with(prefix))
            || pairs.any(|(before, segment)| segment == "heartbeat" && before != "direct")
    }

    pub(crate) fn names_a_group(&self) -> bool {
        [":group:", ":channel:", ":room:"].iter().any(|marker| self.0.contains(marker))
    }

    pub(crate) fn names_a_thread(&self) -> bool {
        self.0.contains(THREAD)
    }

    /// Returns whether this is the key of one run of a cron job. Where the job's id has a `:` in
    /// it, only the session at the key's end tells a run from a job.
    pub(crate) fn is_cron_run(&self, row: &Row) -> bool {
        let last_run = self.rest().strip_prefix("cron:").and_then(|rest| rest.rsplit_once(":run:"));
        let is_its_session =
            |run| is_uuid(run) || row.family().iter().any(|id| id.eq_ignore_ascii_case(run));
        !row.has_address()
            && (self.cron_run_job().is_some()
                || last_run.is_some_and(|(_, run)| is_its_session(run)))
    }

    fn cron_run_job(&self) -> Option<&str> {
        let (_, rest) = split_agent(&self.0)?;
        let (job, rest) = rest.strip_prefix("cron:")?.split_once(':')?;
        let run = rest.strip_prefix("run:")?;
        (!job.is_empty() && !run.is_empty() && !run.starts_with(':')).then_some(job)
    }

    /// Returns whether the key belongs to a one-off call that tried a model out.
    pub(crate) fn is_probe(&self) -> bool {
        split_agent(&self.0)
            .and_then(|(_, rest)| rest.strip_prefix("explicit:model-run-"))
            .is_some_and(is_uuid)
    }

    /// Returns whether one of the per-peer scopes made this key.
    pub(crate) fn is_per_peer(&self) -> bool {
        let mut leading = self.rest().split(':').take(3);
        !self.is_synthetic()
            && leading
                .find(|part| matches!(*part, "direct" | "dm" | "group" | "channel" | "room"))
                .is_some_and(|part| {
                    matches!(part, "direct" | "dm") && self.rest().contains(&format!("{part}:"))
                })
    }
}

fn split_agent(key: &str) -> Option<(&str, &str)> {
    let (agent, rest) = key.strip_prefix("agent:")?.split_once(':')?;
    (!agent.is_empty() && !rest.is_empty()).then_some((agent, rest))
}

/// Returns the parts of a key that keep their case, in order.
fn case_sensitive_spans(key: &str) -> Vec<Range<usize>> {
    // Lowering only ASCII leaves every offset where it was.
    let lower = key.to_ascii_lowercase();
    let rest = split_agent(&lower).map_or(lower.as_str(), |(_, rest)| rest);
    let room = rest.strip_prefix("matrix:channel:").or_else(|| rest.strip_prefix("matrix:group:"));
    if let Some(room) = room {
        let start = key.len() - room.len();
        let marker = room.rfind(THREAD).map_or(key.len(), |marker| start + marker);
        return vec![start..marker, (marker + THREAD.len()).min(key.len())..key.len()];
    }

    let mut spans = Vec::new();
    let mut previous = ("", "");
    let mut start = 0;
    for segment in lower.split(':') {
        if previous == ("signal", "group") {
            spans.push(start..start + segment.len());
        }
        previous = (previous.1, segment);
        start += segment.len() + 1;
    }
    spans
}

/// The kind of conversation that a key and its row describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SessionKind {
    /// The one session of the global scope.
    Global,
    /// The session of messages that could not be routed.
    Unknown,
    /// A cron job, or one of its runs.
    Cron,
    /// A session that another one spawned.
    SpawnChild,
    /// A group, channel or room.
    Group,
    /// Direct messages, and anything else.
    Direct,
}

impl SessionKind {
    /// Returns the name used in JSON and tables, such as `spawn-child`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Unknown => "unknown",
            Self::Cron => "cron",
            Self::SpawnChild => "spawn-child",
            Self::Group => "group",
            Self::Direct => "direct",
        }
    }
}

impl fmt::Display for SessionKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
