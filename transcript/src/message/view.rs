use std::time::SystemTime;

use super::Usage;

/// A borrowed look at a message. Pruning and compaction read messages only through this trait, so
/// a runtime with its own message type can use them without converting anything.
///
/// ```
/// use turnkeep_transcript::{MessageView, Part, Role};
///
/// struct Line {
///     from_user: bool,
///     text: String,
/// }
///
/// impl MessageView for Line {
///     fn role(&self) -> Role {
///         if self.from_user { Role::User } else { Role::Assistant }
///     }
///
///     fn parts(&self) -> impl Iterator<Item = Part<'_>> {
///         [Part::Text(&self.text)].into_iter()
///     }
/// }
/// ```
pub trait MessageView {
    /// Who speaks.
    fn role(&self) -> Role;

    /// The content as a model would see it, in order.
    fn parts(&self) -> impl Iterator<Item = Part<'_>>;

    /// The type under which the part at `index` is stored, where writers spell it in several ways.
    fn part_type(&self, index: usize) -> Option<&str> {
        let _ = index;
        None
    }

    /// The call that a tool result answers.
    fn tool_call_id(&self) -> Option<&str> {
        None
    }

    /// The tool that gave a result.
    fn tool_name(&self) -> Option<&str> {
        None
    }

    /// Whether a tool result reports a failure.
    fn is_error(&self) -> bool {
        false
    }

    /// Why the model ended an assistant message.
    fn stop_reason(&self) -> Option<StopReason> {
        None
    }

    /// What the provider counted for the call that gave an assistant message.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// When the message was written.
    fn timestamp(&self) -> Option<SystemTime> {
        None
    }

    /// JSON text that a tool attached to its result for the host. No model sees it.
    fn details(&self) -> Option<&str> {
        None
    }

    /// Returns what `measure` gives. An immutable message may remember the result under `key`,
    /// which names the way of measuring.
    fn measured(&self, key: u64, measure: impl FnOnce() -> u64) -> u64 {
        let _ = key;
        measure()
    }
}

/// Implements the view by handing each call to another view.
macro_rules! delegate_view {
    ($this:ident => $view:expr) => {
        fn role(&$this) -> $crate::message::Role {
            $view.role()
        }
        fn parts(&$this) -> impl Iterator<Item = $crate::message::Part<'_>> {
            $view.parts()
        }
        fn part_type(&$this, index: usize) -> Option<&str> {
            $view.part_type(index)
        }
        fn tool_call_id(&$this) -> Option<&str> {
            $view.tool_call_id()
        }
        fn tool_name(&$this) -> Option<&str> {
            $view.tool_name()
        }
        fn is_error(&$this) -> bool {
            $view.is_error()
        }
        fn stop_reason(&$this) -> Option<$crate::message::StopReason> {
            $view.stop_reason()
        }
        fn usage(&$this) -> Option<$crate::message::Usage> {
            $view.usage()
        }
        fn timestamp(&$this) -> Option<std::time::SystemTime> {
            $view.timestamp()
        }
        fn details(&$this) -> Option<&str> {
            $view.details()
        }
        fn measured(&$this, key: u64, measure: impl FnOnce() -> u64) -> u64 {
            $view.measured(key, measure)
        }
    };
}
pub(super) use delegate_view;

impl<View: MessageView> MessageView for &View {
    delegate_view!(self => **self);
}

/// Who speaks in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The person, or whatever stands in for one.
    User,
    /// The model.
    Assistant,
    /// A tool, answering one call.
    ToolResult,
    /// A shell command that the user ran, with its output.
    BashExecution,
    /// The host or one of its extensions.
    Custom,
    /// A summary of a branch that the conversation left.
    BranchSummary,
    /// A summary of the history that compaction took out of view.
    CompactionSummary,
    /// A role that we do not know. It is stored, and never sent to a model.
    Other,
}

impl Role {
    pub(crate) fn from_name(name: &str) -> Self {
        match name {
            "user" => Self::User,
            "assistant" => Self::Assistant,
            "toolResult" => Self::ToolResult,
            "bashExecution" => Self::BashExecution,
            "custom" => Self::Custom,
            "branchSummary" => Self::BranchSummary,
            "compactionSummary" => Self::CompactionSummary,
            _ => Self::Other,
        }
    }
}

/// One piece of a message's content, borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// Plain text.
    Text(&'a str),
    /// An inline image.
    Image {
        /// Such as `image/png`.
        media_type: &'a str,
        /// The bytes, in base64.
        data: &'a str,
    },
    /// The model's reasoning.
    Thinking {
        /// What the model thought.
        text: &'a str,
        /// What its provider needs in order to take the reasoning back.
        signature: Option<&'a str>,
    },
    /// Reasoning that only its provider can read.
    RedactedThinking {
        /// The encrypted reasoning.
        data: &'a str,
    },
    /// The model's request to run a tool.
    ToolCall {
        /// What the result will refer to.
        id: &'a str,
        /// The tool.
        name: &'a str,
        /// JSON text, usually of an object.
        arguments: &'a str,
    },
    /// Content that we do not know.
    Other,
}

/// Why the model ended a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// It had finished.
    Stop,
    /// It reached the output limit.
    Length,
    /// It waits for tool results.
    ToolUse,
    /// The provider failed, refused or filtered the reply.
    Error,
    /// The host cancelled the call.
    Aborted,
    /// A reason that we do not know.
    Other,
}

impl StopReason {
    /// Whether the reply broke off, so that its calls were never run and its usage means nothing.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Aborted)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Length => "length",
            Self::ToolUse => "toolUse",
            Self::Error => "error",
            Self::Aborted => "aborted",
            Self::Other => "other",
        }
    }

    pub(super) fn from_name(name: &str) -> Self {
        [Self::Stop, Self::Length, Self::ToolUse, Self::Error, Self::Aborted]
            .into_iter()
            .find(|reason| reason.name() == name)
            .unwrap_or(Self::Other)
    }
}
