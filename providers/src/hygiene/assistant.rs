//! Cleans one assistant message: its text, its reasoning and its calls.

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, Message, Part, StopReason};
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{is_blank, is_reasoning, text_of, with_content};
use super::call_id::{self, is_plain_character, join_call_id, split_call_id};
use super::cleaned::{CleanedMessage, Link, hash_id};
use super::reasoning::{self, Origin, TextSignature};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use crate::model::Api;

const OMITTED_REASONING: &str = "[assistant reasoning omitted]";
const UNNAMED_TOOL: &str = "unknown_tool";
/// Gemini takes this in place of the signature of a call that it did not write.
const UNSIGNED_CALL: &str = "skip_thought_signature_validator";

/// The repairs to an assistant message that depend on the rest of the history.
#[derive(Default, Hash)]
pub(super) struct Verdicts {
    /// Positions, among the message's calls and in order, of those to leave out.
    pub(super) omitted_calls: Vec<usize>,
    /// An earlier message has already sent one of its Responses items.
    pub(super) repeats_items: bool,
}

pub(super) fn clean(message: &Message, target: &Target, verdicts: &Verdicts) -> CleanedMessage {
    let origin = Origin {
        is_own: target.wrote(message),
        predates_compaction: target.predates_compaction(message),
    };
    let mut cleaner =
        Cleaner { target, origin, findings: Findings::default(), item_ids: Vec::new() };
    let has_failed = message.stop_reason().is_some_and(StopReason::is_failure);
    let mut blocks = cleaner.usable_blocks(message, verdicts);
    let links: Vec<_> = blocks.iter().filter_map(|block| link(block, has_failed)).collect();
    if has_failed && links.is_empty() {
        return CleanedMessage::left_out(message, RepairKind::FailedTurnOmitted, target);
    }
    let had_reasoning = message.blocks().iter().any(is_reasoning);
    if message.is_mirror()
        || ran_out_while_thinking(message)
        || (blocks.is_empty() && !had_reasoning)
    {
        return CleanedMessage::left_out(message, RepairKind::MessageOmitted, target);
    }
    reasoning::check_order(&mut blocks, target, &mut cleaner.findings);
    if target.api() == Api::OpenAiResponses {
        cleaner.settle_items(&mut blocks, verdicts);
    }
    if blocks.is_empty() {
        blocks.push(Block::text(OMITTED_REASONING));
    }
    cleaner.correct(&mut blocks);

    let mut cleaned = with_content(message, blocks);
    if has_failed {
        cleaned = cleaned.with_stop_reason(StopReason::ToolUse);
    }
    if origin.predates_compaction {
        cleaned = cleaned.without_field("usage");
    }
    let mut draft = CleanedMessage::new(cleaned, target);
    (draft.findings, draft.item_ids, draft.links) = (cleaner.findings, cleaner.item_ids, links);
    draft
}

fn ran_out_while_thinking(message: &Message) -> bool {
    let says_nothing = |block: &Block| is_reasoning(block) || block.as_text().is_some_and(is_blank);
    message.stop_reason() == Some(StopReason::Length) && message.blocks().iter().all(says_nothing)
}

fn link(block: &Block, has_failed: bool) -> Option<Link> {
    let Part::ToolCall { id, name, .. } = block.part() else { return None };
    let needs_answer = has_failed || is_blank(name) || !has_arguments(block);
    Some(Link { stored_id_hash: hash_id(id), needs_answer })
}

fn has_arguments(call: &Block) -> bool {
    ["arguments", "input"]
        .iter()
        .any(|name| call.field::<Option<IgnoredAny>>(name).flatten().is_some())
}

/// The state for cleaning one assistant message's blocks.
struct Cleaner<'a> {
    target: &'a Target,
    origin: Origin,
    findings: Findings,
    item_ids: Vec<u64>,
}

