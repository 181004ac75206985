//! Decodes replies.

use serde_json::Value;
use turnkeep_transcript::{Block, Usage};

use super::API;
use crate::json::Object;
use crate::wire::reply::{Ending, Reply, call_block, count, join_cited_sentences, redacted_block};

pub(crate) fn read(mut response: Object) -> serde_json::Result<Reply> {
    let content =
        response.require::<Object>("output")?.require::<Object>("message")?.require("content")?;
    let word = response.take::<String>("stopReason");
    Ok(Reply {
        blocks: blocks(content),
        ending: match word.as_deref() {
            None | Some("end_turn" | "tool_use" | "stop_sequence") => Ending::Complete,
            Some("max_tokens" | "model_context_window_exceeded") => Ending::Length,
            Some("pause_turn") => Ending::Paused,
            Some(_) => Ending::Failed(None),
        },
        word,
        usage: response.take("usage").map(|usage: Value| {
            Usage::new(count(&usage["inputTokens"]), count(&usage["outputTokens"]))
                .with_cache_read(count(&usage["cacheReadInputTokens"]))
                .with_cache_write(count(&usage["cacheWriteInputTokens"]))
        }),
        id: None,
        model: None,
        fields: response.without(&["metrics", "performanceConfig", "serviceTier"]),
    })
}

/// Decodes the content of an assistant message.
pub(super) fn blocks(mut content: Vec<Object>) -> Vec<Block> {
    content.retain(|block| block.raw("cachePoint").is_none());
    let is_cited: Vec<_> =
        content.iter().map(|block| block.raw("citationsContent").is_some()).collect();
    let mut blocks: Vec<_> = content
        .iter()
        .map(|block| known(block).unwrap_or_else(|| Block::provider(API, block)))
        .collect();
    join_cited_sentences(&mut blocks, &is_cited);
    blocks
}

fn known(block: &Object) -> Option<Block> {
    if let Some(text) = block.get::<String>("text") {
        Some(Block::text(text))
    } else if let Some(reasoning) = block.get::<Object>("reasoningContent") {
        let redacted = reasoning.get::<String>("redactedContent").map(|data| redacted_block(&data));
        redacted.or_else(|| {
            let thought = reasoning.get::<Object>("reasoningText")?;
            Some(Block::thinking(
                thought.text("text"),
                thought.get::<String>("signature").as_deref(),
            ))
        })
    } else if let Some(mut cited) = block.get::<Object>("citationsContent") {
        let text: String =
            cited.take::<Vec<Object>>("content")?.iter().map(|part| part.text("text")).collect();
        Some(cited.attach(API, Block::text(text)))
    } else {
        let mut call = block.get::<Object>("toolUse").filter(is_hosts_call)?;
        Some(call_block(&call.text("toolUseId"), &call.text("name"), call.take_raw("input")))
    }
}

/// Returns whether the host is to answer a call. One of any other type has run, and its result follows.
pub(super) fn is_hosts_call(call: &Object) -> bool {
    matches!(call.text("type").as_str(), "" | "tool_use")
}
