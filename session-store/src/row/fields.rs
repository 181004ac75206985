//! Typed access to the fields of a row that the format defines.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Row;
use crate::epoch;
use crate::id::SessionId;

/// Defines one getter for each field, all reading it in the same way.
macro_rules! getters {
    ($read:expr => $output:ty; $($(#[$doc:meta])* $getter:ident: $field:literal,)*) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\nStored as `", $field, "`.")]
        pub fn $getter(&self) -> $output {
            $read(self, $field)
        }
    )*};
}

impl Row {
    getters! { Self::time => Option<SystemTime>;
        /// When anything last changed.
        updated_at: "updatedAt",
        /// When the current session began.
        session_started_at: "sessionStartedAt",
        /// When a person last wrote. Background events do not count.
        last_interaction_at: "lastInteractionAt",
        /// When the last memory flush ended.
        memory_flush_at: "memoryFlushAt",
    }

    getters! { Self::count => Option<u64>;
        /// The uncached input of the last model call.
        input_tokens: "inputTokens",
        /// The output of the last model call.
        output_tokens: "outputTokens",
        /// The size of the context when last measured. See also [`Self::fresh_total_tokens`].
        total_tokens: "totalTokens",
        /// The window of the model last called, for reports.
        window: "contextTokens",
        /// The tokens that the last model call read from the provider's cache.
        cache_read: "cacheRead",
        /// The tokens that the last model call wrote to the provider's cache.
        cache_write: "cacheWrite",
        /// How many automatic compactions the session has had.
        compaction_count: "compactionCount",
        /// The compaction count when the memory flush was last settled.
        memory_flush_compaction_count: "memoryFlushCompactionCount",
    }

    getters! { Self::get => Option<bool>;
        /// Whether [`Self::total_tokens`] still describes the context.
        total_tokens_fresh: "totalTokensFresh",
        /// Whether the model has been sent this session's system prompt.
        system_sent: "systemSent",
        /// Whether the last turn was cut short.
        aborted_last_run: "abortedLastRun",
        /// Whether the conversation has had its one chance to copy its parent's history.
        forked_from_parent: "forkedFromParent",
    }

    getters! { Self::filled => Option<&str>;
        /// Where the row says its transcript is. Only a [`StoreFolder`](crate::StoreFolder) can say whether to trust it.
        session_file: "sessionFile",
        /// The name that a person or a job gave the conversation.
        label: "label",
        /// The name to show in lists.
        display_name: "displayName",
        /// The channel of a group conversation.
        channel: "channel",
        /// The group's id on its channel.
        group_id: "groupId",
        /// The group's title.
        subject: "subject",
        /// The name of the room or channel, such as `#harbour`.
        group_channel: "groupChannel",
        /// The workspace or server that the group belongs to.
        space: "space",
        /// How hard the model is asked to think.
        thinking_level: "thinkingLevel",
        /// How much the host reports of its work.
        verbose_level: "verboseLevel",
        /// Whether the host shows the model's reasoning.
        reasoning_level: "reasoningLevel",
        /// Whether tools run with raised rights.
        elevated_level: "elevatedLevel",
        /// The provider last called.
        model_provider: "modelProvider",
        /// The model last called.
        model: "model",
        /// The provider chosen for this conversation.
        provider_override: "providerOverride",
        /// The model chosen for this conversation.
        model_override: "modelOverride",
        /// The credentials chosen for this conversation.
        auth_profile_override: "authProfileOverride",
        /// The key of the session that spawned this one.
        spawned_by: "spawnedBy",
        /// The key of the session that this one branched from.
        parent_session_key: "parentSessionKey",
    }

    getters! { Self::get => Option<OverrideSource>;
        /// Who chose [`Self::model_override`].
        model_override_source: "modelOverrideSource",
        /// Who chose [`Self::auth_profile_override`].
        auth_profile_override_source: "authProfileOverrideSource",
    }

    /// The current session, if the row names one by a safe id.
    pub fn session_id(&self) -> Option<SessionId> {
        SessionId::parse(self.text("sessionId")?).ok()
    }

    /// The sort of chat that the conversation takes place in.
    pub fn chat_type(&self) -> Option<ChatType> {
        self.get("chatType")
    }

    /// Whether the host may send messages to the conversation.
    pub fn send_policy(&self) -> Option<SendPolicy> {
        self.get("sendPolicy")
    }

    /// The size of the context, unless the history has changed since it was measured.
    pub fn fresh_total_tokens(&self) -> Option<u64> {
        self.total_tokens().filter(|_| self.total_tokens_fresh() != Some(false))
    }

    /// Where to send a message that answers no one, such as a scheduled report.
    pub fn delivery(&self) -> Option<Delivery> {
        let read = |source: &Self, [channel, to, account, thread]: [&str; 4]| {
            Some(Delivery {
                channel: source.id(channel)?,
                to: source.id(to)?,
                account: source.id(account),
                thread: source.id(thread),
            })
        };
        self.object("deliveryContext")
            .and_then(|context| read(&context, ["channel", "to", "accountId", "threadId"]))
            .or_else(|| read(self, ["lastChannel", "lastTo", "lastAccountId", "lastThreadId"]))
    }

    /// Whether a provider's own command-line program holds this session's history.
    pub fn is_cli_session(&self) -> bool {
        let Some(provider) = self.provider_override().or(self.model_provider()) else {
            return false;
        };
        let binding = self.object("cliSessionBindings").and_then(|all| all.object(provider));
        binding.is_some_and(|binding| binding.filled("sessionId").is_some())
            || self.object("cliSessionIds").is_some_and(|ids| ids.filled(provider).is_some())
            || (provider == "claude-cli" && self.filled("claudeCliSessionId").is_some())
    }

    /// Says where the transcript is: an absolute path, or one relative to the store's folder.
    pub fn set_session_file(&mut self, path: &str) {
        self.set_text("sessionFile", path);
    }

    /// Notes a change. It does not put off a reset.
    pub fn touch(&mut self, now: SystemTime) {
        // An older row's start is inferred from `updatedAt`, which must not drag it along.
        if self.session_started_at().is_none()
            && let Some(start) = self.updated_at()
        {
            self.set_time("sessionStartedAt", start);
        }
        self.set_time("updatedAt", now);
    }

    pub(crate) fn origin_text(&self, name: &str) -> Option<String> {
        self.object("origin")?.id(name)
    }

    fn time(&self, name: &str) -> Option<SystemTime> {
        self.millis(name).map(epoch::instant)
    }
}

/// The sort of chat that a message comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChatType {
    /// One person and the agent.
    Direct,
    /// A group chat.
    Group,
    /// A channel of a workspace or server.
    Channel,
    /// A room.
    Room,
}

impl ChatType {
    /// The name used in keys and rows.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Group => "group",
            Self::Channel => "channel",
            Self::Room => "room",
        }
    }

    pub(crate) fn is_shared(self) -> bool {
        self != Self::Direct
    }
}

/// Whether the host may send messages to a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SendPolicy {
    /// It may.
    Allow,
    /// The conversation is muted.
    Deny,
}

/// Who chose a conversation's model or credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OverrideSource {
    /// The host, as a fallback. A reset undoes the choice.
    Auto,
    /// A person. The choice outlives resets.
    User,
}

/// A conversation's stored address, spelled as its channel gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    channel: String,
    to: String,
    account: Option<String>,
    thread: Option<String>,
}

impl Delivery {
    /// The channel, such as `telegram`.
    pub fn channel(&self) -> &str {
        &self.channel
    }

    /// The recipient on that channel.
    pub fn to(&self) -> &str {
        &self.to
    }

    /// The host's account to send from.
    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    /// The thread or topic.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }
}
