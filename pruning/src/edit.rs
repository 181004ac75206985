use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use turnkeep_transcript::{Block, Message, MessageView, Part};

use crate::measure::{head, length, tail, text_length, texts};
use crate::{old_media, truncation};

const IMAGE_NOTE: &str = "[image removed during context pruning]";

/// A rule that shrinks one message. It carries its own figures and none of the message's text, so
/// a stored edit gives the same result later, whatever the settings have become.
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
    /// Drops the images, and the middle of a text longer than `max_chars`.
    #[non_exhaustive]
    Trim {
        /// The length up to which the text stays whole.
        max_chars: u64,
        /// How much of its beginning is kept.
        head_chars: u64,
        /// How much of its end is kept.
        tail_chars: u64,
    },
    /// Replaces all content.
    #[non_exhaustive]
    Clear {
        /// What the model sees instead.
        placeholder: String,
    },
    /// Shortens the text parts, each ending in a note of what is missing.
    #[non_exhaustive]
    Truncate {
        /// The length that the parts should reach together.
        max_chars: u64,
        /// The least text of a part that is worth keeping.
        keep_chars: u64,
    },
    /// Replaces images, and references to attached media, with notes.
    RemoveOldMedia,
}

/// What an [`Edit`] makes of a message's content, for a host with its own message type.
///
/// A host must be able to apply every one, so no variant will be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// The content becomes this one text.
    Whole(String),
    /// The part at each index becomes that text, and the others stay.
    Parts(Vec<(usize, String)>),
}

/// An edit, and the message that it is meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub(crate) index: usize,
    pub(crate) edit: Edit,
}

impl Change {
    /// The place of the message among those that were planned for.
    pub fn index(&self) -> usize {
        self.index
    }

    /// What to do to it.
    pub fn edit(&self) -> &Edit {
        &self.edit
    }
}

impl Edit {
    /// Replaces all content with a placeholder.
    pub fn clear(placeholder: impl Into<String>) -> Self {
        Self::Clear { placeholder: placeholder.into() }
    }

    /// Shortens the text to `max_chars`, however little that leaves of a part.
    pub fn truncate(max_chars: u64) -> Self {
        Self::Truncate { max_chars, keep_chars: 0 }
    }

    /// The new content, or `None` if the edit leaves this message as it is.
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
            Self::Truncate { max_chars, keep_chars } => {
                parts(truncation::cut_parts(message, max_chars, keep_chars))
            }
            Self::RemoveOldMedia => parts(old_media::replaced_parts(message)),
        }
    }

    /// The edited message. If there was nothing to change, it is a clone of the same one.
    pub fn apply(&self, message: &Message) -> Message {
        match self.replacement(message) {
            None => message.clone(),
            Some(Replacement::Whole(text)) => message.with_blocks([Block::text(text)]),
            Some(Replacement::Parts(parts)) => with_parts(message, parts),
        }
    }

    /// What [`text_length`] would give after this edit.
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
    let mut has_image = false;
    let mut pieces = message.parts().filter_map(|part| match part {
        Part::Text(text) => Some(text),
        Part::Image { .. } => {
            has_image = true;
            Some(IMAGE_NOTE)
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
    has_image.then(|| text.into_owned())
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
            *block = match block.as_text() {
                Some(_) => block.with_field("text", text),
                None => Block::text(text),
            };
        }
    }
    message.with_blocks(blocks)
}
