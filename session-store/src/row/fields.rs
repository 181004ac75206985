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
        /// Returns when the row last changed.
        updated_at: "updatedAt",
        /// Returns when the current session began.
        session_started_at: "sessionStartedAt",
        /// Returns when a person last wrote. Background events do not count.
        last_interaction_at: "lastInteractionAt",
        /// Returns when the last memory flush ended.
        memory_flush_at: "memoryFlushAt",
    }

    getters! { Self::count => Option<u64>;
        /// Returns the uncached input tokens of the last model call.
        input_tokens: "inputTokens",
        /// Returns the output tokens of the last model call.
        output_tokens: "outputTokens",
        /// Returns the size of the context when last measured. See also
        /// [`Self::fresh_total_tokens`].
        total_tokens: "totalTokens",
        /// Returns the context window of the model last called, for reports.
        window: "contextTokens",
        /// Returns the tokens that the last model call read from the provider's cache.
        cache_read: "cacheRead",
        /// Returns the tokens that the last model call wrote to the provider's cache.
        cache_write: "cacheWrite",
        /// Returns how many automatic compactions the session has had.
        compaction_count: "compactionCount",
        /// Returns the compaction count when a memory flush last ran, was declined or was given up.
        memory_flush_compaction_count: "memoryFlushCompactionCount",
    }

    getters! { Self::get => Option<bool>;
        /// Returns whether [`Self::total_tokens`] still describes the context.
        total_tokens_fresh: "totalTokensFresh",
        /// Returns whether the model has been sent this session's system prompt.
        system_sent: "systemSent",
        /// Returns whether the last turn was aborted.
        aborted_last_run: "abortedLastRun",
        /// Returns whether the conversation has had its one chance to copy its parent's history.
        forked_from_parent: "forkedFromParent",
    }

    getters! { Self::filled => Option<&str>;
        /// Returns the transcript's path as stored. Check it with a
        /// [`StoreFolder`](crate::StoreFolder) before opening it.
        session_file: "sessionFile",
        /// Returns the name that a person or a job gave the conversation.
        label: "label",
        /// Returns the name to show in lists.
        display_name: "displayName",
        /// Returns the channel of a group conversation.
        channel: "channel",
        /// Returns the group's id on its channel.
        group_id: "groupId",
        /// Returns the group's title.
        subject: "subject",
        /// Returns the name of the room or channel, such as `#harbour`.
        group_channel: "groupChannel",
        /// Returns the workspace or server that the group belongs to.
        space: "space",
        /// Returns how hard the model is asked to think.
        thinking_level: "thinkingLevel",
        /// Returns how much the host reports of its work.
        verbose_level: "verboseLevel",
        /// Returns whether the host shows the model's reasoning.
        reasoning_level: "reasoningLevel",
        /// Returns whether tools run with raised rights.
        elevated_level: "elevatedLevel",
        /// Returns the provider last called.
        model_provider: "modelProvider",
        /// Returns the model last called.
        model: "model",
        /// Returns the provider chosen for this conversation.
        provider_override: "providerOverride",
        /// Returns the model chosen for this conversation.
        model_override: "modelOverride",
        /// Returns the credentials chosen for this conversation.
        auth_profile_override: "authProfileOverride",
        /// Returns the key of the session that spawned this one.
        spawned_by: "spawnedBy",
        /// Returns the key of the session that this one branched from.
        parent_session_key: "parentSessionKey",
    }

    getters! { Self::get => Option<OverrideSource>;
        /// Returns who chose [`Self::model_override`].
        model_override_source: "modelOverrideSource",
        /// Returns who chose [`Self::auth_profile_override`].
        auth_profile_override_source: "authProfileOverrideSource",
    }

    /// Returns the current session, if the row names one by a safe id.
    pub fn session_id(&self) -> Option<SessionId> {
        SessionId::parse(self.text("sessionId")?).ok()
    }

    /// Returns the sort of chat that the conversation takes place in.
    pub fn chat_type(&self) -> Option<ChatType> {
        self.get("chatType")
    }

    /// Returns whether the host may send messages to the conversation.
    pub fn send_policy(&self) -> Option<SendPolicy> {
        self.get("sendPolicy")
    }

    /// Returns the size of the context, unless the history has changed since it was measured.
    pub fn fresh_total_tokens(&self) -> Option<u64> {
        self.total_tokens().filter(|_| self.total_tokens_fresh() != Some(false))
    }

    /// Returns the address for a message that answers no one, such as a scheduled report.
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

    /// Returns whether a provider's own command-line program holds this session's history.
    pub fn is_cli_session(&self) -> bool {
        let Some(provider) = self.provider_override().or(self.model_provider()) else {
            return false;
        };
        let binding = self.object("cliSessionBindings").and_then(|all| all.object(provider));
        binding.is_some_and(|binding| binding.filled("sessionId").is_some())
            || self.object("cliSessionIds").is_some_and(|ids| ids.filled(provider).is_some())
            || (provider == "claude-cli" && self.filled("claudeCliSessionId").is_some())
    }

    /// Sets the transcript's path, which is absolute or relative to the store's folder.
    #[doc(hidden)]
    pub fn set_session_file(&mut self, path: &str) {
        self.set_text("sessionFile", path);
    }

    /// Sets the time of the last change. It does not postpone a reset.
    #[doc(hidden)]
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
    /// A direct chat between one person and the agent.
    Direct,
    /// A group chat.
    Group,
    /// A channel of a workspace or server.
    Channel,
    /// A room.
    Room,
}

impl ChatType {
    /// Returns the name used in keys and rows.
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

/// The choice of whether the host may send messages to a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SendPolicy {
    /// The host may send messages.
    Allow,
    /// The conversation is muted.
    Deny,
}

/// The party that chose a conversation's model or credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OverrideSource {
    /// The host chose, as a fallback. A reset undoes the choice.
    Auto,
    /// A person chose. The choice outlives resets.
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
    /// Returns the channel, such as `telegram`.
    pub fn channel(&self) -> &str {
        &self.channel
    }

    /// Returns the recipient's id on the channel.
    pub fn to(&self) -> &str {
        &self.to
    }

    /// Returns the host's account to send from.
    pub fn account(&self) -> Option<&str> {
        self.account.as_deref()
    }

    /// Returns the id of the thread or topic.
    pub fn thread(&self) -> Option<&str> {
        self.thread.as_deref()
    }
}
