//! Cleans one assistant message: its text, its reasoning, its calls and its provider's own content.

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, Message, Part, StopReason};
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{is_blank, is_reasoning, text_of, with_content};
use super::call_id::{self, join_call_id, split_call_id};
use super::cleaned::{CleanedMessage, Link, hash_id};
use super::provider_content::{ServerLink, detached_call, is_of_type, is_provider_block};
use super::reasoning::{self, Origin, TextSignature};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use super::tools::valid_name;
use crate::model::Api;
use crate::quirks::Quirk;

const OMITTED_REASONING: &str = "[assistant reasoning omitted]";
const OMITTED_MEDIA: &str = "[the assistant sent an image or a recording here]";
/// The flag of a reply that was read from a request, which its provider has so accepted.
pub(crate) const IMPORTED: &str = "turnkeepImported";
/// The fields that only a decoder gives a reply, ours or OpenClaw's.
const READ_MARKS: [&str; 3] = ["responseId", "turnkeepStopReason", IMPORTED];
/// Gemini takes this in place of the signature of a call that it did not write.
const UNSIGNED_CALL: &str = "skip_thought_signature_validator";

/// The repairs to an assistant message that depend on the rest of the history.
#[derive(Default, Hash, PartialEq)]
pub(super) struct Verdicts {
    /// Positions, among the message's calls and in order, of those to leave out.
    pub(super) omitted_calls: Vec<usize>,
    /// An earlier message has already sent one of its Responses items.
    pub(super) repeats_items: bool,
    /// The hashed ids, in order, of its server tools' calls and results that lack their other half.
    pub(super) unpaired_server_ids: Vec<u64>,
    /// A source that it cites is not in the request.
    pub(super) lacks_sources: bool,
}

pub(super) fn clean(message: &Message, target: &Target, verdicts: &Verdicts) -> CleanedMessage {
    let origin = Origin {
        is_own: target.wrote(message),
        predates_compaction: target.predates_compaction(message),
    };
    let has_failed = message.stop_reason().is_some_and(StopReason::is_failure);
    let mut cleaner = Cleaner {
        target,
        origin,
        owns_content: target.owns_content_of(message)
            && !(has_failed && target.api() == Api::AnthropicMessages),
        was_read: origin.is_own
            && (READ_MARKS.iter()).any(|name| message.field::<IgnoredAny>(name).is_some()),
        findings: Findings::default(),
        item_ids: None,
    };
    let mut blocks = cleaner.usable_blocks(message, verdicts);
    let links: Vec<_> = blocks.iter().filter_map(|block| link(block, has_failed)).collect();
    if has_failed && links.is_empty() {
        return seen_part(message, target);
    }
    let had_reasoning = message.blocks().iter().any(is_reasoning);
    if message.is_mirror()
        || ran_out_while_thinking(message, &blocks)
        || (blocks.is_empty() && !had_reasoning)
    {
        let mut draft = CleanedMessage::left_out(message, RepairKind::MessageOmitted, target);
        if message.blocks().iter().any(is_provider_block) {
            draft.findings.note(RepairKind::ProviderContentOmitted);
        }
        return draft;
    }
    reasoning::check_order(&mut blocks, target, &mut cleaner.findings);
    if target.api() == Api::OpenAiResponses {
        cleaner.settle_items(&mut blocks, verdicts, had_reasoning);
    }
    if blocks.is_empty() {
        blocks.push(Block::text(OMITTED_REASONING));
    }
    cleaner.correct(&mut blocks);

    let mut cleaned = with_content(message, blocks);
    if cleaned.provider_fields().is_some() && !cleaner.owns_content {
        cleaned = cleaned.without_provider_fields();
        cleaner.findings.note(RepairKind::ProviderContentOmitted);
    }
    if has_failed {
        cleaned = cleaned.with_stop_reason(StopReason::ToolUse);
    }
    if origin.predates_compaction {
        cleaned = cleaned.without_field("usage");
    }
    let mut draft = CleanedMessage::new(cleaned, target);
    (draft.findings, draft.item_ids, draft.links) =
        (cleaner.findings, cleaner.item_ids.unwrap_or_default(), links);
    draft
}

