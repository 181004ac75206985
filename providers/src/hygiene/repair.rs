//! Reports of the repairs that hygiene made.

use std::fmt;

use turnkeep_transcript::EntryId;

/// One change that made a request valid for its provider. The stored transcript is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repair {
    pub(super) kind: RepairKind,
    pub(super) entry_id: Option<EntryId>,
}

impl Repair {
    /// Returns the kind of repair.
    pub fn kind(&self) -> RepairKind {
        self.kind
    }

    /// Returns the entry that needed the change, if it was a stored one.
    pub fn entry_id(&self) -> Option<&EntryId> {
        self.entry_id.as_ref()
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.entry_id {
            Some(id) => write!(formatter, "{} (entry {:?})", self.kind, id.as_str()),
            None => self.kind.fmt(formatter),
        }
    }
}

/// The kinds of [`Repair`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RepairKind {
    /// A message was omitted because it was empty or not meant for a model.
    MessageOmitted,
    /// A failed reply, or a cancelled one without text, was omitted because no tool had run for it.
    FailedTurnOmitted,
    /// A block was blank, unknown, or in a role that cannot hold it. It was omitted, or became a note.
    BlockOmitted,
    /// An empty message that cannot be omitted was filled with a placeholder.
    EmptyContentFilled,
    /// An image became a note: damaged, too large, one too many, or not readable by the model.
    ImageOmitted,
    /// The host's [`ImageResizer`](crate::ImageResizer) replaced an image.
    ImageResized,
    /// An image's media type or base64 spelling was corrected.
    ImageCorrected,
    /// A tool's media moved to a user message, since its result cannot hold them.
    ImageMoved,
    /// Reasoning was omitted because it was not valid for this request.
    ReasoningOmitted,
    /// Another model's reasoning became plain text.
    ReasoningAsText,
    /// A signature was removed, or replaced by the provider's placeholder.
    SignatureChanged,
    /// An unfinished tool call without a result was omitted.
    CallOmitted,
    /// A call's name or arguments were put in a form that the provider takes.
    CallCorrected,
    /// A call's id was rewritten because it was malformed or already in use.
    CallIdRewritten,
    /// An error result was added for a call that had no result.
    ResultAdded,
    /// A result was moved behind its call.
    ResultMoved,
    /// A result was omitted because it matched no call, or a call that already had one.
    ResultOmitted,
    /// A call or result became text, since the request declares no tools.
    ToolUseAsText,
    /// A message was merged into the previous one.
    MessagesMerged,
    /// A short message was added to satisfy the provider's order of roles.
    MessageAdded,
    /// A document, a recording or a linked image became a note, since the model cannot take it.
    MediaOmitted,
    /// A text document was sent as text, since the API does not take it as a file.
    DocumentAsText,
    /// A server tool's blocks, citations or other content of one provider was omitted. It is another
    /// provider's, or refers to something that is no longer in the request.
    ProviderContentOmitted,
    /// A tool's name or schema was put in a form that the provider takes.
    ToolCorrected,
    /// A tool was not declared, because it is another API's own or repeats a name.
    ToolOmitted,
}

impl fmt::Display for RepairKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::MessageOmitted => "message left out",
            Self::FailedTurnOmitted => "failed reply left out",
            Self::BlockOmitted => "blank or unknown block left out",
            Self::EmptyContentFilled => "empty content filled",
            Self::ImageOmitted => "image replaced by a note",
            Self::ImageResized => "image resized",
            Self::ImageCorrected => "image type or encoding corrected",
            Self::ImageMoved => "media moved out of a tool result",
            Self::ReasoningOmitted => "reasoning left out",
            Self::ReasoningAsText => "another model's reasoning sent as text",
            Self::SignatureChanged => "signature removed or replaced",
            Self::CallOmitted => "unfinished tool call left out",
            Self::CallCorrected => "tool name or arguments corrected",
            Self::CallIdRewritten => "tool call id rewritten",
            Self::ResultAdded => "missing tool result added",
            Self::ResultMoved => "tool result moved behind its call",
            Self::ResultOmitted => "stray tool result left out",
            Self::ToolUseAsText => "tool use sent as text",
            Self::MessagesMerged => "message merged into the one before",
            Self::MessageAdded => "message added for the order of roles",
            Self::MediaOmitted => "media replaced by a note",
            Self::DocumentAsText => "document sent as text",
            Self::ProviderContentOmitted => "a provider's own content left out",
            Self::ToolCorrected => "tool definition corrected",
            Self::ToolOmitted => "tool definition left out",
        })
    }
}

/// The kinds of repair that one message needed, each once.
#[derive(Debug, Default)]
pub(super) struct Findings(Vec<RepairKind>);

impl Findings {
    pub(super) fn note(&mut self, kind: RepairKind) {
        if !self.0.contains(&kind) {
            self.0.push(kind);
        }
    }

    pub(super) fn kinds(&self) -> &[RepairKind] {
        &self.0
    }
}
