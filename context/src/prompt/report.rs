//! The report on a prompt: its cuts, its repairs and any change to its cached prefix.

use std::fmt;

use serde::{Deserialize, Serialize};
use turnkeep_providers::Repair;
use turnkeep_transcript::EntryId;

use super::size::PromptSize;

/// A report of how a prompt differs from the stored history and from the previous prompt.
#[derive(Clone, Debug)]
pub struct PromptReport {
    pub(super) size: PromptSize,
    pub(super) cuts: Vec<Cut>,
    pub(super) repairs: Vec<Repair>,
    pub(super) prefix_change: Option<PrefixChange>,
}

impl PromptReport {
    /// Returns the tokens and bytes of the prompt and of its parts.
    pub fn size(&self) -> &PromptSize {
        &self.size
    }

    /// Returns every cut in the prompt, whether this request or an earlier one decided it.
    pub fn cuts(&self) -> &[Cut] {
        &self.cuts
    }

    /// Returns the repairs that were made so that the provider accepts the history.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }

    /// Returns why this prompt does not begin with the previous one, or `None` if it does.
    pub fn prefix_change(&self) -> Option<PrefixChange> {
        self.prefix_change
    }
}

/// A message, or part of one, that is left out of the prompt. The transcript still has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    pub(super) entry_id: Option<EntryId>,
    pub(super) reason: CutReason,
    pub(super) removed_chars: u64,
}

impl Cut {
    /// Returns the id of the entry that holds the whole message, if the message is stored.
    pub fn entry_id(&self) -> Option<&EntryId> {
        self.entry_id.as_ref()
    }

    /// Returns the reason for the cut.
    pub fn reason(&self) -> CutReason {
        self.reason
    }

    /// Returns the size of what was removed, in weighted characters: a Chinese, Japanese or Korean
    /// character counts 4, and an image 8,000.
    pub fn removed_chars(&self) -> u64 {
        self.removed_chars
    }
}

/// The reasons for a [`Cut`], in the order in which cuts are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CutReason {
    /// The host excluded the entry.
    Excluded,
    /// The message is older than a fallback model has room for.
    SetAside,
    /// The provider refused an image, a document or a recording.
    RefusedImage,
    /// Media took the request over its limit in bytes.
    ByteLimit,
    /// The provider refused the history, so reasoning, signatures and its own content were left out.
    RefusedHistory,
    /// A document or a recording is too long for the model's window.
    LargeMedia,
    /// Pruning kept only the beginning and end of an old tool result.
    Trimmed,
    /// Pruning replaced an old tool result, or the long arguments of its call, with a placeholder.
    Cleared,
    /// A medium, or a reference to one, is more than three turns old.
    OldMedia,
    /// A tool result was too long for the tool loop that it arrived in.
    ToolLoopCap,
    /// The tool results were too long together.
    ResultTotal,
    /// The prompt did not fit the window.
    Overflow,
    /// A tool result is over the cap on a single result.
    ResultCap,
}

impl fmt::Display for CutReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Excluded => "entry excluded by the host",
            Self::SetAside => "old message left out for a stand-in model",
            Self::RefusedImage => "image refused by the provider",
            Self::ByteLimit => "image left out to fit the byte limit",
            Self::RefusedHistory => "reasoning left out after a refused history",
            Self::LargeMedia => "file too long for the window",
            Self::Trimmed => "old tool result trimmed",
            Self::Cleared => "old tool result cleared",
            Self::OldMedia => "old media removed",
            Self::ToolLoopCap => "tool result cut to fit the tool loop",
            Self::ResultTotal => "tool result cut to fit the total for results",
            Self::Overflow => "tool result cut to fit the window",
            Self::ResultCap => "tool result cut to the cap",
        })
    }
}

/// The reason for a partial cache miss: why a prompt does not begin with the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrefixChange {
    /// The model changed, or thinking was switched on or off.
    Model,
    /// The tools changed.
    Tools,
    /// The system prompt changed, or an engine's addition to it.
    SystemPrompt,
    /// The history was compacted.
    Compaction,
    /// The history changed, through a branch, a rewrite or an engine's choice of messages.
    History,
    /// Requests went out that we have no record of, before a crash or from another program.
    Unrecorded,
    /// A message that had been sent is now cut differently.
    Cut(CutReason),
    /// The previous prompt ended with one-off messages.
    OneOffMessages,
    /// A repair changed a message that had been sent, as by merging an unanswered user message with
    /// the next.
    Repair,
}

impl fmt::Display for PrefixChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Model => "the model changed",
            Self::Tools => "the tools changed",
            Self::SystemPrompt => "the system prompt changed",
            Self::Compaction => "the history was compacted",
            Self::History => "the history changed",
            Self::Unrecorded => "the last request is not on record",
            Self::Cut(reason) => return reason.fmt(formatter),
            Self::OneOffMessages => "the last request had messages of its own",
            Self::Repair => "a repair changed a message that had been sent",
        })
    }
}
