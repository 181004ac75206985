//! Cleans one stored message, with no regard to its neighbours.

use serde::Deserialize;
use turnkeep_transcript::{Block, Item, Message, Part, Role};

use super::assistant::{self, Verdicts};
use super::blocks::{text_of, with_content};
use super::cleaned::{CleanedMessage, Line, Link, RepairRun, hash_id};
use super::image::{self, ImageResizer};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use super::turns::CONTINUE;

const EMPTY_RESULT: &str = "[empty content omitted]";

pub(super) fn clean<'a>(
    pass: &mut RepairRun<'_>,
    item: &'a Item,
    resizer: Option<&dyn ImageResizer>,
) -> Line<'a> {
    let stored = item.message();
    pass.line(item.entry_id(), stored.fingerprint(), |target| match stored.for_model() {
        Some(message) if message.role() == Role::Assistant => {
            assistant::clean(message, target, &Verdicts::default())
        }
        Some(message) if is_stand_in(message) => {
            CleanedMessage::left_out(message, RepairKind::ResultOmitted, target)
        }
        Some(message) => clean_input(message, target, resizer),
        None => CleanedMessage::left_out(stored, RepairKind::MessageOmitted, target),
    })
}

/// Returns whether this is a placeholder for a missing result, which must not displace a late one.
fn is_stand_in(message: &Message) -> bool {
    /// The flag in a result's details that marks it as a placeholder.
    #[derive(Deserialize)]
    struct Details {
        #[serde(rename = "openclawSyntheticMissingToolResult")]
        is_synthetic: bool,
    }
    message.is_error()
        && message.field::<Details>("details").is_some_and(|found| found.is_synthetic)
}

/// Cleans a user message or a tool result.
fn clean_input(
    message: &Message,
    target: &Target,
    resizer: Option<&dyn ImageResizer>,
) -> CleanedMessage {
    let is_result = message.role() == Role::ToolResult;
    let mut findings = Findings::default();
    let mut blocks = Vec::with_capacity(message.blocks().len());
    for block in message.blocks() {
        match block.part() {
            Part::Image { .. } if !target.model.accepts_images() => {
                findings.note(RepairKind::ImageOmitted);
                if blocks.last().and_then(Block::as_text) != Some(image::TEXT_ONLY_NOTE) {
                    blocks.push(Block::text(image::TEXT_ONLY_NOTE));
                }
            }
            Part::Image { media_type, data } => {
                let replacement =
                    image::replacement(media_type, data, target, resizer, &mut findings);
                blocks.push(replacement.unwrap_or_else(|| block.clone()));
            }
            _ => blocks.extend(text_of(block, &mut findings)),
        }
    }
    if blocks.is_empty() {
        findings.note(RepairKind::EmptyContentFilled);
        blocks.push(Block::text(if is_result { EMPTY_RESULT } else { CONTINUE }));
    }
    let mut draft =
        CleanedMessage::new(with_content(message, blocks).without_field("details"), target);
    draft.findings = findings;
    if is_result {
        let stored_id_hash = hash_id(message.tool_call_id().unwrap_or_default());
        draft.links.push(Link { stored_id_hash, needs_answer: false });
    }
    draft
}
