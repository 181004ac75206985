//! Reports of the repairs that hygiene made.

use std::fmt;

use turnkeep_transcript::EntryId;

/// One change that made a request valid for its provider. The stored transcript is unchanged.
///
/// # For every provider
///
/// | In the history | In the request |
/// | --- | --- |
/// | A call with no result | An error result follows it. |
/// | A result stored away from its call | It moves behind the call, in the order of the calls. |
/// | A result with no call, or a second one | Left out. |
/// | A failed reply | Left out. If a tool ran for it, it is sent with the answered calls only. |
/// | A cancelled reply | Its text, which the user saw. |
/// | A call with no name or no arguments | Left out, unless it has a result. |
/// | Arguments that are not an object | JSON text is parsed. Anything else goes under the key `value`. |
/// | An invalid tool name | Other characters become `_`, and the name is cut to the API's length, in the tool's definition too. `Request::tool_for` leads from a call back to your tool. Of two that would then share a name, the invalid one gains a hash. |
/// | A tool's schema that is not of an object | It gets the type `object`. One of another type goes under `value`. |
/// | An empty, malformed or reused call id | Rewritten. The new id depends only on earlier messages. A valid id is left alone. |
/// | Blank text, unknown roles, delivery mirrors | Left out. An emptied result reads `[empty content omitted]`. |
/// | A user's or a tool's block of an unknown type | A note. |
/// | A reply that reached its output limit while thinking | Left out. |
/// | A summary, `custom` message or shell command | A user message. |
/// | Result `details`; usage from before the last compaction | Removed. |
/// | An assistant message first, or no message | `(session bootstrap)` opens the request. |
/// | An assistant message last | `(continue)` ends the request, unless the reply is paused. |
///
/// Two assistant messages in a row get `(continue)` between them when the model being called wrote
/// the second. That is what the model was sent at the time, so the cached prefix holds.
///
/// # By provider
///
/// | Target | Valid call ids | Neighbours of one role | Also |
/// | --- | --- | --- | --- |
/// | Anthropic | Up to 64 letters, digits, `_` and `-` | Merged | |
/// | Converse | The same, with `.` and `:` | Merged | With no tools in the request, calls and results become text. For Llama, Mistral and Writer, a short assistant message parts a result from a user message. |
/// | Gemini | Sent only if Gemini issued them | Assistants merged | From Gemini 3, an unsigned first call gets Google's placeholder signature, on Chat too. |
/// | OpenAI Chat, OpenRouter | As Converse, up to 40 | Kept | |
/// | Compatible Chat | The same, and any that the server issued | Merged | DeepSeek has `reasoning_content` on every assistant message. Groq and Cerebras never do. |
/// | Mistral | Nine letters and digits | Kept | A short assistant message parts a result from a user message. |
/// | Responses | As Anthropic | Kept | A missing result reads `aborted`. |
///
/// # Reasoning
///
/// Reasoning is sent unchanged or not at all. It counts as the model's own when the message's
/// `provider` and `model` match. `read_reply` sets both; if you build replies yourself, call
/// `Message::with_model`. Another model's reasoning becomes plain text, and its signatures and
/// redacted blocks are dropped.
///
/// | Target | Rule |
/// | --- | --- |
/// | Anthropic, Claude on Converse | Reasoning must be signed and newer than the last compaction. Before Claude 4.6 it must lead its message, and with thinking on, a tool turn that began without it is closed with `(continue)`. |
/// | Claude 3; compatible Chat without `with_reasoning` | Only the open tool turn keeps its reasoning, so the prefix moves when that turn ends. DeepSeek, Kimi and MiMo keep all of it. |
/// | Responses | Reasoning, hosted calls and item ids are sent together, or all are dropped. Reasoning must be encrypted or have its text, except for Grok. Another model's reasoning is dropped. |
/// | Gemini | Signatures that are not base64 are dropped. |
///
/// From Claude Fable 5.1, Opus 5.5 and Sonnet 5.5 on, a signature is void once the system prompt,
/// the tools or an earlier message have changed. `Turn::append` stamps each reply with a digest of
/// the request that it answered. When that no longer matches, the reasoning of this reply and of
/// all before it is left out, so the provider has nothing to refuse. For these models, old images
/// and pruning wait until the cache is cold. One-off messages change the prefix at every call, so
/// they cost all reasoning. An imported reply has no stamp, and is trusted until a message is cut:
/// keep its system prompt and tools, or the first request is refused and `recover` drops the
/// reasoning.
///
/// # A provider's own content
///
/// It goes back unchanged to the provider that wrote it. On Anthropic it is valid for every model,
/// and elsewhere only for the one that wrote it. There are four exceptions:
///
/// - A server tool's call without its result is left out, unless its turn is still going on. So is
///   a result without its call.
/// - Citations are left out once the document that they point to is no longer in the request.
/// - On Responses, a reply of nothing but text and function calls goes without its item ids.
/// - After the provider has refused a history, its replies are sent as to another provider, and
///   without reasoning.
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