/// Cleans a reply that broke off before any tool ran for it. The user has read the text of one that
/// the host cancelled, and may refer to it.
fn seen_part(message: &Message, target: &Target) -> CleanedMessage {
    let text = message.text();
    if message.stop_reason() != Some(StopReason::Aborted) || is_blank(&text) || message.is_mirror()
    {
        return CleanedMessage::left_out(message, RepairKind::FailedTurnOmitted, target);
    }
    let seen = with_content(message, vec![Block::text(text)]).without_provider_fields();
    let mut draft =
        CleanedMessage::new(seen.without_field("usage").with_stop_reason(StopReason::Stop), target);
    if seen.blocks().len() < message.blocks().len() {
        draft.findings.note(RepairKind::BlockOmitted);
    }
    draft
}

fn ran_out_while_thinking(message: &Message, blocks: &[Block]) -> bool {
    let says_nothing = |block: &Block| is_reasoning(block) || block.as_text().is_some_and(is_blank);
    message.stop_reason() == Some(StopReason::Length) && blocks.iter().all(says_nothing)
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
    /// The target's provider wrote the message, so its own content may go back.
    owns_content: bool,
    /// The message is the target's own and was read from the wire, so its ids and media are as the server
    /// issued them.
    was_read: bool,
    findings: Findings,
    /// The hashes of the message's Responses item ids, if it is sent with them.
    item_ids: Option<Vec<u64>>,
}

