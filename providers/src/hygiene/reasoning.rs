//! Repairs reasoning and signatures, which are valid only for the model that wrote them.
//!
//! A block of reasoning is sent unchanged or not at all.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use turnkeep_transcript::{Block, Message, Part, Role};

use super::blocks::{is_blank, is_reasoning, redacted_data};
use super::call_id::{is_plain, split_call_id};
use super::cleaned::{Line, RepairRun};
use super::provider_content::{is_of_type, is_provider_block};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use crate::json::Object;
use crate::model::Api;
use crate::quirks::Quirk;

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
    let is_void = target.has(Quirk::SignedReasoning) && (!is_signed || origin.predates_compaction);
    let is_wanted_as_text =
        target.api() != Api::OpenAiResponses && !target.has(Quirk::ReasoningOnlyInOpenTurn);
    if !origin.is_own && !is_void && is_wanted_as_text && !is_blank(text) {
        findings.note(RepairKind::ReasoningAsText);
        return Some(Block::text(text));
    }
    let stands_on_signature = match target.api() {
        Api::OpenAiChat => false,
        Api::BedrockConverse => {
            target.has(Quirk::SignedReasoning) || redacted_data(block).is_some()
        }
        Api::Gemini => signature.is_some_and(is_base64),
        _ => true,
    };
    if !origin.is_own || is_void || (is_blank(text) && !stands_on_signature) {
        findings.note(RepairKind::ReasoningOmitted);
        return None;
    }
    let refuses_signature = match target.api() {
        Api::BedrockConverse => !stands_on_signature,
        api => api == Api::Gemini && !stands_on_signature,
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
    // What precedes Anthropic's `fallback` block was signed by the model that gave up.
    if let Some(fallback) = blocks.iter().rposition(|block| is_of_type(block, "fallback")) {
        let mut positions = 0..;
        blocks.retain(|block| positions.next() > Some(fallback) || !is_reasoning(block));
    }
    // Chat keeps reasoning in a field of the message, so there it has no place to be out of.
    if target.api() != Api::OpenAiChat || blocks.iter().all(is_reasoning) {
        while blocks.pop_if(|block| is_reasoning(block)).is_some() {}
    }
    let opens_well = |first: &Block| is_reasoning(first) || is_provider_block(first);
    if target.has(Quirk::LeadingReasoning) && !blocks.first().is_some_and(opens_well) {
        blocks.retain(|block| !is_reasoning(block));
    }
    if blocks.len() < count {
        findings.note(RepairKind::ReasoningOmitted);
    }
}

/// Returns a message's Responses item ids, if its items can go back as the provider wrote them.
///
/// Reasoning and the items that followed it need each other, so they go together or not at all. A
/// message with nothing but text and function calls needs no ids.
pub(super) fn replayable_item_ids(blocks: &[Block], target: &Target) -> Option<Vec<String>> {
    /// The fields that decide whether a Responses reasoning item can be replayed.
    #[derive(Deserialize)]
    struct ReasoningItem {
        r#type: String,
        id: String,
        encrypted_content: Option<String>,
        content: Option<Vec<IgnoredAny>>,
        #[serde(rename = "summary")]
        _summary: Option<Vec<IgnoredAny>>,
    }
    let (mut ids, mut lacks_id, mut is_encrypted) = (Vec::new(), false, false);
    for block in blocks.iter().filter(|block| !block.continues()) {
        let id = match block.part() {
            Part::Thinking { signature, .. } => {
                let item: ReasoningItem = serde_json::from_str(signature?).ok()?;
                let is_sealed = item.encrypted_content.is_some_and(|content| !content.is_empty());
                let is_plain_text = item.content.is_some_and(|content| !content.is_empty());
                // With `store: false`, a server cannot look an item up by its id.
                let stands_alone =
                    is_sealed || is_plain_text || target.has(Quirk::SummarizedReasoning);
                is_encrypted |= is_sealed;
                Some((item.r#type == "reasoning" && stands_alone).then_some(item.id)?)
            }
            Part::ToolCall { id, .. } => split_call_id(id).1.map(str::to_owned),
            Part::Text(_) => TextSignature::of(block).id,
            Part::Provider { json, .. } => {
                ids.extend(Object::parse(json).get("id"));
                continue;
            }
            _ => return None,
        };
        lacks_id |= id.is_none();
        ids.extend(id);
    }
    let has_own_content = |block: &Block| block.provider_fields(target.api().as_str()).is_some();
    let first_step = blocks.iter().find(|block| block.as_text().is_none());
    let needs_ids = first_step.is_some_and(is_reasoning) || blocks.iter().any(has_own_content);
    let has_all_ids = !(lacks_id && is_encrypted) && ids.iter().all(|id| is_plain(id, 64));
    (needs_ids && has_all_ids).then_some(ids)
}

/// Returns whether Gemini can parse a signature, which may be in either alphabet of base64,
/// with its padding or without.
pub(super) fn is_base64(signature: &str) -> bool {
    let digits = signature.trim_end_matches('=');
    !digits.is_empty()
        && digits.len() % 4 != 1
        && [digits.len(), digits.len().next_multiple_of(4)].contains(&signature.len())
        && digits.bytes().all(|digit| digit.is_ascii_alphanumeric() || b"+/-_".contains(&digit))
}

/// Drops the reasoning of earlier turns, for models that want only that of the open tool turn.
pub(super) fn drop_from_closed_turns(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    if pass.target.has(Quirk::ReasoningOnlyInOpenTurn) {
        let closed = lines.iter().rposition(|line| line.role() == Role::User).unwrap_or(0);
        drop_all(pass, &mut lines[..closed]);
    }
}

pub(super) fn drop_all(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    let is_chat = pass.target.api() == Api::OpenAiChat;
    for line in lines.iter_mut().filter(|line| line.draft.has_reasoning) {
        pass.report(RepairKind::ReasoningOmitted, line.entry_id);
        pass.revise(line, "drop reasoning", |message: &Message| {
            let kept = message.blocks().iter().filter(|block| !is_reasoning(block)).cloned();
            let message = message.with_blocks(kept);
            if is_chat { message.without_provider_fields() } else { message }
        });
    }
}
