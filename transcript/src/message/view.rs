//! The read-only view of a message, with its roles, parts and stop reasons.

use std::time::SystemTime;

use super::{MediaSource, Sender, Usage};

/// A read-only view of a message of any type. Pruning and compaction read messages only through
/// this trait, so a runtime with its own message type can use them without converting anything.
///
/// ```
/// use turnkeep::pruning::{Estimator, MessageView, Part, Role};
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
///
/// let line = Line { from_user: true, text: "What grows in March?".into() };
/// assert!(Estimator::default().message(&line) > 0);
/// ```
pub trait MessageView {
    /// Returns the message's role.
    fn role(&self) -> Role;

    /// Returns the content as a model would see it, in order.
    fn parts(&self) -> impl Iterator<Item = Part<'_>>;

    /// Returns the stored type name of the part at `index`, which writers spell in several ways.
    fn part_type(&self, index: usize) -> Option<&str> {
        let _ = index;
        None
    }

    /// Returns the id of the call that a tool result answers.
    fn tool_call_id(&self) -> Option<&str> {
        None
    }

    /// Returns the name of the tool that produced a result.
    fn tool_name(&self) -> Option<&str> {
        None
    }

    /// Returns whether a tool result reports a failure.
    fn is_error(&self) -> bool {
        false
    }

    /// Returns whether the provider signed a reply's tool calls, so that their arguments must not change.
    fn has_signed_calls(&self) -> bool {
        false
    }

    /// Returns why the model ended an assistant message.
    fn stop_reason(&self) -> Option<StopReason> {
        None
    }

    /// Returns the token usage that the provider reported for an assistant message.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// Returns when the message was written.
    fn timestamp(&self) -> Option<SystemTime> {
        None
    }

    /// Returns who wrote a user message, where a conversation has several people in it.
    fn sender(&self) -> Option<Sender> {
        None
    }

    /// Returns the JSON text that a tool attached to its result for the host. No model sees it.
    fn details(&self) -> Option<&str> {
        None
    }

    /// Returns the result of `measure`, which an immutable message may cache under `key`. Each way
    /// of measuring has its own key.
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
        fn has_signed_calls(&$this) -> bool {
            $view.has_signed_calls()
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
        fn sender(&$this) -> Option<$crate::message::Sender> {
            $view.sender()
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

/// The role of a message's author.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The user, or whatever acts as one.
    User,
    /// The model.
    Assistant,
    /// A tool's result for one call.
    ToolResult,
    /// A shell command that the user ran, with its output.
    BashExecution,
    /// The host or one of its extensions.
    Custom,
    /// A summary of an abandoned branch.
    BranchSummary,
    /// A summary of the history that compaction removed from the context.
    CompactionSummary,
    /// An unknown role. It is stored, and never sent to a model.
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

/// A borrowed part of a message's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part<'a> {
    /// Plain text.
    Text(&'a str),
    /// An inline image.
    Image {
        /// The media type, such as `image/png`.
        media_type: &'a str,
        /// The bytes, in base64.
        data: &'a str,
    },
    /// A document, audio, video, or an image that is not inline.
    Media {
        /// The media type, such as `application/pdf`.
        media_type: &'a str,
        /// Where the bytes are.
        source: MediaSource<'a>,
        /// The file's name.
        name: Option<&'a str>,
    },
    /// The model's reasoning.
    Thinking {
        /// The text of the reasoning.
        text: &'a str,
        /// The signature that the provider needs in order to accept the reasoning back.
        signature: Option<&'a str>,
    },
    /// Reasoning that only its provider can read.
    RedactedThinking {
        /// The encrypted reasoning.
        data: &'a str,
    },
    /// A tool call.
    ToolCall {
        /// The call's id, which its result refers to.
        id: &'a str,
        /// The tool's name.
        name: &'a str,
        /// The arguments as JSON text, usually of an object.
        arguments: &'a str,
    },
    /// Content in one API's own format, such as a web search that the provider ran.
    Provider {
        /// The API's name, such as `anthropic-messages`.
        api: &'a str,
        /// The content, as the text of a JSON object.
        json: &'a str,
    },
    /// Content of an unknown type.
    Other,
}

impl Part<'_> {
    /// Returns whether this is an image, a document, audio or video.
    pub fn is_media(self) -> bool {
        matches!(self, Self::Image { .. } | Self::Media { .. })
    }
}

/// The reason that the model ended a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The model finished its reply.
    Stop,
    /// The model reached the output limit.
    Length,
    /// The model is waiting for tool results.
    ToolUse,
    /// The provider failed, refused or filtered the reply.
    Error,
    /// The host cancelled the call.
    Aborted,
    /// The provider paused a long turn of its own tools. Append the reply and call the model again,
    /// with no new message.
    Paused,
    /// An unknown stop reason.
    Other,
}

impl StopReason {
    /// Returns whether the reply failed or was aborted: its calls never ran and its usage is void.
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
            Self::Paused => "paused",
            Self::Other => "other",
        }
    }

    pub(super) fn from_name(name: &str) -> Self {
        [Self::Stop, Self::Length, Self::ToolUse, Self::Error, Self::Aborted, Self::Paused]
            .into_iter()
            .find(|reason| reason.name() == name)
            .unwrap_or(Self::Other)
    }
}
