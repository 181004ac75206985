//! Decodes replies.

use serde::de::Error as _;
use serde_json::Value;
use turnkeep_transcript::{Block, MediaSource, Usage};

use super::{API, HAS_ID};
use crate::json::Object;
use crate::wire::import::optional;
use crate::wire::reply::{Ending, Reply, call_block, count, inclusive_usage};

pub(crate) fn read(mut response: Object) -> serde_json::Result<Reply> {
    let first = optional::<Vec<Object>>(&mut response, "candidates")?.into_iter().next();
    let feedback =
        response.get::<Object>("promptFeedback").filter(|it| it.raw("blockReason").is_some());
    let (mut fields, word, message) = match (feedback, first) {
        (Some(feedback), _) => (feedback, "blockReason", "blockReasonMessage"),
        (_, Some(candidate)) => (candidate, "finishReason", "finishMessage"),
        _ => return Err(serde_json::Error::missing_field("candidates")),
    };
    let parts = optional(&mut optional(&mut fields, "content")?, "parts")?;
    let (word, message) = (fields.take::<String>(word), fields.take(message));
    Ok(Reply {
        blocks: blocks(parts),
        ending: match word.as_deref() {
            None | Some("STOP") => Ending::Complete,
            Some("MAX_TOKENS" | "CONTINUATION") => Ending::Length,
            Some("UNEXPECTED_TOOL_CALL") => Ending::UndeclaredCall(message),
            Some(_) => Ending::Failed(message),
        },
        word,
        fields: fields.without(&["index", "avgLogprobs", "logprobsResult"]),
        usage: response.take("usageMetadata").as_ref().map(usage),
        id: response.take("responseId"),
        model: response.take("modelVersion"),
    })
}

/// Decodes the parts of a model's turn. Gemini may end a part in the middle of a word.
pub(super) fn blocks(parts: Vec<Object>) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::with_capacity(parts.len());
    for block in parts.into_iter().map(block) {
        let continues =
            block.as_text().is_some() && blocks.last().is_some_and(|last| last.as_text().is_some());
        blocks.push(if continues { block.continuing() } else { block });
    }
    blocks
}

fn block(part: Object) -> Block {
    if ["text", "functionCall", "inlineData"].iter().all(|name| part.raw(name).is_none()) {
        return Block::provider(API, &part);
    }
    let mut part = part;
    let signature = part.take::<String>("thoughtSignature");
    let (known, signature_field) = if let Some(mut call) = part.take::<Object>("functionCall") {
        let id = call.text("id");
        if !id.is_empty() {
            part.set(HAS_ID, &true);
        }
        (call_block(&id, &call.text("name"), call.take_raw("args")), "thoughtSignature")
    } else if let Some(data) = part.take::<Object>("inlineData") {
        (inline(&data), "thoughtSignature")
    } else if part.get("thought") == Some(true) {
        (Block::thinking(part.take_text("text"), None), "thinkingSignature")
    } else {
        (Block::text(part.take_text("text")), "textSignature")
    };
    let is_draft_image = known.part().is_media() && part.get("thought") == Some(true);
    let known =
        signature.into_iter().fold(known, |block, it| block.with_field(signature_field, it));
    part.without(if is_draft_image { &[] } else { &["thought"] }).attach(API, known)
}

/// Decodes inline data, which Google's SDKs write in the URL-safe alphabet of base64.
pub(super) fn inline(data: &Object) -> Block {
    let bytes = data.text("data").replace('-', "+").replace('_', "/");
    Block::media(&data.text("mimeType"), MediaSource::Base64(&bytes))
}

/// Reads usage. What the server's own tools fetched is billed, but does not stay in the context.
pub(super) fn usage(usage: &Value) -> Usage {
    let (prompt, fetched) =
        (count(&usage["promptTokenCount"]), count(&usage["toolUsePromptTokenCount"]));
    let output =
        count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"]));
    inclusive_usage(
        prompt.saturating_add(fetched),
        output,
        count(&usage["cachedContentTokenCount"]),
        0,
    )
    .with_reasoning(count(&usage["thoughtsTokenCount"]))
    .with_total(prompt.saturating_add(output))
}
