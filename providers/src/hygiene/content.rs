//! Cleans one stored message, with no regard to its neighbours.

use serde::Deserialize;
use turnkeep_transcript::{Block, Item, Message, Part, Role};

use super::assistant::{self, Verdicts};
use super::blocks::{text_of, with_content};
use super::cleaned::{CleanedMessage, Line, Link, RepairRun, hash_id};
use super::image::{self, ImageResizer};
use super::media;
use super::repair::{Findings, RepairKind};
use super::target::Target;
use super::turns::CONTINUE;
use crate::media::MediaKind;
use crate::model::Api;

const EMPTY_RESULT: &str = "[empty content omitted]";
/// Converse refuses a document that has no text beside it.
const DOCUMENT_CAPTION: &str = "(document attached)";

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
    for block in &Vec::from_iter(message.blocks().iter().map(media::normalized)) {
        match block.part() {
            Part::Image { .. } if target.is_export => blocks.push(block.clone()),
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
            Part::Media { .. } => blocks.push(media::clean(block, target, &mut findings)),
            Part::Provider { .. } | Part::Other if block.str_field("text").is_none() => {
                blocks.push(foreign_content(block, is_result, target, &mut findings));
            }
            _ => blocks.extend(text_of(block, &mut findings)),
        }
    }
    let is_document = |block: &Block| MediaKind::of(block.part()) == Some(MediaKind::Document);
    if target.api() == Api::BedrockConverse
        && blocks.iter().any(is_document)
        && blocks.iter().all(|block| block.as_text().is_none())
        && !is_result
    {
        findings.note(RepairKind::EmptyContentFilled);
        blocks.push(Block::text(DOCUMENT_CAPTION));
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

/// Returns a block that is in some API's own format if this is the API, and otherwise a note.
fn foreign_content(
    block: &Block,
    is_result: bool,
    target: &Target,
    findings: &mut Findings,
) -> Block {
    let (api, kind) = (target.api(), block.str_field("type").unwrap_or_default());
    let has_place = !is_result || !matches!(api, Api::OpenAiChat | Api::Gemini);
    match block.part() {
        Part::Provider { api: owner, .. } if owner == api.as_str() && has_place => block.clone(),
        Part::Provider { .. } => {
            findings.note(RepairKind::ProviderContentOmitted);
            Block::text("[content omitted: it is in another provider's format]")
        }
        _ if api == Api::AnthropicMessages
            && matches!(kind, "tool_reference" | "search_result") =>
        {
            Block::provider(api, block)
        }
        _ => {
            findings.note(RepairKind::BlockOmitted);
            Block::text(format!("[content omitted: unsupported type {:?}]", format!("{kind:.64}")))
        }
    }
}
