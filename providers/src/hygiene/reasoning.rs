//! Repairs reasoning and signatures, which are valid only for the model that wrote them.
//!
//! A block of reasoning is sent unchanged or not at all.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use turnkeep_transcript::{Block, Message, Part, Role};

use super::blocks::{is_blank, is_reasoning, redacted_data};
use super::call_id::{is_plain, split_call_id};
use super::cleaned::{Line, RepairRun};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use crate::model::Api;

/// The id and phase of a Responses message item, stored as JSON in a block's `textSignature`.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct TextSignature {
    #[serde(rename = "v")]
    version: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
}

impl TextSignature {
    pub(crate) fn new(id: Option<String>, phase: Option<String>) -> Self {
        Self { version: 1, id, phase }
    }

    pub(crate) fn of(block: &Block) -> Self {
        let stored = block.str_field("textSignature");
        stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub(crate) fn attach_to(&self, block: &Block) -> Block {
        match serde_json::to_string(self) {
            Ok(json) if self.id.is_some() || self.phase.is_some() => {
                block.with_field("textSignature", json)
            }
            _ => block.without_field("textSignature"),
        }
    }
}

/// The facts about an assistant message's origin that decide whether its reasoning is valid.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) is_own: bool,
    pub(super) predates_compaction: bool,
}

/// Returns what to send for one block of reasoning.
pub(super) fn clean(
    block: &Block,
    origin: Origin,
    target: &Target,
    findings: &mut Findings,
) -> Option<Block> {
    let (text, signature) = match (redacted_data(block), block.part()) {
        (None, Part::Thinking { text, signature }) => (text, signature),
        (data, _) => ("", data),
    };
    let is_signed = signature.is_some_and(|signature| !is_blank(signature));
    let is_void = target.verifies_reasoning() && (!is_signed || origin.predates_compaction);
    let is_wanted_as_text =
        target.api() != Api::OpenAiResponses && !target.keeps_only_open_reasoning();
    if !origin.is_own && !is_void && is_wanted_as_text && !is_blank(text) {
        findings.note(RepairKind::ReasoningAsText);
        return Some(Block::text(text));
    }
    let stands_on_signature = target.verifies_reasoning() || target.api() == Api::OpenAiResponses;
    if !origin.is_own || is_void || (is_blank(text) && !stands_on_signature) {
        findings.note(RepairKind::ReasoningOmitted);
        return None;
    }
    let refuses_signature = match target.api() {
        Api::BedrockConverse => !target.verifies_reasoning(),
        _ => target.takes_gemini_signatures() && !signature.is_some_and(is_base64),
    };
    if refuses_signature && signature.is_some() {
        findings.note(RepairKind::SignatureChanged);
        return Some(block.without_field("thinkingSignature"));
    }
    Some(block.clone())
}

/// Drops reasoning that is out of place in its message.
pub(super) fn check_order(blocks: &mut Vec<Block>, target: &Target, findings: &mut Findings) {
    let count = blocks.len();
    // Chat keeps reasoning in a field of the message, so there it has no place to be out of.
    if target.api() != Api::OpenAiChat || blocks.iter().all(is_reasoning) {
        while blocks.pop_if(|block| is_reasoning(block)).is_some() {}
    }
    let must_lead = target.verifies_reasoning() || target.api() == Api::BedrockConverse;
    if must_lead && !blocks.first().is_some_and(is_reasoning) {
        blocks.retain(|block| !is_reasoning(block));
    }
    if blocks.len() < count {
        findings.note(RepairKind::ReasoningOmitted);
    }
}

/// Returns a message's Responses item ids, if reasoning precedes its calls and every item has one.
///
/// Reasoning and the items that followed it need each other, so they go together or not at all.
pub(super) fn replayable_item_ids(blocks: &[Block]) -> Option<Vec<String>> {
    /// The fields that a Responses reasoning item needs in order to be replayed.
    #[derive(Deserialize)]
    struct ReasoningItem {
        r#type: String,
        id: String,
        encrypted_content: String,
        #[serde(rename = "summary")]
        _summary: Vec<IgnoredAny>,
    }
    let item_id = |block: &Block| match block.part() {
        Part::Thinking { signature, .. } => {
            let item: ReasoningItem = serde_json::from_str(signature?).ok()?;
            (item.r#type == "reasoning" && !item.encrypted_content.is_empty()).then_some(item.id)
        }
        Part::ToolCall { id, .. } => split_call_id(id).1.map(str::to_owned),
        Part::Text(_) => TextSignature::of(block).id,
        _ => None,
    };
    let ids = blocks.iter().map(|block| item_id(block).filter(|id| is_plain(id, 64)));
    let first_step = blocks.iter().find(|block| block.as_text().is_none());
    first_step.is_some_and(is_reasoning).then(|| ids.collect())?
}

pub(super) fn is_base64(signature: &str) -> bool {
    let digits = signature.trim_end_matches('=');
    !digits.is_empty()
        && signature.len().is_multiple_of(4)
        && signature.len() - digits.len() <= 2
        && digits.bytes().all(|digit| digit.is_ascii_alphanumeric() || matches!(digit, b'+' | b'/'))
}

/// Drops the reasoning of earlier turns, for models that want only that of the open tool turn.
pub(super) fn drop_from_closed_turns(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    if !pass.target.keeps_only_open_reasoning() {
        return;
    }
    let closed = lines.iter().rposition(|line| line.role() == Role::User).unwrap_or(0);
    for line in lines.iter_mut().take(closed).filter(|line| line.draft.has_reasoning) {
        pass.report(RepairKind::ReasoningOmitted, line.entry_id);
        pass.revise(line, "drop reasoning", |message: &Message| {
            message
                .with_blocks(message.blocks().iter().filter(|block| !is_reasoning(block)).cloned())
        });
    }
}
