//! Edits that shrink one message: trim, clear, mask, truncate and media removal.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use turnkeep_transcript::{Block, Message, MessageView, Part};

use crate::measure::{head, length, tail, text_length, texts};
use crate::{mask, old_media, truncation};

const IMAGE_NOTE: &str = "[image removed during context pruning]";
const FILE_NOTE: &str = "[file removed during context pruning]";

/// A rule that shrinks one message. It holds its own limits and none of the message's text, so a
/// stored edit has the same result later, even if the settings change.
///
/// ```
/// use turnkeep_pruning::Edit;
/// use turnkeep_transcript::Message;
///
/// let result = Message::tool_result("c1", "read", "a long listing");
/// assert_eq!(Edit::clear("[gone]").apply(&result).text(), "[gone]");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Edit {
    /// Drops the media, and the middle of a text longer than `max_chars`.
    #[non_exhaustive]
    Trim {
        /// The length up to which the text stays whole.
        max_chars: u64,
        /// The characters kept from the start of the text.
        head_chars: u64,
        /// The characters kept from the end of the text.
        tail_chars: u64,
    },
    /// Replaces all content with a placeholder.
    #[non_exhaustive]
    Clear {
        /// The text that the model sees instead.
        placeholder: String,
    },
    /// Replaces a tool result, or each long string in the arguments of a reply's calls, with a
    /// placeholder.
    #[non_exhaustive]
    Mask {
        /// The length up to which a string stays whole. One with no spaces, such as a path, may be
        /// four times as long.
        max_chars: u64,
        /// The id by which `recall_expand` finds the original, for the placeholder to name.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    /// Truncates the text parts, ending each with a note of how much is missing.
    #[non_exhaustive]
    Truncate {
        /// The target length of all text parts together.
        max_chars: u64,
        /// The minimum length of a part that is worth keeping.
        keep_chars: u64,
    },
    /// Replaces images, documents and recordings, and references to attached media, with notes.
    RemoveOldMedia,
}

/// The new content that an [`Edit`] produces, for a host with its own message type.
///
/// A host must be able to apply every one, so no variant will be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// One text that replaces all content.
    Whole(String),
    /// New text for the part at each index, leaving the other parts unchanged. For a tool call it is
    /// the JSON text of new arguments.
    Parts(Vec<(usize, String)>),
}

/// A planned [`Edit`] with the index of its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub(crate) index: usize,
    pub(crate) edit: Edit,
}

impl Change {
    /// Returns the message's index in the slice that was planned for.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Returns the edit to apply to the message.
    pub fn edit(&self) -> &Edit {
        &self.edit
    }
}

impl Edit {
    /// Creates an edit that replaces all content with a placeholder.
    pub fn clear(placeholder: impl Into<String>) -> Self {
        Self::Clear { placeholder: placeholder.into() }
    }

    /// Creates an edit that truncates the text to `max_chars`, with no minimum for a part.
    pub fn truncate(max_chars: u64) -> Self {
        Self::Truncate { max_chars, keep_chars: 0 }
    }

    /// Returns the edit with the id that a mask's placeholder is to name. Other edits name none.
    #[must_use]
    pub fn naming(&self, id: &str) -> Self {
        match *self {
            Self::Mask { max_chars, .. } => Self::Mask { max_chars, id: Some(id.to_owned()) },
            _ => self.clone(),
        }
    }

    /// Returns whether the edit leaves a placeholder, which no later pass need shrink.
    pub fn clears(&self) -> bool {
        matches!(self, Self::Clear { .. } | Self::Mask { .. })
    }

    /// Returns the new content, or `None` if the edit leaves this message as it is.
    pub fn replacement(&self, message: &impl MessageView) -> Option<Replacement> {
        let parts = |parts: Vec<_>| (!parts.is_empty()).then_some(Replacement::Parts(parts));
        match *self {
            Self::Trim { max_chars, head_chars, tail_chars } => {
                trimmed(message, max_chars, head_chars, tail_chars).map(Replacement::Whole)
            }
            Self::Clear { ref placeholder } => {
                let is_cleared = message.parts().eq([Part::Text(placeholder)]);
                (!is_cleared).then(|| Replacement::Whole(placeholder.clone()))
            }
            Self::Mask { max_chars, ref id } => mask::masked(message, max_chars, id.as_deref()),
            Self::Truncate { max_chars, keep_chars } => {
                parts(truncation::cut_parts(message, max_chars, keep_chars))
            }
            Self::RemoveOldMedia => parts(old_media::replaced_parts(message)),
        }
    }

    /// Returns the edited message, or a clone of the original if nothing changes.
    pub fn apply(&self, message: &Message) -> Message {
        match self.replacement(message) {
            None => message.clone(),
            Some(Replacement::Whole(text)) => message.with_blocks([Block::text(text)]),
            Some(Replacement::Parts(parts)) => with_parts(message, parts),
        }
    }

    /// Returns the message's [`text_length`] after this edit.
    pub(crate) fn text_length_after(&self, message: &impl MessageView) -> u64 {
        match self.replacement(message) {
            None => text_length(message),
            Some(Replacement::Whole(text)) => length(&text),
            Some(Replacement::Parts(parts)) => {
                let is_kept = |index| parts.binary_search_by_key(&index, |part| part.0).is_err();
                let kept = texts(message).filter(|&(index, _)| is_kept(index));
                let replaced = parts.iter().map(|(_, text)| text.as_str());
                kept.map(|(_, text)| text).chain(replaced).map(length).sum()
            }
        }
    }
}

fn trimmed(
    message: &impl MessageView,
    max_chars: u64,
    head_chars: u64,
    tail_chars: u64,
) -> Option<String> {
    let mut has_media = false;
    let mut pieces = message.parts().filter_map(|part| match part {
        Part::Text(text) => Some(text),
        Part::Image { .. } => {
            has_media = true;
            Some(IMAGE_NOTE)
        }
        Part::Media { .. } => {
            has_media = true;
            Some(FILE_NOTE)
        }
        _ => None,
    });
    let first = Cow::Borrowed(pieces.next()?);
    let text = pieces.fold(first, |joined, piece| Cow::Owned(joined.into_owned() + "\n" + piece));
    let whole = length(&text);
    if whole > max_chars && whole > head_chars.saturating_add(tail_chars) {
        let (head, tail) = (head(&text, head_chars), tail(&text, tail_chars));
        let note = format!(
            "[Tool result trimmed: kept first {head_chars} chars and last {tail_chars} chars \
             of {whole} chars.]"
        );
        return Some([head, "\n...\n", tail, "\n\n", &note].concat());
    }
    has_media.then(|| text.into_owned())
}

fn with_parts(message: &Message, parts: Vec<(usize, String)>) -> Message {
    // Parts are counted in the form that a model sees, which for a summary is another message.
    let message = message.for_model().unwrap_or(message);
    if let (Some(_), [(_, text)]) = (message.str_field("content"), parts.as_slice()) {
        return message.with_field("content", text.as_str());
    }
    let mut blocks = message.blocks().to_vec();
    for (index, text) in parts {
        if let Some(block) = blocks.get_mut(index) {
            *block = match block.part() {
                Part::Text(_) => block.with_field("text", text),
                Part::ToolCall { .. } => RawValue::from_string(text)
                    .map_or(block.clone(), |json| {
                        block.without_field("input").with_arguments(&json)
                    }),
                _ => Block::text(text),
            };
        }
    }
    message.with_blocks(blocks)
}