impl Cleaner<'_> {
    fn usable_blocks(&mut self, message: &Message, verdicts: &Verdicts) -> Vec<Block> {
        let (api, mut positions) = (self.target.api(), 0..);
        let keeps_citations = self.owns_content && !verdicts.lacks_sources;
        let blocks = match keeps_citations {
            true => with_spaces_kept(message.blocks()),
            false => with_whole_sentences(message.blocks(), &mut self.findings),
        };
        let usable = blocks.iter().filter_map(|block| match block.part() {
            Part::ToolCall { .. } => {
                if verdicts.omitted_calls.binary_search(&positions.next()?).is_ok() {
                    return self.omit(RepairKind::CallOmitted);
                }
                // A call may name the server tool that made it.
                let is_whole = self.owns_content && verdicts.unpaired_server_ids.is_empty();
                Some(if is_whole { block.clone() } else { block.without_provider_fields() })
            }
            Part::Thinking { .. } | Part::RedactedThinking { .. } => {
                reasoning::clean(block, self.origin, self.target, &mut self.findings)
            }
            Part::Provider { api: owner, .. } => {
                let is_unpaired = ServerLink::of(block).is_some_and(|link| {
                    verdicts.unpaired_server_ids.binary_search(&link.id()).is_ok()
                });
                match self.owns_content && owner == api.as_str() && !is_unpaired {
                    true => Some(block.clone()),
                    false => self.omit(RepairKind::ProviderContentOmitted),
                }
            }
            part if part.is_media() => match self.was_read && api == Api::Gemini {
                true => Some(block.clone()),
                false => {
                    self.findings.note(RepairKind::MediaOmitted);
                    is_blank(&message.text()).then(|| Block::text(OMITTED_MEDIA))
                }
            },
            Part::Text(_) if api == Api::Gemini && self.is_signed(block, "textSignature") => {
                Some(block.clone())
            }
            _ => text_of(block, &mut self.findings),
        });
        usable.collect()
    }

    fn omit(&mut self, kind: RepairKind) -> Option<Block> {
        self.findings.note(kind);
        None
    }

    /// Keeps a Responses message's reasoning together with its item ids and hosted calls, or none.
    fn settle_items(&mut self, blocks: &mut Vec<Block>, verdicts: &Verdicts, had_reasoning: bool) {
        let is_whole = self.origin.is_own
            && verdicts.omitted_calls.is_empty()
            && !verdicts.repeats_items
            && had_reasoning == blocks.iter().any(is_reasoning)
            && !self.findings.kinds().contains(&RepairKind::BlockOmitted);
        if let Some(ids) = reasoning::replayable_item_ids(blocks, self.target).filter(|_| is_whole)
        {
            self.item_ids = Some(ids.iter().map(|id| xxh3_64(id.as_bytes())).collect());
            return;
        }
        let detached = blocks.iter().filter_map(|block| match block.part() {
            _ if is_reasoning(block) => self.omit(RepairKind::ReasoningOmitted),
            _ if is_of_type(block, "compaction") && !verdicts.repeats_items => Some(block.clone()),
            _ if is_provider_block(block) => self.omit(RepairKind::ProviderContentOmitted),
            Part::ToolCall { .. } => Some(detached_call(block)),
            _ => Some(block.clone()),
        });
        *blocks = with_whole_sentences(&Vec::from_iter(detached), &mut self.findings);
    }

    fn correct(&mut self, blocks: &mut [Block]) {
        let mut needs_signature = self.target.has(Quirk::SignedCalls);
        for block in blocks {
            match block.part() {
                Part::Text(_) => self.correct_text_signature(block),
                Part::ToolCall { .. } => {
                    self.correct_call(block);
                    self.correct_call_signature(block, std::mem::take(&mut needs_signature));
                }
                _ => {}
            }
        }
    }

    fn correct_text_signature(&mut self, text: &mut Block) {
        let is_unsigned = text.str_field("textSignature").is_none();
        if is_unsigned || self.is_signed(text, "textSignature") || self.item_ids.is_some() {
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
        let kept = stored.filter(|_| self.is_signed(call, "thoughtSignature"));
        let wanted = kept.or(is_needed.then_some(UNSIGNED_CALL));
        if wanted != stored {
            self.findings.note(RepairKind::SignatureChanged);
            *call = match wanted {
                Some(signature) => call.with_field("thoughtSignature", signature),
                None => call.without_field("thoughtSignature"),
            };
        }
    }

    /// Returns whether the field holds a signature that Gemini wrote and takes back.
    fn is_signed(&self, block: &Block, field: &str) -> bool {
        self.origin.is_own
            && (self.target.api() == Api::Gemini || self.target.has(Quirk::SignedCalls))
            && block.str_field(field).is_some_and(reasoning::is_base64)
    }

    fn correct_call(&mut self, call: &mut Block) {
        let stored = call.clone();
        let Part::ToolCall { id, name, arguments } = stored.part() else { return };
        let (call_id, item_id) = split_call_id(id);
        let call_id = call_id::preferred(call_id, self.target, self.was_read);
        let new_id = join_call_id(call_id, item_id.filter(|_| self.item_ids.is_some()));
        if new_id != id {
            self.findings.note(RepairKind::CallIdRewritten);
            *call = call.with_field("id", new_id);
        }
        let new_name = valid_name(name, self.target.api());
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

/// Returns the blocks with each blank piece of a sentence joined to the next, since it cannot go alone.
fn with_spaces_kept(blocks: &[Block]) -> Vec<Block> {
    let is_unsigned_piece =
        |block: &Block| block.continues() && block.str_field("textSignature").is_none();
    let mut kept: Vec<Block> = Vec::with_capacity(blocks.len());
    for block in blocks {
        let is_space =
            |last: &mut Block| is_unsigned_piece(last) && last.as_text().is_some_and(is_blank);
        let text = block.as_text().filter(|_| is_unsigned_piece(block));
        match text.and_then(|text| Some((kept.pop_if(is_space)?, text))) {
            Some((space, text)) => {
                kept.push(
                    block.with_field("text", [space.as_text().unwrap_or_default(), text].concat()),
                );
            }
            None => kept.push(block.clone()),
        }
    }
    kept
}

/// Returns the blocks without citations, and with the pieces of each cited sentence joined.
fn with_whole_sentences(blocks: &[Block], findings: &mut Findings) -> Vec<Block> {
    let goes_on = |left: &Block, right: &Block| {
        left.as_text().is_some() && right.as_text().is_some() && right.continues()
    };
    let joined = blocks.chunk_by(goes_on).map(|pieces| {
        if pieces[0].as_text().is_none() {
            return pieces[0].clone();
        }
        if pieces.iter().any(|piece| piece.without_provider_fields() != *piece) {
            findings.note(RepairKind::ProviderContentOmitted);
        }
        match pieces {
            [only] if !only.continues() => only.without_provider_fields(),
            _ => {
                let whole =
                    Block::text(pieces.iter().filter_map(Block::as_text).collect::<String>());
                let signature = pieces[0].str_field("textSignature");
                signature.into_iter().fold(whole, |whole, it| whole.with_field("textSignature", it))
            }
        }
    });
    joined.collect()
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