impl Cleaner<'_> {
    fn usable_blocks(&mut self, message: &Message, verdicts: &Verdicts) -> Vec<Block> {
        let mut positions = 0..;
        let usable = message.blocks().iter().filter_map(|block| match block.part() {
            Part::ToolCall { .. } => {
                let is_omitted = verdicts.omitted_calls.binary_search(&positions.next()?).is_ok();
                if is_omitted {
                    self.findings.note(RepairKind::CallOmitted);
                }
                (!is_omitted).then(|| block.clone())
            }
            Part::Thinking { .. } | Part::RedactedThinking { .. } => {
                reasoning::clean(block, self.origin, self.target, &mut self.findings)
            }
            _ => text_of(block, &mut self.findings),
        });
        usable.collect()
    }

    /// Keeps a Responses message's reasoning together with all of its item ids, or neither.
    fn settle_items(&mut self, blocks: &mut Vec<Block>, verdicts: &Verdicts) {
        let is_whole = verdicts.omitted_calls.is_empty()
            && !verdicts.repeats_items
            && !self.findings.kinds().contains(&RepairKind::BlockOmitted);
        if let Some(ids) = reasoning::replayable_item_ids(blocks).filter(|_| is_whole) {
            self.item_ids = ids.iter().map(|id| xxh3_64(id.as_bytes())).collect();
        } else if blocks.iter().any(is_reasoning) {
            self.findings.note(RepairKind::ReasoningOmitted);
            blocks.retain(|block| !is_reasoning(block));
        }
    }

    fn correct(&mut self, blocks: &mut [Block]) {
        let is_signed_turn =
            blocks.iter().any(is_reasoning) && !self.target.keeps_only_open_reasoning();
        let mut needs_signature = self.target.needs_signed_calls();
        for block in blocks {
            match block.part() {
                Part::Text(_) => self.correct_text_signature(block),
                Part::ToolCall { .. } => {
                    self.correct_call(block, is_signed_turn);
                    self.correct_call_signature(block, std::mem::take(&mut needs_signature));
                }
                _ => {}
            }
        }
    }

    fn correct_text_signature(&mut self, text: &mut Block) {
        let Some(stored) = text.str_field("textSignature") else { return };
        if self.takes_signature(stored) || !self.item_ids.is_empty() {
            return;
        }
        let keeps_phase = self.origin.is_own && self.target.api() == Api::OpenAiResponses;
        let phase = TextSignature::of(text).phase.filter(|_| keeps_phase);
        let corrected = TextSignature::new(None, phase).attach_to(text);
        if corrected != *text {
            self.findings.note(RepairKind::SignatureChanged);
            *text = corrected;
        }
    }

    fn correct_call_signature(&mut self, call: &mut Block, is_needed: bool) {
        let stored = call.str_field("thoughtSignature");
        let kept = stored.filter(|signature| self.takes_signature(signature));
        let wanted = kept.or(is_needed.then_some(UNSIGNED_CALL));
        if wanted != stored {
            self.findings.note(RepairKind::SignatureChanged);
            *call = match wanted {
                Some(signature) => call.with_field("thoughtSignature", signature),
                None => call.without_field("thoughtSignature"),
            };
        }
    }

    fn takes_signature(&self, signature: &str) -> bool {
        self.origin.is_own
            && self.target.takes_gemini_signatures()
            && reasoning::is_base64(signature)
    }

    fn correct_call(&mut self, call: &mut Block, is_signed_turn: bool) {
        let stored = call.clone();
        let Part::ToolCall { id, name, arguments } = stored.part() else { return };
        let (call_id, item_id) = split_call_id(id);
        let call_id = call_id::preferred(call_id, self.target.id_style(), is_signed_turn);
        let new_id = join_call_id(call_id, item_id.filter(|_| !self.item_ids.is_empty()));
        if new_id != id {
            self.findings.note(RepairKind::CallIdRewritten);
            *call = call.with_field("id", new_id);
        }
        let new_name = tool_name(name, self.target.api());
        if new_name != name {
            self.findings.note(RepairKind::CallCorrected);
            *call = call.with_field("name", new_name);
        }
        if !arguments.starts_with('{') || !has_arguments(&stored) {
            self.findings.note(RepairKind::CallCorrected);
            *call = call.with_field("arguments", as_object(arguments));
        }
    }
}

fn tool_name(stored: &str, api: Api) -> String {
    if is_blank(stored) {
        return UNNAMED_TOOL.to_owned();
    }
    let is_allowed =
        |letter| is_plain_character(letter) || (api == Api::Gemini && ".:".contains(letter));
    let longest = if api == Api::AnthropicMessages { 128 } else { 64 };
    let letters = stored.trim().chars().take(longest);
    letters.map(|letter| if is_allowed(letter) { letter } else { '_' }).collect()
}

/// Converts a call's arguments to an object. Any other value is kept under `value`.
fn as_object(arguments: &str) -> Value {
    match serde_json::from_str(arguments).unwrap_or_else(|_| Value::from(arguments)) {
        Value::Null => json!({}),
        Value::String(text) if is_blank(&text) => json!({}),
        Value::String(text) => {
            serde_json::from_str(&text).map_or_else(|_| json!({ "value": text }), Value::Object)
        }
        object @ Value::Object(_) => object,
        other => json!({ "value": other }),
    }
}
