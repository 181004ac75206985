//! Helpers for text and blocks that all hygiene passes share.

use turnkeep_transcript::{Block, Message, Part};

use super::repair::{Findings, RepairKind};

/// Returns whether a provider could call this text empty; they differ on what white space is.
pub(crate) fn is_blank(text: &str) -> bool {
    text.chars()
        .all(|letter| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{1c}'..='\u{1f}'))
}

pub(super) fn is_reasoning(block: &Block) -> bool {
    matches!(block.part(), Part::Thinking { .. } | Part::RedactedThinking { .. })
}

/// Returns the payload of redacted reasoning, in either of its stored forms.
pub(crate) fn redacted_data(block: &Block) -> Option<&str> {
    match block.part() {
        Part::RedactedThinking { data } => Some(data),
        Part::Thinking { signature, .. } if block.field("redacted") == Some(true) => {
            Some(signature.unwrap_or_default())
        }
        _ => None,
    }
}

/// Returns the block as text, if it has any. One of an unknown type may still have words in it.
pub(super) fn text_of(block: &Block, findings: &mut Findings) -> Option<Block> {
    match block.str_field("text").filter(|text| !is_blank(text)) {
        Some(_) if block.as_text().is_some() => Some(block.clone()),
        Some(text) => Some(Block::text(text)),
        None => {
            findings.note(RepairKind::BlockOmitted);
            None
        }
    }
}

/// Returns the message with `blocks`, still shared if they are unchanged.
pub(super) fn with_content(message: &Message, blocks: Vec<Block>) -> Message {
    if blocks == message.blocks() { message.clone() } else { message.with_blocks(blocks) }
}
