//! The names of conversations, and what a name says about its conversation.

use std::fmt;
use std::ops::Range;

use smol_str::SmolStr;

use crate::id::{AgentId, SessionId, is_uuid, text_newtype};
use crate::row::Row;

const THREAD: &str = ":thread:";

/// Names a conversation, such as `agent:main:telegram:group:-100555`. It outlives resets.
///
/// Keys are lowercase, except for Signal group ids and Matrix room ids, where case matters.
///
/// ```
/// use turnkeep_session_store::{AgentId, SessionKey};
///
/// let key = SessionKey::for_agent(&AgentId::new("ops"), "Slack:Channel:C01");
/// assert_eq!(key, SessionKey::new("agent:ops:slack:channel:c01"));
/// assert_eq!(key.rest(), "slack:channel:c01");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(SmolStr);
text_newtype!(SessionKey, |text| Ok(Self::new(text)));

impl SessionKey {
    /// Normalises a whole key.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            return Self(text.into());
        }
        let mut key = String::with_capacity(text.len());
        let mut done = 0;
        for kept in case_sensitive_spans(text) {
            key.push_str(&text[done..kept.start].to_lowercase());
            done = kept.end;
            key.push_str(&text[kept]);
        }
        key.push_str(&text[done..].to_lowercase());
        Self(key.into())
    }

    /// Normalises a key, and puts it under `agent` unless it names one or is `global` or `unknown`.
    pub fn for_agent(agent: &AgentId, text: &str) -> Self {
        let key = Self::new(text);
        match key.as_str() {
            "global" | "unknown" => key,
            "" => Self::new(&format!("agent:{agent}:main")),
            whole if whole.starts_with("agent:") => {
                let segments: Vec<_> = whole.split(':').filter(|part| !part.is_empty()).collect();
                if segments.len() >= 3 { Self::new(&segments.join(":")) } else { key }
            }
            rest => Self(format!("agent:{agent}:{rest}").into()),
        }
    }

    /// The key of a cron job.
    pub fn cron(agent: &AgentId, job: &str) -> Self {
        Self::under(agent, &format!("cron:{}", job.trim()))
    }

    /// The key of one isolated run of a cron job.
    pub fn cron_run(agent: &AgentId, job: &str, run: &SessionId) -> Self {
        Self::under(agent, &format!("cron:{}:run:{run}", job.trim()))
    }

    /// The key of a webhook call, given a fresh UUID.
    pub fn hook(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("hook:{uuid}"))
    }

    /// The key of a subagent, given a fresh UUID.
    pub fn subagent(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("subagent:{uuid}"))
    }

    /// The key of an Agent Client Protocol session, given a fresh UUID.
    pub fn acp(agent: &AgentId, uuid: &str) -> Self {
        Self::under(agent, &format!("acp:{uuid}"))
    }

    /// Unlike [`Self::for_agent`], lets nothing in `rest` choose another agent.
    pub(crate) fn under(agent: &AgentId, rest: &str) -> Self {
        // Dropping empty segments can bare whitespace, and trimming that an empty segment. A key
        // that ended in one would lead to another row when it is next looked up.
        let rest = rest.trim_end_matches(|last: char| last == ':' || last.is_whitespace());
        Self::for_agent(agent, &format!("agent:{agent}:{rest}"))
    }

    /// The agent that the key names. `global` and `unknown` name none.
    pub fn agent(&self) -> Option<AgentId> {
        split_agent(&self.0).map(|(agent, _)| AgentId::new(agent))
    }

    /// What follows `agent:<id>:`, or else the whole key.
    pub fn rest(&self) -> &str {
        split_agent(&self.0).map_or(&self.0, |(_, rest)| rest)
    }

    /// Whether the key is a subagent's.
    pub fn is_subagent(&self) -> bool {
        self.rest().starts_with("subagent:")
    }

    /// If this is a cron job's key, the key of that job's run in the session `run`.
    pub fn to_cron_run(&self, run: &SessionId) -> Option<Self> {
        Some(Self::cron_run(&self.agent()?, self.rest().strip_prefix("cron:")?, run))
    }

    /// If this is the key of a cron job's run, the key of that job.
    pub fn to_cron_job(&self) -> Option<Self> {
        let (job, _) = self.rest().strip_prefix("cron:")?.rsplit_once(":run:")?;
        Some(Self::cron(&self.agent()?, job))
    }

    /// How a list of sessions describes this one.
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

    /// Whether this is a lasting conversation (a group, channel, room or thread), whose row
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
        !self.is_synthetic() && (self.names_a_lasting_chat() || has_lasting_chat_type())
    }

    fn names_a_lasting_chat(&self) -> bool {
        let has_thread = self.0.rsplit_once(THREAD).is_some_and(|(_, id)| !id.trim().is_empty());
        let mut segments = self.rest().splitn(3, ':');
        has_thread
            || match (segments.next(), segments.next(), segments.next()) {
                (_, Some("group" | "channel" | "room"), Some(id)) => !id.is_empty(),
                (Some("telegram"), Some("direct" | "dm"), Some(id)) => id
                    .rsplit_once(":topic:")
                    .is_some_and(|(chat, topic)| !chat.is_empty() && !topic.is_empty()),
                _ => false,
            }
    }

    fn is_synthetic(&self) -> bool {
        const PREFIXES: [&str; 6] = ["cron:", "hook:", "subagent:", "acp:", "acp-bridge:", "node:"];
        let rest = self.rest();
        PREFIXES.iter().any(|prefix| rest.starts_with(prefix))
            || rest.split(':').any(|segment| segment == "heartbeat")
    }

    pub(crate) fn names_a_group(&self) -> bool {
        [":group:", ":channel:", ":room:"].iter().any(|marker| self.0.contains(marker))
    }

    pub(crate) fn names_a_thread(&self) -> bool {
        self.0.contains(THREAD)
    }

    /// Whether this is the key of one run of a cron job. Where the job's id has a `:` in it, only
    /// the session at the key's end tells a run from a job.
    pub(crate) fn is_cron_run(&self, row: &Row) -> bool {
        let last_run = self.rest().strip_prefix("cron:").and_then(|rest| rest.rsplit_once(":run:"));
        let is_its_session = |run| row.family().iter().any(|id| id.eq_ignore_ascii_case(run));
        self.cron_run_job().is_some() || last_run.is_some_and(|(_, run)| is_its_session(run))
    }

    fn cron_run_job(&self) -> Option<&str> {
        let (_, rest) = split_agent(&self.0)?;
        let (job, rest) = rest.strip_prefix("cron:")?.split_once(':')?;
        let run = rest.strip_prefix("run:")?;
        (!job.is_empty() && !run.is_empty() && !run.starts_with(':')).then_some(job)
    }

    /// Whether the key belongs to a one-off call that tried a model out.
    pub(crate) fn is_probe(&self) -> bool {
        split_agent(&self.0)
            .and_then(|(_, rest)| rest.strip_prefix("explicit:model-run-"))
            .is_some_and(is_uuid)
    }

    /// Whether one of the per-peer scopes made this key.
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

/// The parts of a key that keep their case, in order.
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

/// What sort of conversation a key and its row describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SessionKind {
    /// The one session of the global scope.
    Global,
    /// Messages that could not be placed.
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
    /// The name used in JSON and tables, such as `spawn-child`.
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
